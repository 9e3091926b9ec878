"""From segments to a dataset of windows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.preparation.options import PrepareOptions
from ivts_gpu.preparation.series import IntervalSeries, downcast_times
from ivts_gpu.preparation.summary import Summary
from ivts_gpu.preparation.targets import check_class_spellings, compute_period_ends, extract_labels
from ivts_gpu.utils.memory import get_available_bytes


@dataclass
class Windows:
    """The n windows of one segment."""

    segment: IntervalSeries
    starts: np.ndarray  # (n,) indices of the first steps
    times: np.ndarray  # (2, n) local start and end; (3, n) with the times of the labels
    labels: dict[str, np.ndarray]  # those of `Dataset.y` and `Dataset.last_label` that exist


def select_windows(
    segment: IntervalSeries, length: int, options: PrepareOptions
) -> tuple[Windows, Summary]:
    """Return the windows of `segment` that have enough values and a known target, if any."""
    targets = None
    if options.target_columns:
        segment, targets = extract_labels(segment, options)
    starts, summary = _find_window_starts(segment, length, options)
    ends = starts + min(length, len(segment)) - 1
    times = segment.local_times
    # When the clock is set back, `end` must not precede earlier steps: splits compare with it.
    end_times = times if segment.utc_offsets is None else np.maximum.accumulate(times)
    labels, label_times = {}, []
    if targets is not None:
        known_mask = targets.indices[ends] >= 0
        summary.windows.dropped["with an unknown target"] = int((~known_mask).sum())
        starts, ends = starts[known_mask], ends[known_mask]
        classes = np.array([*targets.classes, ""])  # for the index -1
        labels["y"] = classes[targets.indices[ends]]
        # At horizon 0 the last known label is the label itself, and earlier ones may look ahead.
        if options.horizon:
            labels["last_label"] = classes[targets.last_indices[ends]]
        target_steps = ends + min(options.horizon or 0, len(segment))
        label_times = [compute_period_ends(end_times[target_steps], options.period)]
    elif segment.step_labels is not None:
        labels["y"] = segment.step_labels[ends].astype(str)
    elif segment.label is not None and options.target is None:
        labels["y"] = np.full(len(starts), segment.label)
        summary.windows_by_label[segment.label] = len(starts)
    if labels and not summary.windows_by_label:
        summary.windows_by_label.update(labels["y"].tolist())
    window_times = np.stack([times[starts], end_times[ends], *label_times])
    return Windows(segment, starts, window_times, labels), summary


def cut_windows(parts: list[Windows], length: int, transforms: list[str | None]) -> Dataset:
    """Return the windows of all `parts` in time order, with a transform for each variable."""
    segments, counts = [part.segment for part in parts], [len(part.starts) for part in parts]
    size = sum(counts) * length * segments[0].bounds[0].nbytes
    if size > get_available_bytes():
        raise ValueError(
            f"{sum(counts):,} windows of {length} steps need {size / 1e9:.1f} GB, more than the "
            "available memory; set a larger `stride`"
        )
    start_times = np.concatenate([part.segment.times[part.starts] for part in parts])
    order = np.argsort(start_times, kind="stable")
    offsets = np.cumsum([0, *map(len, segments[:-1])])
    starts = (np.concatenate([part.starts for part in parts]) + np.repeat(offsets, counts))[order]

    x = np.empty((len(order), len(transforms), length, 2))
    for variable, transform in enumerate(transforms):
        for bound_index in (0, 1):
            steps = np.concatenate([each.bounds[:, variable, bound_index] for each in segments])
            x[:, variable, :, bound_index] = sliding_window_view(steps, length)[starts]
        if transform:
            _check_positive(x[:, variable], segments, variable)
        if transform == "log":
            np.log(x[:, variable], out=x[:, variable])
        elif transform == "relative":
            _convert_to_log_ratio(x[:, variable])

    times = downcast_times(np.hstack([part.times for part in parts])[:, order])
    arrays: dict[str, Any] = dict(zip(("start", "end", "label_time"), times, strict=False))
    if "label_time" in arrays:
        check_class_spellings((part.segment.source, part.labels["y"]) for part in parts)
    for name in parts[0].labels:
        arrays[name] = np.concatenate([part.labels[name] for part in parts])[order]
    series = np.repeat([segment.name for segment in segments], counts)[order]
    return Dataset(x, series=series, **arrays)


def pad_series(series: IntervalSeries, length: int) -> IntervalSeries:
    """Extend `series` to `length` with missing steps that repeat its last time."""
    padding = (0, length - len(series))
    bounds = np.pad(series.bounds, (padding, (0, 0), (0, 0)), constant_values=np.nan)
    return replace(series, times=np.pad(series.times, padding, "edge"), bounds=bounds)


def _find_window_starts(
    segment: IntervalSeries, length: int, options: PrepareOptions
) -> tuple[np.ndarray, Summary]:
    """Return the first step of each window that lacks at most `max_missing` of every variable."""
    step_count, stride = len(segment), options.stride or length
    start_count = max(step_count - length + 1, 0)
    first_start = max(start_count - 1, 0) if options.latest else 0
    starts = np.arange(first_start, start_count, min(stride, step_count))
    edges = [starts, starts + min(length, step_count)]
    missing_indices = [np.flatnonzero(np.isnan(lower)) for lower in segment.bounds[..., 0].T]
    missing_counts = [np.diff(np.searchsorted(each, edges), axis=0)[0] for each in missing_indices]
    kept_mask = np.max(missing_counts, axis=0) / length <= options.max_missing
    # The remaining steps count as a dropped window, unless the last window covers them.
    has_remainder = not len(starts) or starts[-1] + max(length, stride) < step_count

    summary = Summary()
    summary.windows.total = len(starts) + int(has_remainder)
    summary.windows.dropped["cut short by a gap or the series' end"] = int(has_remainder)
    summary.windows.dropped[f"over {options.max_missing:.0%} missing"] = int((~kept_mask).sum())
    return starts[kept_mask], summary


def _check_positive(windows: np.ndarray, segments: list[IntervalSeries], variable: int) -> None:
    """Raise ValueError if `windows`, which are of `variable` in `segments`, have no logarithm."""
    if not (value := np.fmin.reduce(windows, axis=None)) <= 0:
        return
    for segment in segments:
        for index in np.flatnonzero((segment.bounds[:, variable] == value).any(axis=1)):
            raise ValueError(
                f"{segment.source}: {value:g} at {downcast_times(segment.local_times)[index]} has "
                f"no logarithm; omit `transform` for that column, or set `missing={value:g}`"
            )


def _convert_to_log_ratio(windows: np.ndarray) -> None:
    """Replace each bound of `windows` (n, T, 2) by 100·log of its ratio to the first centre."""
    first_indices = (~np.isnan(windows[..., :1])).argmax(axis=1, keepdims=True)
    windows /= np.take_along_axis(windows, first_indices, axis=1).mean(axis=2, keepdims=True)
    np.log(windows, out=windows)
    windows *= 100
