"""The value range and the bin edges that the lower and upper bounds of a field share."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from ivts_gpu.ops.array_interop import (
    Array,
    convert_to_batch,
    convert_to_floats,
    convert_to_input_type,
)
from ivts_gpu.ops.dispatch import use_cupy_current_stream
from ivts_gpu.ops.torch_internals import can_bypass_dispatcher
from ivts_gpu.utils.validation import validate_integer

DEFAULT_BIN_COUNT, MAX_BIN_COUNT = 8, 4096

BinStrategy = Literal["quantile", "uniform"]


class Bounds(NamedTuple):
    """A batch with time as the last axis, and the mask of its valid intervals."""

    values: Tensor  # (n, d, 2, T)
    valid_mask: Tensor  # (n, d, 1, T): both bounds are finite
    is_complete: bool  # valid_mask is all True; False if reading it would synchronize or trace

    @classmethod
    def from_batch(cls, x: Array) -> "Bounds":
        values = convert_to_batch(x).mT.contiguous()
        if values.shape[3] == 0:
            raise ValueError("x must have at least 1 step, got 0 steps")
        valid_mask = values.detach().abs().amax(2, keepdim=True) < math.inf
        is_readable = valid_mask.is_cpu and can_bypass_dispatcher(valid_mask)
        return cls(values, valid_mask, is_readable and bool(valid_mask.all()))

    def fill_missing(self, value: float | Tensor) -> Tensor:
        """Return `values` with `value` in both bounds of each missing interval."""
        return self.values if self.is_complete else torch.where(self.valid_mask, self.values, value)

    def concatenate_samples(self) -> "Bounds":
        """Return one sample of n·T steps. Raises ValueError if a variable has no valid interval."""
        for index, has_values in enumerate(self.valid_mask.any(3).any(0).flatten().tolist()):
            if not has_values:
                raise ValueError(f"variable {index} of x has no values to fit; remove it")
        values, mask = (part.detach().permute(1, 2, 0, 3).flatten(2)[None] for part in self[:2])
        return Bounds(values, mask, self.is_complete)


@use_cupy_current_stream
def fit_scale(x: Array) -> Array:
    """Compute each variable's range in a training set, for `gramian_angular_field(scale=)`.

    Args:
        x: Series of shape (n, d, T, 2) or (n, T, 2), or a `Dataset`. Missing intervals are ignored.

    Returns:
        The minimum and maximum bound, as (d, 2), in the array type and floating dtype of `x`.

    Raises:
        ValueError: If a variable has no valid interval.

    Examples:
        >>> iv.fit_scale(np.arange(12.0).reshape(2, 3, 2))
        array([[ 0., 11.]])
    """
    bounds = Bounds.from_batch(x).concatenate_samples()
    return convert_to_input_type(compute_value_range(bounds)[0], x)


@use_cupy_current_stream
def fit_bins(
    x: Array,
    *,
    n_bins: int | None = None,
    strategy: BinStrategy = "quantile",
    per_series: bool = False,
) -> Array:
    """Compute each variable's bin edges in a training set, for `markov_transition_field(bins=)`.

    Args:
        x: Series of shape (n, d, T, 2) or (n, T, 2), or a `Dataset`. Missing intervals are ignored.
        n_bins: The number of bins, from 2 to 4096; 8 by default.
        strategy: "quantile" for bins of equal counts, or "uniform" for bins of equal widths.
        per_series: Fit each series separately, as pyts does.

    Returns:
        The inner edges, as (d, n_bins − 1), or (n, d, n_bins − 1) if `per_series`, in the array
        type and floating dtype of `x`.

    Raises:
        ValueError: If an option is invalid, or a variable has no valid interval in the whole set.

    Examples:
        >>> iv.fit_bins(np.array([[[0.0, 1.0], [2.0, 8.0]]]), n_bins=4, strategy="uniform")
        array([[2., 4., 6.]])
    """
    bounds = Bounds.from_batch(x)
    edges = compute_bin_edges(
        bounds if per_series else bounds.concatenate_samples(), n_bins, strategy
    )
    # The quantiles of a series without valid intervals are infinite, which `bins=` rejects.
    return convert_to_input_type(edges.nan_to_num(posinf=0) if per_series else edges[0], x)


def compute_value_range(bounds: Bounds) -> Tensor:
    """Return the minimum and maximum bound of each series as (n, d, 2); 0 if all are missing."""
    minimum = bounds.fill_missing(math.inf).amin((2, 3))
    maximum = bounds.fill_missing(-math.inf).amax((2, 3))
    return torch.stack([minimum, maximum], 2).nan_to_num(posinf=0, neginf=0)


def compute_bin_edges(
    bounds: Bounds, n_bins: int | None, strategy: BinStrategy = "quantile"
) -> Tensor:
    """Return the inclusive upper edge of each bin but the last, as (n, d, n_bins − 1)."""
    n_bins = validate_bin_count(n_bins)
    if strategy not in get_args(BinStrategy):
        raise ValueError(f"strategy must be 'quantile' or 'uniform', got {strategy!r}")
    edge_indices = torch.arange(1, n_bins, device=bounds.values.device)
    if strategy == "uniform":
        minimum, maximum = compute_value_range(bounds).detach().split(1, 2)
        return minimum + edge_indices * ((maximum - minimum) / n_bins)

    values = bounds.fill_missing(math.inf).detach().flatten(2)
    if values.is_cpu and can_bypass_dispatcher(values):
        sorted_values = torch.from_numpy(np.sort(values.numpy()))  # 10 times as fast as torch.sort
    else:
        sorted_values = values.sort().values
    # Ranks count intervals, not bounds, so that zero-width intervals get the bins of their points.
    max_rank = (bounds.valid_mask.sum(3) - 1).clamp(min=0)
    return sorted_values.gather(2, 2 * (max_rank * edge_indices // n_bins) + 1)


def validate_bin_count(n_bins: int | None) -> int:
    """Return `n_bins`, or the default if it is None."""
    n_bins = validate_integer("n_bins", DEFAULT_BIN_COUNT if n_bins is None else n_bins)
    if not 2 <= n_bins <= MAX_BIN_COUNT:
        raise ValueError(f"n_bins must be from 2 to {MAX_BIN_COUNT}, got {n_bins}")
    return n_bins


def validate_edges(edges: Array, name: str, bounds: Bounds, count: int | None = None) -> Tensor:
    """Return the ascending `edges` as (n, d, count), in the dtype and on the device of `bounds`."""
    tensor, (n, d) = convert_to_floats(edges, name), bounds.values.shape[:2]
    sample_count, variable_count, edge_count = (1, 1, *(tensor.shape or [0]))[-3:]
    expected_count = count or max(edge_count, 1)
    is_broadcastable = sample_count in (1, n) and variable_count in (1, d)
    if tensor.ndim > 3 or not is_broadcastable or edge_count != expected_count:
        raise ValueError(
            f"{name} must broadcast to ({n}, {d}, {expected_count}), got shape "
            f"{tuple(tensor.shape)}; fit_{name}(training_set) returns a row for each variable"
        )
    if tensor.is_cpu and can_bypass_dispatcher(tensor):
        invalid_mask = ~tensor.isfinite().all(-1) | (tensor.diff() < 0).any(-1)
        if invalid_mask.any():
            row = tensor[invalid_mask][0].tolist()
            raise ValueError(f"{name} must be finite and in ascending order, got {row}")
    return tensor.to(bounds.values.device, bounds.values.dtype).expand(n, d, edge_count)
