"""Estimation of `time_delay` and `dimension` from the data."""

import math
import warnings
from typing import Literal, TypedDict

import torch
from torch import Tensor
from torch.nn.functional import pad

from ivts_gpu.ops.array_interop import (
    Array,
    convert_to_batch,
    convert_to_input_type,
    enter_cupy_stream,
)
from ivts_gpu.ops.dispatch import use_cupy_current_stream
from ivts_gpu.ops.operands import Kernel
from ivts_gpu.utils.validation import validate_integer

from .lag_statistics import compute_autocovariance, compute_bin_indices, compute_mutual_information
from .recurrence import distance_plot

# Kennel, Brown and Abarbanel's tests. A neighbour is false if the step after the trajectory
FNN_RTOL = 10.0  # is this many times as distant as the trajectory is,
FNN_ATOL = 2.0  # or brings the distance to this many standard deviations of the series.
MAX_QUERY_COUNT = 1000  # trajectories of one series whose neighbours are tested
_PAIR_CHUNK_SIZE = 2**18
_MAX_SUGGESTION_PAIRS = 2**23
_NEGLIGIBLE_FRACTION, _NOISY_FRACTION = 0.02, 0.1
_DEFAULT_MAX_LAG, _MAX_BIN_COUNT = 100, 256  # of the mutual information


class Embedding(TypedDict):
    """The result of `suggest_embedding`: keywords of the imaging functions."""

    dimension: int
    time_delay: int


@use_cupy_current_stream
def autocorrelation(x: Array, *, max_lag: int | None = None, kernel: Kernel = "K5") -> Array:
    """Compute each series' autocorrelation under the kernel's inner product.

    Args:
        x: Series of shape (n, d, T, 2) or (n, T, 2), or a `Dataset`. Missing intervals add nothing.
        max_lag: The last lag, below T; T // 2 by default.
        kernel: One kernel, as in `recurrence_plot`. "hausdorff" uses the inner product of K4.

    Returns:
        (n, d, max_lag + 1), in the array type and floating dtype of `x`; NaN for a constant series.

    Raises:
        ValueError: If `max_lag`, `kernel` or the shape of `x` is invalid.

    Examples:
        >>> iv.autocorrelation([[[0, 1], [2, 3], [0, 1], [2, 3]]]).round(2)
        array([[[ 1.  , -0.75,  0.5 ]]])
    """
    series = convert_to_batch(x)
    max_lag = _validate_max_lag(max_lag, series.shape[2], series.shape[2] // 2)
    covariances = compute_autocovariance(series, kernel)[..., : max_lag + 1]
    is_varying = covariances[..., :1] > 0
    correlations = covariances / torch.where(is_varying, covariances[..., :1], 1)
    return convert_to_input_type(torch.where(is_varying, correlations, math.nan), x)


@use_cupy_current_stream
def mutual_information(
    x: Array, *, max_lag: int | None = None, n_bins: int | None = None, kernel: Kernel = "K5"
) -> Array:
    """Compute the mutual information between each series and its lagged copies, in nats.

    Intervals are projected on the series' axis of maximum variance under the kernel (the centre
    for K1, the width for K2), and counted in bins of equal width.

    Args:
        x: Series of shape (n, d, T, 2) or (n, T, 2), or a `Dataset`. Pairs with a missing interval
            are not counted.
        max_lag: The last lag, below T; by default T // 2, and at most 100.
        n_bins: The number of bins, at most 256; ceil(log2 T) + 1 by default.
        kernel: One kernel, as in `recurrence_plot`. "hausdorff" uses the axis of K4.

    Returns:
        (n, d, max_lag + 1), in the array type and floating dtype of `x`, without a gradient. Lag 0
        is the entropy. A constant series gives 0, and a lag without pairs NaN.

    Raises:
        ValueError: If an option or the shape of `x` is invalid.

    Examples:
        >>> points = np.tile([0.0, 0.0, 1.0, 1.0], 50)
        >>> iv.mutual_information(np.stack([points, points], -1)[None], max_lag=2).round(2)
        array([[[0.69, 0.  , 0.69]]])
    """
    series = convert_to_batch(x).detach()
    length = series.shape[2]
    max_lag = _validate_max_lag(max_lag, length, min(length // 2, _DEFAULT_MAX_LAG))
    n_bins = (length - 1).bit_length() + 1 if n_bins is None else n_bins  # Sturges' rule
    if (n_bins := validate_integer("n_bins", n_bins)) > _MAX_BIN_COUNT:
        raise ValueError(f"n_bins must be at most {_MAX_BIN_COUNT}, got {n_bins}")
    with torch.no_grad():
        bin_indices = compute_bin_indices(series, kernel, n_bins)
    information = compute_mutual_information(bin_indices, n_bins, max_lag)
    return convert_to_input_type(information.to(series.dtype), x)


@use_cupy_current_stream
def false_neighbours(
    x: Array, *, time_delay: int = 1, max_dimension: int = 8, kernel: Kernel = "K5"
) -> Array:
    """Compute the fraction of nearest trajectories that one more step separates, by dimension.

    Neighbours start more than `time_delay` steps apart, and have no missing value. At most 1,000
    evenly spaced trajectories of a series are tested.

    Args:
        x: Series of shape (n, d, T, 2) or (n, T, 2), or a `Dataset`.
        time_delay: The steps between a trajectory's intervals.
        max_dimension: The last dimension to test.
        kernel: One kernel, as in `recurrence_plot`.

    Returns:
        (n, d, max_dimension), in the array type and floating dtype of `x`. Index m − 1 is for
        dimension m, and NaN if that dimension has no pairs.

    Raises:
        ValueError: If an option is invalid, or T < 2·time_delay + 2.

    Examples:
        >>> wave = np.sin(np.arange(200) / 5)[None, :, None] + [-0.1, 0.1]
        >>> iv.false_neighbours(wave, time_delay=6, max_dimension=3) > 0.1
        array([[[ True, False, False]]])
    """
    series = convert_to_batch(x).detach()
    time_delay = validate_integer("time_delay", time_delay)
    max_dimension = validate_integer("max_dimension", max_dimension)
    n, d, length, _ = series.shape
    if length < (min_length := 2 * time_delay + 2):
        raise ValueError(f"time_delay={time_delay} requires {min_length} steps, but x has {length}")
    start_count = length - time_delay
    query_count = min(start_count, MAX_QUERY_COUNT)
    query_indices = torch.arange(query_count, device=series.device) * start_count // query_count
    chunks = series.reshape(n * d, 1, length, 2).split(_PAIR_CHUNK_SIZE // start_count**2 + 1)
    fractions = []
    with torch.no_grad():
        for chunk in chunks:
            variance = compute_autocovariance(chunk, kernel)[..., 0]
            padded = pad(chunk, (0, 0, 0, (max_dimension - 1) * time_delay), value=math.nan)
            options = variance, time_delay, max_dimension, kernel
            counts = [
                _count_false_neighbours(padded, indices, *options)
                for indices in query_indices.split(_PAIR_CHUNK_SIZE // start_count + 1)
            ]
            false_counts, total_counts = torch.stack(counts).sum(0).to(series.dtype)
            fractions.append(false_counts / total_counts)
    return convert_to_input_type(torch.cat(fractions).view(n, d, max_dimension), x)


def suggest_embedding(
    x: Array,
    *,
    delay_method: Literal["autocorrelation", "mutual_information"] = "autocorrelation",
    max_dimension: int = 8,
    kernel: Kernel = "K5",
) -> Embedding:
    """Estimate one `dimension` and `time_delay` for a dataset, as keywords of `recurrence_plot`.

    The delay is at most T // 10. The dimension is the lowest whose fraction of false neighbours is
    within 0.02 of the minimum, among those whose trajectories span at most half a series. Warns if
    that minimum exceeds 0.1, as it does for noise. A large dataset is subsampled.

    Args:
        x: Series of shape (n, d, T, 2) or (n, T, 2), with n >= 1 and T >= 4, or a `Dataset`.
        delay_method: The delay is the first lag at which the mean "autocorrelation" is below 1/e,
            or the first minimum of the mean "mutual_information".
        max_dimension: The last dimension to test.
        kernel: One kernel, as in `recurrence_plot`.

    Raises:
        ValueError: If an option or the shape of `x` is invalid, or `x` is constant.

    Examples:
        >>> wave = np.sin(np.arange(400) / 5)[None, :, None] + [-0.1, 0.1]
        >>> iv.suggest_embedding(wave)
        {'dimension': 2, 'time_delay': 6}
    """
    if delay_method not in _DELAY_FUNCTIONS:
        raise ValueError(f"delay_method must be in {list(_DELAY_FUNCTIONS)}, got {delay_method!r}")
    max_dimension = validate_integer("max_dimension", max_dimension)
    with enter_cupy_stream(x):
        series = _subsample_series(convert_to_batch(x).detach())
        if not (compute_autocovariance(series, kernel)[..., 0] > 0).any():
            raise ValueError(f"x is constant or missing under kernel {kernel!r}; use dimension=1")
        time_delay = _DELAY_FUNCTIONS[delay_method](series, max(1, series.shape[2] // 10), kernel)
        max_dimension = min(max_dimension, series.shape[2] // (2 * time_delay))
        dimension = _find_dimension(series, time_delay, max_dimension, kernel)
    return {"dimension": dimension, "time_delay": time_delay}


def _validate_max_lag(max_lag: int | None, length: int, default: int) -> int:
    max_lag = default if max_lag is None else validate_integer("max_lag", max_lag)
    if max_lag >= length:
        raise ValueError(f"max_lag must be less than the {length} steps of x, got {max_lag}")
    return max_lag


def _subsample_series(series: Tensor) -> Tensor:
    n, d, length, _ = series.shape
    if n == 0 or length < 4:
        raise ValueError(f"x must have a series of at least 4 steps, got {n} of {length} steps")
    pair_count = n * d * length * min(length, MAX_QUERY_COUNT)
    return series[:: min(n, pair_count // _MAX_SUGGESTION_PAIRS + 1)]


def _find_decorrelation_lag(series: Tensor, max_lag: int, kernel: Kernel) -> int:
    means = autocorrelation(series, max_lag=max_lag, kernel=kernel).nanmean((0, 1)).tolist()
    return next((lag for lag, mean in enumerate(means) if mean < 1 / math.e), max_lag)


def _find_information_minimum(series: Tensor, max_lag: int, kernel: Kernel) -> int:
    """Return the first local minimum, skipping the narrow ones that binning causes."""
    means: list[float] = []
    for lag in range(1, max_lag):
        stop = lag + max(3, lag // 4) + 1
        if stop > len(means):  # each lag is a pass over `series`, so compute them on demand
            last_lag = min(4 * stop, series.shape[2] // 2)
            information = mutual_information(series, max_lag=last_lag, kernel=kernel)
            means = information.nanmean((0, 1)).nan_to_num(math.inf).tolist()
        if means[lag] == min(means[lag:stop]):
            return lag
    return max_lag


_DELAY_FUNCTIONS = {
    "autocorrelation": _find_decorrelation_lag,
    "mutual_information": _find_information_minimum,
}


def _find_dimension(series: Tensor, time_delay: int, max_dimension: int, kernel: Kernel) -> int:
    fractions = false_neighbours(
        series, time_delay=time_delay, max_dimension=max_dimension, kernel=kernel
    )
    fractions = fractions.nanmean((0, 1)).nan_to_num(math.inf)
    min_fraction = fractions.min().item()
    if math.isinf(min_fraction):
        raise ValueError("x has too many missing values to estimate a dimension; use dimension=1")
    if min_fraction > _NOISY_FRACTION:
        warnings.warn(
            f"{min_fraction:.0%} or more of the neighbours are false at every dimension up to "
            f"{max_dimension}, as in noise or short series, so the suggested dimension is "
            "unreliable; compare it with dimension=1 by validation",
            stacklevel=3,
        )
    return 1 + (fractions <= min_fraction + _NEGLIGIBLE_FRACTION).tolist().index(True)


def _count_false_neighbours(
    padded: Tensor,
    query_indices: Tensor,
    variance: Tensor,
    time_delay: int,
    max_dimension: int,
    kernel: Kernel,
) -> Tensor:
    """Count the queries with a false neighbour and with any, as (2, series, max_dimension)."""
    start_count = padded.shape[2] - max_dimension * time_delay

    def compute_squared_distances(lag: int) -> Tensor:
        """Return D² between the trajectories' intervals at `lag`; inf where one is missing."""
        lagged = padded[:, :, lag * time_delay : lag * time_delay + start_count]
        plots = distance_plot(lagged[:, :, query_indices], other=lagged, kernel=kernel)
        return plots[:, 0].square_().nan_to_num_(math.inf, math.inf)

    offsets = query_indices[:, None] - torch.arange(start_count, device=query_indices.device)
    totals = compute_squared_distances(0).masked_fill_(offsets.abs() <= time_delay, math.inf)
    # The periods of a periodic series differ by rounding errors alone, whose ratio is arbitrary.
    rounding_error = variance * torch.finfo(padded.dtype).eps
    counts = []
    for lag in range(1, max_dimension + 1):
        terms = compute_squared_distances(lag)
        nearest, neighbour_indices = totals.masked_fill(terms == math.inf, math.inf).min(2)
        increase = terms.gather(2, neighbour_indices[..., None])[..., 0]
        false_mask = increase > FNN_RTOL**2 * nearest + rounding_error
        false_mask |= nearest + increase > FNN_ATOL**2 * variance
        valid_mask = nearest < math.inf
        counts.append(torch.stack([false_mask & valid_mask, valid_mask]).sum(2))
        totals += terms
    return torch.stack(counts, 2)
