"""The content of a file in chunks, through its compression and its text encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import webencodings

from ivts_gpu.utils.files import StrPath
from ivts_gpu.utils.memory import get_available_bytes

ZIP_MAGIC = b"PK\x03\x04"
CHUNK_BYTES = 1 << 21
MAX_HEAD_BYTES = 1 << 22  # a header must end within these
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {  # by the pattern of the magic bytes
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_DECOMPRESSION_ERRORS = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError)
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_SIGNATURE_BYTES = 1024
_MAX_NESTING_DEPTH = 2
_MIN_MEMORY_RATIO = 4  # parsing content in memory needs at least this many times its size


class Content:
    """A file that can be read repeatedly, from gzip, bzip2, xz or a zip of one file too."""

    def __init__(self, path: StrPath, encoding: str) -> None:
        self.path, self._encoding = Path(path), encoding
        self._piped_bytes = None if self.path.is_file() else self.path.read_bytes()
        self.is_plain_file = self._piped_bytes is None
        self.signature = next(self._iterate_bytes(_SIGNATURE_BYTES), b"")

    @cached_property
    def head(self) -> bytes:
        """The text as UTF-8: all of it, or over MAX_HEAD_BYTES from its start."""
        head = b""
        for chunk in self._decode_chunks():
            if len(head := head + chunk) > MAX_HEAD_BYTES:
                break
        return head

    @property
    def is_large(self) -> bool:
        """Whether the text may continue after `head`."""
        return len(self.head) > MAX_HEAD_BYTES

    def iterate_text(self) -> Iterator[bytes]:
        """Yield all text as chunks of UTF-8."""
        if self.is_large:
            return self._decode_chunks()
        return iter(partial(io.BytesIO(self.head).read, CHUNK_BYTES), b"")

    def read_text(self) -> bytes:
        """Return all text as UTF-8, or raise MemoryError if it is too large to parse."""
        return _join_chunks(self.iterate_text())

    def read_bytes(self) -> bytes:
        """Return the decompressed bytes, or raise MemoryError if they are too large to parse."""
        return _join_chunks(self._iterate_bytes(CHUNK_BYTES))

    def _decode_chunks(self) -> Iterator[bytes]:
        """Decode as the byte-order mark or the encoding says. Invalid bytes become U+FFFD."""
        name, chunks = self._encoding, self._iterate_bytes(CHUNK_BYTES)
        try:
            if codec := webencodings.lookup(name):
                yield from map(str.encode, webencodings.iter_decode(chunks, codec)[0])
            else:
                yield from map(str.encode, codecs.iterdecode(chunks, name, "replace"))
        except (
            LookupError,
            TypeError,
            AssertionError,
            UnicodeError,
        ) as error:  # or from binary codecs
            raise ValueError(
                f"`encoding` must be a text encoding such as 'cp1251' or 'gbk', got {name!r}"
            ) from error

    def _iterate_bytes(self, chunk_bytes: int) -> Iterator[bytes]:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(
                self.path.open("rb") if self._piped_bytes is None else io.BytesIO(self._piped_bytes)
            )
            try:
                for _ in range(_MAX_NESTING_DEPTH):
                    if (inner_stream := _open_compressed(stream, self.path)) is None:
                        break
                    stream, self.is_plain_file = stack.enter_context(inner_stream), False
                yield from iter(partial(stream.read, chunk_bytes), b"")
            except (*_DECOMPRESSION_ERRORS, zipfile.BadZipFile) as error:
                raise ValueError(f"{self.path} is corrupt or encrypted: {error}") from error


def _join_chunks(chunks: Iterator[bytes]) -> bytes:
    buffer, max_bytes = io.BytesIO(), get_available_bytes() // _MIN_MEMORY_RATIO
    for chunk in chunks:
        buffer.write(chunk)
        if buffer.tell() > max_bytes:
            raise MemoryError
    return buffer.getvalue()


def _open_compressed(stream: IO[bytes], path: Path) -> IO[bytes] | None:
    """Return a stream of the decompressed content, or None if `stream` is not compressed."""
    signature = stream.read(_SIGNATURE_BYTES)
    stream.seek(0)
    for pattern, open_stream in _DECOMPRESSORS.items():
        if re.match(pattern, signature):
            return open_stream(stream)
    if signature[257:].startswith((b"ustar\0", b"ustar  \0")):
        raise ValueError(f"{path} is a tar archive; extract its files")
    if not signature.startswith(ZIP_MAGIC):
        return None
    archive = zipfile.ZipFile(stream)
    if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
        size = sum(member.file_size for member in archive.infolist())
        if size > get_available_bytes() // _MIN_MEMORY_RATIO:
            raise MemoryError
        stream.seek(0)
        return None
    # macOS adds hidden files with metadata.
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not Path(name).name.startswith(".")
    ]
    if len(names) != 1:
        raise ValueError(f"{path} must contain one file, but has {names[:10]}; extract them")
    return archive.open(names[0])
