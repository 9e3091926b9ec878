"""Splits a batch and its sliding windows into chunks whose line counts fit in the cache."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from ivts_gpu.ops.params import PlotParams
from ivts_gpu.utils.validation import validate_integer

from .counts import get_counts_shape

# The values in the counts or in the series of one chunk: for each CPU thread, and for a GPU.
THREAD_CHUNK_SIZE, DEVICE_CHUNK_SIZE = 2**18, 2**25


@dataclass(frozen=True)
class Windows:
    length: int
    starts: range


def validate_windows(params: PlotParams, window: int | None, stride: int | None) -> Windows | None:
    """Return the sliding windows of `params.x`, or None if `window` is None."""
    if window is None:
        if stride is not None:
            raise ValueError(f"`stride` requires `window`, got stride {stride!r} and no window")
        return None
    window = validate_integer("window", window)
    stride = window if stride is None else validate_integer("stride", stride)
    length, other_length = params.x.shape[2], params.column_series.shape[2]
    span = length - params.row_count + 1
    if not span <= window <= length:
        raise ValueError(
            f"`window` must be from {span} steps (one trajectory) to {length} (one series), "
            f"got {window}"
        )
    if other_length != length:
        raise ValueError(
            f"with `window`, other must have the length of x ({length}), got {other_length}"
        )
    return Windows(window, range(0, length - window + 1, min(stride, length)))


def split_into_chunks(params: PlotParams, windows: Windows | None) -> Iterator[PlotParams]:
    """Yield `params` with consecutive windows as its samples. An empty batch gives one chunk."""
    max_size = THREAD_CHUNK_SIZE * torch.get_num_threads() if params.x.is_cpu else DEVICE_CHUNK_SIZE
    if windows is None and _count_values(params) <= max_size:
        yield params
        return
    x_windows = _unfold_windows(params.x, windows)
    other_windows = None if params.other is None else _unfold_windows(params.other, windows)

    def select_chunk(samples: slice, starts: slice) -> PlotParams:
        x, threshold = x_windows[samples, starts], params.threshold
        if len(threshold) != 1:
            threshold = threshold[samples].to(x.device, non_blocking=True)
            threshold = threshold.repeat_interleave(x.shape[1], 0)
        other = None if other_windows is None else other_windows[samples, starts].flatten(0, 1)
        return params.replace(x=x.flatten(0, 1), other=other, threshold=threshold)

    sample_count, window_count = x_windows.shape[:2]
    if sample_count == 0:
        yield select_chunk(slice(0), slice(1))
        return
    window_step = max(max_size // _count_values(select_chunk(slice(1), slice(1))), 1)
    sample_step = max(window_step // window_count, 1)
    for sample, start in product(
        range(0, sample_count, sample_step), range(0, window_count, window_step)
    ):
        yield select_chunk(slice(sample, sample + sample_step), slice(start, start + window_step))


def _count_values(params: PlotParams) -> int:
    return max(math.prod(get_counts_shape(params)), params.x.numel())


def _unfold_windows(series: Tensor, windows: Windows | None) -> Tensor:
    """Return a view of `series` (n, d, T, 2) with the shape (n, window_count, d, length, 2)."""
    if windows is None:
        return series[:, None]
    return series.unfold(2, windows.length, windows.starts.step).permute(0, 2, 1, 4, 3)
