"""Joining the parts of a series that come from several sources."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from ivts_gpu.preparation.bounds import fix_inverted_bounds
from ivts_gpu.preparation.options import PrepareOptions
from ivts_gpu.preparation.series import IntervalSeries, aggregate_min_max, downcast_times
from ivts_gpu.preparation.summary import MERGED, Summary

_RELATIVE_TOLERANCE = 1e-4  # exports round differently


def merge_series(
    parts: list[IntervalSeries], options: PrepareOptions
) -> tuple[list[IntervalSeries], Summary]:
    """Join the parts that have the same label and name. The results have distinct names."""
    groups: defaultdict[tuple[str, str], list[IntervalSeries]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: part.times[0]):
        groups[part.label or "", part.name].append(part)
    results = []
    for _, group in sorted(groups.items()):
        if _should_join(group, options):
            results.append(_join_parts(group, options))
        else:
            for part in group:
                _check_columns(part, part)
            results += group
    summary = Summary()
    summary.rows.dropped[MERGED] = sum(map(len, parts)) - sum(map(len, results))
    return _make_names_distinct(results), summary


def _should_join(group: list[IntervalSeries], options: PrepareOptions) -> bool:
    if len(group) == 1 or not group[0].has_dates:
        return False
    if len(kinds := {part.utc_offsets is None: part.source for part in group}) > 1:
        raise ValueError(f"{kinds[True]}, unlike {kinds[False]}, lacks UTC offsets; set `timezone`")
    if options.pool or not (conflict := _find_conflict(group)):
        return True
    if options.label:  # the name is not the label, so the parts can be separate series
        return False
    raise ValueError(f"{conflict}. Name each file's series with `names`, or set `pool=True`")


def _find_conflict(group: list[IntervalSeries]) -> str | None:
    """Return why the parts are not one series: their values differ, or their times alternate."""
    times = np.concatenate([part.times for part in group])
    bounds = np.concatenate([part.bounds for part in group]).reshape(len(times), -1)
    lengths = list(map(len, group))
    part_indices = np.repeat(np.arange(len(group)), lengths)
    is_last = np.isin(np.arange(len(times)), np.cumsum(lengths) - 1)
    order = np.argsort(times, kind="stable")
    for values in bounds.T:
        rows = order[~np.isnan(values[order])]
        left, right = rows[:-1], rows[1:]
        is_shared = times[left] == times[right]
        differs = is_shared & ~np.isclose(values[left], values[right], _RELATIVE_TOLERANCE)
        conflict_mask = differs & ~is_last[left] & ~is_last[right]  # an export ends provisionally
        problem = "differ at"
        alternates = part_indices[left] != part_indices[right]
        if not is_shared.any() and alternates.sum() > 2 * len(group):
            conflict_mask, problem = alternates, "alternate from"
        for index in np.flatnonzero(conflict_mask):
            first, second = (group[part_indices[row]] for row in (left[index], right[index]))
            return (
                f"{first.source} and {second.source} are both named {first.name!r}, but "
                f"{problem} {np.datetime_as_string(times[left[index]], 'auto')}"
            )
    return None


def _join_parts(group: list[IntervalSeries], options: PrepareOptions) -> IntervalSeries:
    arrays = {
        name: np.concatenate([getattr(part, name) for part in group])
        for name in ("times", "bounds", "utc_offsets", "step_labels", "target_values")
        if getattr(group[0], name) is not None
    }
    series = aggregate_min_max(replace(group[0], **arrays))  # type: ignore[arg-type]
    for part in group:
        _check_columns(part, series)
    for variable, (lower, upper) in enumerate(options.bound_columns):  # possibly from two sources
        make_error = partial(_make_step_error, series, lower)
        lower_values, upper_values = series.bounds[:, variable].T
        fix_inverted_bounds(lower_values, upper_values, options.crossed, upper, make_error)
    return series


def _check_columns(part: IntervalSeries, series: IntervalSeries) -> None:
    """Require `series` to have values in every column during `part`, if that lacks a column."""
    if part.missing_column_error is None:
        return
    start = np.searchsorted(series.times, part.times[0])
    stop = np.searchsorted(series.times, part.times[-1], "right")
    if np.isnan(series.bounds[start:stop]).all(axis=0).any():
        raise ValueError(
            f"{part.missing_column_error}. To take columns from several files, give those files "
            "the same name in `names`"
        )


def _make_step_error(
    series: IntervalSeries, column: str, mask: np.ndarray, problem: str
) -> ValueError:
    time = downcast_times(series.local_times)[mask.argmax()]
    return ValueError(f"{series.name}: {column!r} at {time} {problem}")


def _make_names_distinct(results: list[IntervalSeries]) -> list[IntervalSeries]:
    """Append the label, and then a number, to repeated names: splits identify series by name."""
    name_counts = Counter(series.name for series in results)
    occurrences = Counter[str]()
    renamed = []
    for series in results:
        name = series.name
        if name_counts[name] > 1 and series.label not in (None, name):
            name = f"{name}/{series.label}"
        occurrences[name] += 1
        suffix = f"#{occurrences[name]}" if occurrences[name] > 1 else ""
        renamed.append(replace(series, name=name + suffix))
    return renamed
