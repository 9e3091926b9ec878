"""Lengths of time such as `6h`, `1D` or `3M`, and the aggregation of a series into them."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ivts_gpu.preparation.series import (
    IntervalSeries,
    aggregate_runs,
    sort_steps,
    view_as_numbers,
)

_UNITS: dict[str, tuple[Any, int]] = {  # pattern: NumPy's unit, and a multiple of it
    "s|sec|seconds?": ("s", 1),
    "min|minutes?": ("s", 60),
    "h|hr|hours?": ("s", 3600),
    "d|days?": ("s", 86400),
    "w|wk|weeks?": ("W", 1),
    "(?-i:M[SE]?)|mo|months?": ("M", 1),
    "q[se]?|quarters?": ("M", 3),
    "y[se]?|years?": ("M", 12),
}
_MONDAY = np.datetime64("1970-01-05")
_MAX_SPARSE_PERIOD_COUNT = 10_000_000  # in a series with readings in under a tenth of them
_COVERAGE_RADIUS = 30  # periods on each side that define the usual number of readings


@dataclass(frozen=True)
class Period:
    """A number of seconds, of weeks or of calendar months."""

    length: np.timedelta64

    @classmethod
    def parse(cls, text: str, keyword: str) -> "Period":
        for pattern, (unit, multiple) in _UNITS.items():
            if match := re.fullmatch(rf"([1-9]\d{{0,4}})?\s*(?:{pattern})", text.strip(), re.I):
                return cls(np.timedelta64(int(match[1] or 1) * multiple, unit))
        raise ValueError(
            f"`{keyword}` must be a length such as 30s, 15min, 6h, 1D, 1W, 1M or 1Y, got {text!r}"
        )

    def __str__(self) -> str:
        """Return the canonical spelling, which is "1h" for "60min" too."""
        count, unit = int(self.length.astype(int)), np.datetime_data(self.length.dtype)[0]
        for name, seconds in {"D": 86400, "h": 3600, "min": 60}.items():
            if unit == "s" and count % seconds == 0:
                return f"{count // seconds}{name}"
        return f"{count}{unit}"

    @property
    def max_length(self) -> np.timedelta64:
        """The length, with a month as 31 days."""
        is_monthly = self.length.dtype == "m8[M]"
        return np.timedelta64(31 * self.length.astype(int), "D") if is_monthly else self.length


def aggregate_periods(
    series: IntervalSeries, period: Period, min_coverage: float
) -> tuple[IntervalSeries, np.ndarray]:
    """Return `series` with one step for each period, and a (T, d) mask of incomplete intervals.

    An interval is incomplete, and NaN, if it has under `min_coverage` of the usual readings.
    """
    if period.max_length >= np.timedelta64(1, "D"):  # calendar periods follow the local clock
        series = sort_steps(replace(series, times=series.local_times, utc_offsets=None))
    origin = _find_origin(series, period)
    ends = series.times[[0, -1]].astype("M8[M]" if period.length.dtype == "m8[M]" else "M8[us]")
    first_index, last_index = (ends - origin) // period.length
    period_count = last_index - first_index + 1
    if period_count > max(_MAX_SPARSE_PERIOD_COUNT, 10 * len(series)):
        first, last = np.datetime_as_string(series.times[[0, -1]], "auto")
        raise ValueError(
            f"{series.source}: {first} to {last} makes {period_count:,} periods, nearly all "
            "empty; check these times, or set a longer `period`"
        )

    times = (origin + np.arange(first_index, last_index + 1) * period.length).astype(
        series.times.dtype
    )
    edges = np.r_[
        np.searchsorted(view_as_numbers(series.times), view_as_numbers(times)), len(series)
    ]
    indices = np.flatnonzero(np.diff(edges))
    has_groups = len(indices) < len(series)
    periods = aggregate_runs(series, edges[indices]) if has_groups else series
    bounds = np.full((period_count, *periods.bounds.shape[1:]), np.nan)
    bounds[indices] = periods.bounds
    incomplete_mask = np.zeros(bounds.shape[:2], bool)
    if has_groups:
        incomplete_mask[indices] = _find_incomplete_intervals(series, edges[indices], min_coverage)
        bounds[incomplete_mask] = np.nan
    # An empty period takes the UTC offset and the label of the previous one.
    grid = periods[np.repeat(np.arange(len(periods)), np.diff(indices, append=period_count))]
    return replace(grid, times=times, bounds=bounds), incomplete_mask


def _find_origin(series: IntervalSeries, period: Period) -> np.datetime64:
    """Return the start of period 0: a January, a Monday, or the first local midnight."""
    if period.length.dtype == "m8[M]":
        return np.datetime64("1970-01")
    if period.length.dtype == "m8[W]":
        return _MONDAY
    local_time = series[:1].local_times[0]
    return series.times[0] - (local_time - local_time.astype("M8[D]"))


def _find_incomplete_intervals(
    readings: IntervalSeries, starts: np.ndarray, min_coverage: float
) -> np.ndarray:
    """Compare each period's number of readings with the median of the neighbouring periods.

    The median is local, so that a change of the sampling rate does not discard part of a series.
    """
    edges = np.r_[starts, len(readings)]
    incomplete_mask = np.zeros((len(starts), readings.bounds.shape[1]), bool)
    for variable, side in np.ndindex(readings.bounds.shape[1:]):
        missing_indices = np.flatnonzero(np.isnan(readings.bounds[:, variable, side]))
        counts = np.diff(edges) - np.diff(np.searchsorted(missing_indices, edges))
        indices = np.flatnonzero(counts)
        counts = counts[indices]
        candidates = np.flatnonzero(counts < min_coverage * counts.max(initial=0))
        if len(candidates):
            padded = np.pad(counts.astype(np.float32), _COVERAGE_RADIUS, "symmetric")
            neighbours = sliding_window_view(padded, 2 * _COVERAGE_RADIUS + 1)[candidates]
            is_short = counts[candidates] < min_coverage * np.median(neighbours, axis=1)
            incomplete_indices = indices[candidates[is_short]]
            incomplete_mask[incomplete_indices, variable] = True
    return incomplete_mask
