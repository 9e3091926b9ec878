"""Counts lines in the native module."""

import torch
from torch import Tensor

from ivts_gpu.ops import native_backend
from ivts_gpu.ops.params import PlotParams

from .counts import get_counts_shape
from .measures import MEASURE_NAMES, compute_measures


def measure_lines(params: PlotParams, min_lengths: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Return the counts of the hard images of `params`, and their `compute_measures`."""
    module = native_backend.module
    counts = params.x.new_zeros(get_counts_shape(params), dtype=torch.int64)
    measures = counts.new_empty(len(counts), len(MEASURE_NAMES), dtype=torch.float64)
    native_backend.call_on_device(
        module.run_line_counts,
        params.x,
        module.ParsedParams(params),
        params.x,
        counts.data_ptr(),
        measures.data_ptr(),
        *[min(length, counts.shape[2]) for length in min_lengths],
    )
    return counts, measures if counts.is_cpu else compute_measures(counts, *min_lengths)
