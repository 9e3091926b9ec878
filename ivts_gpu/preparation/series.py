"""The series of intervals that the stages of `prepare` exchange."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class IntervalSeries:
    """The bounds of one series at T times."""

    source: str
    name: str
    label: str | None
    times: np.ndarray  # (T,) datetime64, in UTC if there are `utc_offsets`; or plain numbers
    bounds: np.ndarray  # (T, d, 2); read-only if the sides are views of the same readings
    utc_offsets: np.ndarray | None = None  # (T,) timedelta64
    step_labels: np.ndarray | None = None  # (T,) replaces `label` if that changes with time
    # (T,) The last reading of the target in each step. The target is then the last variable of
    # `bounds` too, where NaN marks the steps at which it is unknown.
    target_values: np.ndarray | None = None
    # Raised unless another source of this series has the columns that `source` lacks.
    missing_column_error: ValueError | None = None

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, steps: slice | np.ndarray) -> Self:
        """Return the steps that a slice or an array of indices selects."""
        if isinstance(steps, slice):
            bounds = self.bounds[steps]
        else:
            steps = steps.astype(np.intp, copy=False)
            # Through the transpose, each bound stays contiguous in time.
            sides = self.bounds.T[: 2 if self.bounds.strides[-1] else 1]
            bounds = np.empty((*sides.shape[:2], len(steps)))
            for index in np.ndindex(sides.shape[:2]):
                sides[index].take(steps, out=bounds[index], mode="wrap")  # which is unbuffered
            bounds = expand_sides(bounds.T)
        return replace(
            self,
            times=self.times[steps],
            bounds=bounds,
            utc_offsets=None if self.utc_offsets is None else self.utc_offsets[steps],
            step_labels=None if self.step_labels is None else self.step_labels[steps],
            target_values=None if self.target_values is None else self.target_values[steps],
        )

    @property
    def has_dates(self) -> bool:
        return self.times.dtype.kind == "M"

    @property
    def local_times(self) -> np.ndarray:
        return self.times if self.utc_offsets is None else self.times + self.utc_offsets


def expand_sides(bounds: np.ndarray) -> np.ndarray:
    """Return bounds of shape (T, d, 2). With a last axis of 1, both sides share their memory."""
    return bounds if bounds.shape[-1] == 2 else np.broadcast_to(bounds, (*bounds.shape[:2], 2))


def sort_steps(series: IntervalSeries) -> IntervalSeries:
    """Return `series` in time order."""
    if series.times[0] > series.times[-1]:  # newest first needs no sort
        series = series[::-1]
    keys = view_as_numbers(series.times)
    return series[np.argsort(keys, kind="stable")] if (keys[1:] < keys[:-1]).any() else series


def find_run_starts(times: np.ndarray) -> np.ndarray:
    """Return the index of the first step of each run of equal `times`."""
    keys = view_as_numbers(times)
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])


def aggregate_min_max(series: IntervalSeries) -> IntervalSeries:
    """Sort `series`, and merge steps of equal time."""
    series = sort_steps(series)
    keys = view_as_numbers(series.times)
    if (keys[1:] != keys[:-1]).all():
        return series
    return aggregate_runs(series, find_run_starts(keys))


def aggregate_runs(series: IntervalSeries, starts: np.ndarray) -> IntervalSeries:
    """Merge the steps from each of `starts` to the next into their minimum and maximum bounds.

    A merged step has the time, the UTC offset and the label of the last of its steps, and their
    last known target.
    """
    lower = np.fmin.reduceat(series.bounds[..., 0], starts)
    upper = np.fmax.reduceat(series.bounds[..., 1], starts)
    merged = replace(
        series[np.r_[starts[1:], len(series)] - 1], bounds=np.stack([lower, upper], -1)
    )
    if series.target_values is None:
        return merged
    known_indices = np.where(np.isnan(series.bounds[:, -1, 0]), 0, np.arange(len(series)))
    last_indices = np.maximum.reduceat(known_indices, starts)
    return replace(merged, target_values=series.target_values[last_indices])


def view_as_numbers(times: np.ndarray) -> np.ndarray:
    """Return datetime64 values as int64, which NumPy compares and sorts several times faster."""
    return times.view(np.int64) if times.dtype.kind in "Mm" else times


def downcast_times(times: np.ndarray) -> np.ndarray:
    """Return `times` in the coarsest lossless dtype, so that days print as days."""
    for dtype in ("M8[D]", "M8[s]") if times.dtype.kind == "M" else ("int64",):
        if ((coarse_times := times.astype(dtype)) == times).all():
            return coarse_times
    return times
