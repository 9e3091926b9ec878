"""Splitting windows by time, so that no step of a series is in both parts."""

from datetime import date, timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.spans import TimeSpans, get_time_spans

Time = str | float | date | np.datetime64
Gap = str | float | timedelta | np.timedelta64 | None


def split_by_time(
    data: Dataset, share: float = 0.25, *, at: Time | None = None, gap: Gap = None
) -> tuple[Dataset, Dataset]:
    """Split `data` into its earlier windows and the latest `share` of its windows.

    A test window starts at or after the cutoff. A training window ends, and its label is known,
    before the cutoff. The windows in between are in neither part.

    With `data.label_time` or `at`, all series have one cutoff. Otherwise each class has its own, so
    that classes from different years are in both parts, but classes that alternate or overlap
    within a series have a common one.

    Args:
        data: Without `start`, its windows are taken to be in time order and not to overlap.
            Without `series`, they are taken to be of one series.
        share: The fraction of the windows for the test part, in (0, 1).
        at: The cutoff, instead of `share`: a local date or time such as "2024-01-31", or a number
            if `data` has no dates.
        gap: An additional time between the training part and the cutoff, such as "10D", or a
            number if `data` has no dates. Labels from a `target` need none.

    Returns:
        `(train, test)`.

    Raises:
        ValueError: If a part would be empty, a class that is not forecast would have no training
            window, or `data` has `start` but no `end`.

    Example:
        >>> start = np.arange(8)
        >>> train, test = split_by_time(Dataset(np.zeros((8, 3, 2)), start=start, end=start + 2))
        >>> train.start.tolist(), test.start.tolist()
        ([0, 1, 2, 3], [6, 7])
    """
    if not isinstance(share, Real) or not 0 < share < 1:
        raise ValueError(f"`share` must be between 0 and 1, got {share!r}; `at` takes a cutoff")
    start, end, series = get_split_spans(data, gap)
    labels = data.y if data.label_time is None else None  # a forecast's split ignores the labels
    classes, class_indices = np.unique(
        np.zeros(len(data)) if labels is None else labels, return_inverse=True
    )
    if at is not None:
        cutoffs = _parse_cutoff(at, start, (data.preparation or {}).get("timezone"))
    else:
        groups, cutoffs = class_indices, np.empty_like(start)
        if data.start is not None:
            groups = _group_overlapping_classes(class_indices, series, start, end)
        for group in np.unique(groups):
            group_starts = np.sort(start[groups == group])
            cutoffs[groups == group] = group_starts[-max(1, round(share * len(group_starts)))]

    train_mask, test_mask = end < cutoffs, start >= cutoffs
    for index in np.setdiff1d(class_indices, class_indices[train_mask]):
        qualifier = "" if labels is None else f" of class {str(classes[index])!r}"
        raise ValueError(
            f"none of the {(class_indices == index).sum()} windows{qualifier} ends before the test "
            "part starts; use a smaller `share`, a later `at`, shorter windows or more data"
        )
    if not test_mask.any():
        raise ValueError(f"`at` must not follow the last window's start, {start.max()}, got {at}")
    return data[train_mask], data[test_mask]


def get_split_spans(data: Dataset, gap: Gap) -> TimeSpans:
    """Return the spans that a cutoff must not divide: each window, its horizon and `gap`."""
    if not len(data):
        raise ValueError("the dataset has no windows")
    if data.start is not None and data.end is None:
        raise ValueError("the dataset has `start` but no `end`, so overlaps cannot be ruled out")
    indices = np.arange(len(data))
    spans = get_time_spans(data) or TimeSpans(indices, indices, np.zeros_like(indices))
    return spans if gap is None else spans._replace(end=spans.end + _parse_gap(gap, spans.end))


def _parse_cutoff(at: Any, times: np.ndarray, timezone: str | None) -> Any:
    """Return `at` as a local time like `times`, whose zone is `timezone` if that is known."""
    has_dates = times.dtype.kind == "M"
    try:
        if not has_dates:
            return float(at)
        if isinstance(at, str | date | np.datetime64):
            # ISO 8601 only, in which the order of day and month is certain.
            cutoff = pd.to_datetime(at, format="ISO8601")
            if not pd.isna(cutoff):
                cutoff = cutoff.tz_convert(timezone) if timezone and cutoff.tz else cutoff
                return cutoff.tz_localize(None).to_datetime64()
    except (TypeError, ValueError):
        pass
    expected = "a date such as '2024-01-31'" if has_dates else "a number, as the data has no dates"
    raise ValueError(f"`at` must be {expected}, got {at!r}")


def _parse_gap(gap: Any, times: np.ndarray) -> Any:
    has_dates = times.dtype.kind == "M"
    try:
        if not has_dates and float(gap) >= 0:
            return float(gap)
        has_unit = not str(gap).replace(".", "").isdecimal()  # pandas would assume nanoseconds
        if has_dates and has_unit and pd.Timedelta(gap) >= pd.Timedelta(0):
            return pd.Timedelta(gap).as_unit("us").to_timedelta64()
    except (TypeError, ValueError):
        pass
    expected = "duration such as '10D'" if has_dates else "number, as the data has no dates"
    raise ValueError(f"`gap` must be a non-negative {expected}, got {gap!r}")


def _group_overlapping_classes(
    class_indices: np.ndarray, series: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Return each window's group. Classes whose time spans overlap in a series share a group."""
    groups = np.arange(class_indices.max(initial=0) + 1)
    series_indices = np.unique(series, return_inverse=True)[1]
    keys = series_indices * len(groups) + class_indices
    order = np.lexsort((start, keys))
    offsets = np.unique(keys[order], return_index=True)[1]
    first = order[offsets]
    span_ends = np.maximum.reduceat(end[order], offsets)
    spans = zip(series_indices[first], start[first], span_ends, class_indices[first], strict=True)

    longest: dict[int, tuple] = {}  # by series: the end and class of the span that ends last
    for series_index, span_start, span_end, class_index in sorted(spans):
        longest.setdefault(series_index, (span_end, class_index))
        previous_end, previous_class = longest[series_index]
        if span_start <= previous_end:
            groups[groups == groups[class_index]] = groups[previous_class]
        longest[series_index] = max(longest[series_index], (span_end, class_index))
    return groups[class_indices]
