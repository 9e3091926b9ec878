"""Recurrence images in which each row has its own threshold: its k-th nearest neighbour."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from . import torch_backend
from .params import OutputKind, PlotParams
from .torch_internals import can_bypass_dispatcher
from .validation import check_threshold_range


def run(
    params: PlotParams, neighbour_count: int, run_backend: Callable[[PlotParams], Tensor]
) -> Tensor:
    """Compute the call in chunks, whose distances come from `run_backend`."""

    def compute_band(part: PlotParams, rows: torch_backend.Rows) -> Tensor:
        distance_params = torch_backend.slice_band(part, rows).replace(
            output_kind=OutputKind.DISTANCE, is_joint=False, size=(), dtype=part.x.dtype
        )
        distances = run_backend(distance_params).reshape(distance_params.full_shape)
        offsets = torch_backend.compute_offsets(part, rows).abs()
        # A trajectory is not its own neighbour. NaN sorts last.
        excluded_width = max(part.theiler_window, int(part.other is None))
        candidates = torch.where(offsets < excluded_width, math.nan, distances)
        nearest = candidates.topk(min(neighbour_count, part.column_count), largest=False).values
        thresholds = nearest.nan_to_num(0, math.inf).amax(-1, keepdim=True)
        if can_bypass_dispatcher(thresholds, differentiable=False):
            check_threshold_range(thresholds.detach(), part.x)
        valid_mask = ~distances.isnan() & (offsets >= part.theiler_window)
        if part.output_kind != OutputKind.HARD:  # a NaN distance would give NaN gradients
            distances = distances.nan_to_num()
        return torch_backend.apply_thresholds(part, distances, valid_mask, thresholds)

    return torch_backend.run(params, compute_band)
