"""Conversion of the series that the plots take, and selection of their windows."""

__lazy_modules__ = ["ivts_gpu.ops.array_interop"]

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.ops.array_interop import convert_to_batch
from ivts_gpu.plots.figure import escape_mathtext

WindowIndices = int | Sequence[int] | np.ndarray | None


def convert_to_dataset(x: Any, y: Any = None) -> Dataset:
    """Return the arrays `x` and `y` on the host. `y` replaces the labels of a Dataset."""
    if not isinstance(x, Dataset | np.ndarray):
        x = convert_to_batch(x).numpy(force=True)
    data = x if isinstance(x, Dataset) else Dataset(x)
    return data if y is None else replace(data, y=convert_labels(y))


def convert_labels(y: Any) -> np.ndarray:
    """Return `y` as an ndarray, also if it is a torch or CuPy array on a GPU."""
    is_foreign_array = hasattr(y, "__dlpack__") and not isinstance(y, np.ndarray)
    return np.asanyarray(y.tolist() if is_foreign_array else y)


def select_windows(data: Dataset, window: WindowIndices) -> list[tuple[str, Dataset]]:
    """Return a title and a dataset for each index in `window`, or for each class's first window."""
    y = data.y
    if window is None and y is not None and y.dtype.kind == "f" and (y != y.round()).any():
        window = range(min(5, len(data)))  # numeric targets have no classes
    if window is None:
        return [(escape_mathtext(name), item) for name, item in data.select_examples().items()]
    indices = np.ravel(window).tolist()
    if not indices or not all(isinstance(i, int) and 0 <= i < len(data) for i in indices):
        raise ValueError(f"`window` must be from 0 to {len(data) - 1}, got {window!r}")
    return [(f"window {i}{_format_label(y, i)}", data[i : i + 1]) for i in indices]


def get_variable_names(data: Dataset) -> list[str]:
    """Return the variables' names for matplotlib, or "variable 0" and so on."""
    if data.variables is None:
        return [f"variable {i}" for i in range(data.x.shape[1])]
    return list(map(escape_mathtext, data.variables))


def _format_label(y: np.ndarray | None, index: int) -> str:
    if y is None:
        return ""
    return f": {y[index]:.6g}" if y.dtype.kind == "f" else f": {escape_mathtext(y[index])}"
