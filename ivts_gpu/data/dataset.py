"""The dataset: windows of intervals with their labels and times, stored as an `.npz`."""

import json
import textwrap
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from ivts_gpu.data.description import format_class_counts, format_fields, format_items
from ivts_gpu.data.labels import convert_to_storable
from ivts_gpu.utils.files import StrPath, atomic_write
from ivts_gpu.utils.masks import fill_masked
from ivts_gpu.utils.memory import get_available_bytes

FORMAT_VERSION = 1  # a file without one is read as this version
_WINDOW_ARRAYS = ("y", "start", "end", "series", "label_time", "last_label")
_ARRAYS = ("x", *_WINDOW_ARRAYS, "variables")
_CRC_CHUNK_BYTES = 1 << 18


@dataclass(eq=False, repr=False)
class Dataset:
    """Windows of interval series, with optional labels, times and names.

    Args:
        x: Real numbers of shape (n, d, T, 2), with [lower, upper] last, or (n, T, 2) for d = 1.
            NaN marks a missing value, and masked values become NaN.
        y: Labels of shape (n,). Bytes are decoded as UTF-8, and other objects become strings.
        start: The time of each window's first step, of shape (n,): datetime64 or numbers.
        end: The time of each window's last step, like `start`.
        series: The name of the series that each window was cut from, of shape (n,).
        variables: The names of the variables, of shape (d,).
        preparation: The options with which `prepare` made the windows.
        label_time: The time at which each label becomes known, like `start`. It marks the dataset
            as a forecasting task, which splits, folds and scores take into account.
        last_label: The latest label that is known at each window's `end`, like `y`; "" if none is.

    Raises:
        ValueError: If an array has another shape, or `x` is not numeric.

    Example:
        >>> data = Dataset(np.zeros((3, 30, 2)), y=np.array(["a", "b", "a"]))
        >>> data[data.labels == "a"].x.shape
        (2, 1, 30, 2)
    """

    x: np.ndarray
    y: np.ndarray | None = None
    start: np.ndarray | None = None
    end: np.ndarray | None = None
    series: np.ndarray | None = None
    variables: np.ndarray | None = None
    preparation: dict[str, Any] | None = None
    label_time: np.ndarray | None = None
    last_label: np.ndarray | None = None

    def __post_init__(self) -> None:
        x = fill_masked(self.x)
        if x.ndim not in (3, 4) or x.shape[-1] != 2 or x.dtype.kind not in "fiu":
            raise ValueError(
                f"x holds {x.dtype} of shape {x.shape}; expected numbers of shape (n, d, T, 2) or "
                "(n, T, 2), with [lower, upper] last. For point values p, use np.stack([p, p], -1)"
            )
        self.x = x if x.ndim == 4 else x[:, None]
        lengths = dict.fromkeys(_WINDOW_ARRAYS, len(x)) | {"variables": self.x.shape[1]}
        for name, length in lengths.items():
            if (array := getattr(self, name)) is None:
                continue
            if (shape := np.shape(array)) != (length,):
                raise ValueError(
                    f"{name} has shape {shape}; x of shape {self.x.shape} needs ({length},)"
                )
            if np.ma.is_masked(array):
                raise ValueError(f"{name} has masked values; remove those windows")
            setattr(self, name, convert_to_storable(array))
        if self.label_time is not None and (self.start is None or self.end is None):
            raise ValueError("label_time requires start and end, got None")

    def __repr__(self) -> str:
        return f"Dataset\n{textwrap.indent(format_fields(self.describe_fields()), '  ')}"

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, windows: slice | np.ndarray | tuple[Any, ...]) -> Self:
        """Return the windows that a slice, a boolean mask or an array of indices selects."""
        names = [name for name in ("x", *_WINDOW_ARRAYS) if getattr(self, name) is not None]
        return replace(self, **{name: getattr(self, name)[windows] for name in names})

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `x`. With it, scikit-learn's splitters index a dataset like an array."""
        return self.x.shape

    @property
    def labels(self) -> np.ndarray:
        """`y`; raises ValueError if it is None."""
        if self.y is None:
            raise ValueError("the dataset has no labels (no array named y)")
        return self.y

    def describe_fields(self) -> dict[str, str | None]:
        """Return a line of text about each of the windows, variables, classes, series and times."""
        times = [each for each in (self.start, self.end) if each is not None and len(each)]
        label_time = self.label_time if len(self) else None
        return {
            "windows": f"{len(self):,} of {self.x.shape[2]:,} steps; x has shape {self.x.shape}",
            "variables": None if self.variables is None else format_items(self.variables),
            "classes": None if self.y is None else format_class_counts(self.y),
            "series": None if self.series is None else format_items(np.unique(self.series)),
            "times": f"{times[0].min()} to {times[-1].max()}" if times else None,
            "last label": None if label_time is None else f"known at {label_time.max()}",
        }

    def select_examples(self) -> dict[str, Self]:
        """Return each class's first window by label or, without labels, the first five windows."""
        if not len(self):
            raise ValueError("the dataset has no windows")
        if self.y is None:
            return {f"window {i}": self[i : i + 1] for i in range(min(5, len(self)))}
        labels, indices = np.unique(self.y, return_index=True)
        return {str(label): self[i : i + 1] for label, i in zip(labels, indices, strict=True)}

    def save(self, path: StrPath) -> None:
        """Write an uncompressed `.npz` to `path` atomically."""
        with atomic_write(path) as file:
            self.write_archive(file)

    def write_archive(self, file: BinaryIO) -> None:
        """Write an uncompressed `.npz` to an open file."""
        # `replace` validates the attributes that were assigned later.
        arrays: dict[str, Any] = vars(replace(self)) | {"format": FORMAT_VERSION}
        if self.preparation is not None:
            arrays["preparation"] = json.dumps(self.preparation)
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read an `.npz`, without unpickling.

        Raises:
            ValueError: If the file is corrupt, is not a dataset, or does not fit in memory.
        """
        with open_archive(path, max_bytes=get_available_bytes()) as archive:
            arrays = {name: archive[name] for name in _ARRAYS if name in archive}
            preparation = json.loads(str(archive.get("preparation", "null")))
            return cls(**arrays, preparation=preparation)


@contextmanager
def open_archive(path: StrPath, max_bytes: float = np.inf) -> Iterator[np.lib.npyio.NpzFile]:
    """Open a dataset's arrays after verifying their CRCs, and name `path` in every error."""
    with Path(path).open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is not a complete .npz dataset; make one with `ivts prepare`")
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                if "x" not in archive:
                    raise ValueError(f"there is no array named x among {archive.files[:8]}")
                _verify_members(zipfile.ZipFile(file), max_bytes)
                _check_format(archive)
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(f"{path} is corrupt: {error}") from error
        except ValueError as error:
            pickled = "an array holds Python objects; save it again after .astype(str)"
            raise ValueError(f"{path}: {pickled if 'pickle' in str(error) else error}") from error


def _check_format(archive: np.lib.npyio.NpzFile) -> None:
    if (version := np.asarray(archive.get("format", FORMAT_VERSION)).tolist()) != FORMAT_VERSION:
        raise ValueError(
            f"the dataset format must be {FORMAT_VERSION}, got {version!r:.60}; upgrade ivts-gpu"
        )


def _verify_members(archive: zipfile.ZipFile, max_bytes: float) -> None:
    members = archive.infolist()
    size = sum(each.file_size for each in members if each.filename.removesuffix(".npy") in _ARRAYS)
    if size > max_bytes:
        raise ValueError(f"its arrays need {size / 1e9:.1f} GB, more than the available memory")
    for member in members:
        with archive.open(member) as file:
            while file.read(_CRC_CHUNK_BYTES):  # zipfile compares the CRC at the end
                pass
