"""The overwrite policy of every command: an output replaces only a file of its own kind."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from ivts_gpu.utils.files import check_output

FileKind = Literal[
    "dataset",
    "model",
    "exported model",
    "image array",
    "prediction table",
    "measure table",
    "figure",
]

_SNIFF_BYTES = 1 << 16
_MAGIC_PATTERNS: dict[FileKind, bytes] = {
    "model": rb'.{8}\{"__metadata__":\{.*?"kind":"ivts model"',
    "exported model": rb"\x08.\x12\x07pytorch",
    "image array": rb"\x93NUMPY",
    "prediction table": rb'(\xef\xbb\xbf)?start,(\w+,)*label,"?p\(',
    "measure table": rb"(\xef\xbb\xbf)?sample,(\w+,)*recurrence_rate,determinism,",
    "figure": rb"\x89PNG|%PDF|%!PS|\xff\xd8\xff|II\*\0|RIFF....WEBP|GIF8|<\?xml.{0,300}<svg|<svg",
}


def check_outputs(
    outputs: Iterable[tuple[str | None, FileKind]], inputs: Iterable[str | None]
) -> None:
    """Raise ValueError unless each output path can be written without the loss of another file.

    The content of an existing file decides its kind, so that `-o *.csv` cannot replace a table.
    Paths that are None are ignored.
    """
    input_paths = [Path(name) for name in inputs if name and Path(name).exists()]
    resolved_paths = set()
    for name, kind in outputs:
        if name is None:
            continue
        check_output(path := Path(name))
        if path.resolve() in resolved_paths:
            raise ValueError(f"cannot write {path} twice; the outputs must be different files")
        resolved_paths.add(path.resolve())
        if not path.exists():
            continue
        if any(map(path.samefile, input_paths)):
            raise ValueError(f"cannot write {path}: it is also an input; choose another name")
        if path.stat().st_size and detect_kind(path) != kind:
            raise ValueError(
                f"will not replace {path}, which is not an ivts {kind}; delete it or choose "
                "another name"
            )


def detect_kind(path: Path) -> FileKind | None:
    with path.open("rb") as file:
        head = file.read(_SNIFF_BYTES)
        if head[8:].startswith(b'{"__metadata__"'):  # safetensors: the keys are in any order
            head += file.read(min(int.from_bytes(head[:8], "little"), path.stat().st_size))
    for kind, pattern in _MAGIC_PATTERNS.items():
        if re.match(pattern, head, re.DOTALL):
            return kind
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return None
    if {"x", "x.npy"}.intersection(names):
        return "dataset"
    return "exported model" if any(name.endswith("/archive_format") for name in names) else None
