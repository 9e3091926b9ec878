"""The stages of `prepare`: read, extract series, merge, segment, and cut windows."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from tqdm import tqdm

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.preparation.extraction import Extraction, extract_source
from ivts_gpu.preparation.merging import merge_series
from ivts_gpu.preparation.options import (
    DEFAULT_ENCODING,
    DEFAULT_MAX_MISSING,
    DEFAULT_MIN_COVERAGE,
    DEFAULT_WINDOW,
    Columns,
    Crossed,
    DateOrder,
    DecimalSeparator,
    PrepareOptions,
    TargetAggregate,
    TargetChange,
    Transforms,
    convert_to_strings,
    format_transforms,
    validate_horizon,
    validate_step_count,
)
from ivts_gpu.preparation.periods import Period
from ivts_gpu.preparation.readers.sources import Source, get_series_name
from ivts_gpu.preparation.segments import split_into_segments
from ivts_gpu.preparation.series import IntervalSeries
from ivts_gpu.preparation.summary import Summary
from ivts_gpu.preparation.windows import Windows, cut_windows, pad_series, select_windows
from ivts_gpu.utils.names import normalize_name

Sources = Source | Iterable[Source] | Mapping[str, Source]


def prepare(
    sources: Sources,
    *,
    names: Sequence[str] | None = None,
    values: Columns = (),
    lower: Columns = (),
    upper: Columns = (),
    time: Columns = (),
    label: str | int | None = None,
    series: str | int | None = None,
    period: str | None = None,
    timezone: str | None = None,
    min_coverage: float = DEFAULT_MIN_COVERAGE,
    window: int | None = None,
    stride: int | None = None,
    max_missing: float = DEFAULT_MAX_MISSING,
    max_gap: str | float | None = None,
    transform: Transforms = None,
    latest: bool = False,
    target: str | int | None = None,
    horizon: int | None = None,
    target_change: TargetChange = False,
    target_aggregate: TargetAggregate | None = None,
    target_event: str | float | Iterable[str | float] = (),
    bins: float | Iterable[float] = (),
    missing: str | float | Iterable[str | float] = (),
    keep: float | Iterable[float] = (),
    crossed: Crossed | None = None,
    pool: bool = False,
    date_order: DateOrder | None = None,
    decimal: DecimalSeparator | None = None,
    encoding: str = DEFAULT_ENCODING,
    sheet: str | None = None,
    progress: bool = False,
) -> tuple[Dataset, Summary]:
    """Make windows of intervals from files or DataFrames.

    A column is selected by its name or, in a table without a header, by its index from 0.

    Args:
        sources: A path or a DataFrame, several of them, or a mapping from names to them.
        names: The name of each source; by default, its key or its file name. Sources with the same
            name and label are one series.
        values: Columns of readings. An interval is their minimum and maximum in a period.
        lower: Columns of lower bounds. Their variables precede those of `values`.
        upper: Columns of upper bounds, in the order of `lower`.
        time: A date, a date and a time of day, or year, month, day and hour. Detected by default;
            "none" keeps the order of the rows.
        label: The column of classes; by default, the class is the source's name. If the label
            changes within a series, a window has the label of its last step.
        series: The column that distinguishes the series in a source.
        period: The length of a step, such as "15min", "1D" or "1M". By default, each distinct
            time is a step.
        timezone: The IANA time zone of the local days. UTC times are converted to it.
        min_coverage: A period with under this fraction of the usual readings is missing.
        window: The number of steps in a window: 30, or the longest case of a `.ts` file.
        stride: The number of steps between window starts; by default, `window`.
        max_missing: A window that lacks over this fraction of any variable is dropped.
        max_gap: Without `period`, a longer gap ends a window. By default, 3 times the 90th
            percentile of the gaps.
        transform: "log", or "relative" for 100·log of the ratio to the window's first centre.
            A mapping such as `{"Low": "relative", "Volume": "log"}` sets it for each variable.
        latest: Make only the window that ends at each series' last step, and read no `target`.
        target: The column that labels each window, `horizon` steps after its last step. A window
            whose target is unknown is dropped. A period has the column's last value.
        horizon: The number of steps from a window's last step to its target: 1 by default, and 0
            for that step itself.
        target_change: Subtract the target at the window's last step; "percent" also divides by it.
        target_aggregate: Take the "min" or "max" of the target over the steps of the horizon.
        target_event: Contents of target cells. The label says whether any occurs in the horizon.
        bins: Increasing edges that cut a numeric target into classes, each of which includes its
            upper edge. Without `bins` and `target_event`, the target's cells are the classes.
        missing: Further cell contents that mean no value.
        keep: Numbers that are readings although they look like fill values.
        crossed: What to do with a lower bound above its upper bound: "keep", "swap" or "drop".
        pool: Treat rows or sources that appear to be of different series as one series.
        date_order: The order of ambiguous dates such as 01/02/2024: "dmy", "mdy" or "ymd".
        decimal: The decimal separator of ambiguous numbers such as 1,234: "." or ",".
        encoding: The encoding of text files that have no byte-order mark.
        sheet: The sheet of a workbook.
        progress: Show a progress bar.

    Returns:
        The dataset, with `x` as float64 of shape (n, d, window, 2) in time order, and a summary
        of the rows, periods and windows that were kept and dropped.

    Raises:
        ValueError: If an option is invalid, a source is invalid or ambiguous, or no window
            remains. The message names the source, column and row, and the keyword to set.
        OSError: If a file cannot be read.

    Example:
        >>> times = pd.date_range("2024-01-01", periods=96, freq="h")
        >>> frame = pd.DataFrame({"temp": times.hour}, times)
        >>> data, summary = prepare({"Oslo": frame}, values="temp", period="1D", window=2)
        >>> data.x.shape, data.x[0, 0, 0].tolist(), summary.rows.kept
        ((2, 1, 2, 2), [0.0, 23.0], 96)
    """
    step = Period.parse(period, "period") if period else None
    options = PrepareOptions(
        values=convert_to_strings(values),
        lower=convert_to_strings(lower),
        upper=convert_to_strings(upper),
        time=convert_to_strings(time),
        label=None if label is None else str(label),
        series=None if series is None else str(series),
        period=str(step) if step else None,
        timezone=timezone,
        min_coverage=float(min_coverage),
        window=validate_step_count("window", window),
        stride=validate_step_count("stride", stride),
        max_missing=float(max_missing),
        max_gap=str(max_gap) if max_gap else None,
        transform=format_transforms(transform),
        latest=bool(latest),
        target=None if target is None else str(target),
        horizon=validate_horizon(horizon, target is not None),
        target_change=target_change,
        target_aggregate=target_aggregate,
        target_event=convert_to_strings(target_event),
        bins=list(map(float, convert_to_strings(bins))),
        missing=convert_to_strings(missing),
        keep=list(map(float, convert_to_strings(keep))),
        crossed=crossed,
        pool=bool(pool),
        date_order=date_order,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
    )
    extraction = _extract_sources(_name_sources(sources, names), options, progress)
    data = _make_windows(extraction, step, options)
    data.preparation = asdict(options) | {
        "step_seconds": _compute_step_seconds(data),
        "has_changing_label": any(each.step_labels is not None for each in extraction.series),
    }
    extraction.summary.notes += _make_notes(data, options)
    return data, extraction.summary


def _name_sources(sources: Sources, names: Sequence[str] | None) -> list[tuple[str | None, Source]]:
    if isinstance(sources, Mapping):
        return _name_sources(sources.values(), names or list(map(str, sources)))
    items = [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else list(sources)
    if not items:
        raise ValueError("`sources` is empty")
    if names is None:
        return [(get_series_name(source), source) for source in items]
    if len(names := convert_to_strings(names)) != len(items):
        raise ValueError(f"`names` has {len(names)} names for {len(items)} files")
    return list(zip(names, items, strict=True))


def _extract_sources(
    sources: list[tuple[str | None, Source]], options: PrepareOptions, progress: bool
) -> Extraction:
    bar = tqdm(sources, "reading", unit="file", disable=not progress, delay=1, leave=False)
    first, *others = [extract_source(each, name, options, len(sources) > 1) for name, each in bar]
    for other in others:
        if other.has_cases != first.has_cases:
            raise ValueError(".ts files and tables cannot be combined in one dataset")
        first.series += other.series
        first.summary.add_summary(other.summary)
    properties = {
        "dates; name the column with `time`": lambda each: each.has_dates,
        "labels": lambda each: each.label is not None or each.step_labels is not None,
        "that many channels": lambda each: each.bounds.shape[1],
    }
    for description, get_property in properties.items():
        if len(kinds := {get_property(each): each.source for each in first.series}) > 1:
            raise ValueError(
                f"{kinds[min(kinds)]}, unlike {kinds[max(kinds)]}, lacks {description}"
            )
    return first


def _make_windows(
    extraction: Extraction, period: Period | None, options: PrepareOptions
) -> Dataset:
    """Cut the extracted series into windows, and add the counts to `extraction.summary`."""
    all_series, summary = extraction.series, extraction.summary
    if not extraction.has_cases:
        all_series, counts = merge_series(all_series, options)
        summary.add_summary(counts)

    keeps_cases = extraction.has_cases and not options.window
    length = options.window or DEFAULT_WINDOW
    if keeps_cases:
        length, options = max(map(len, all_series)), replace(options, max_missing=1)

    parts: list[Windows] = []
    for series in all_series:
        if keeps_cases:
            segments = [pad_series(series, length)]
            summary.periods.total += len(series)
        else:
            segments, counts = split_into_segments(
                series, period, options.min_coverage, options.max_gap
            )
            summary.add_summary(counts)
        previous_count = summary.windows.kept
        segments = segments[-1:] if options.latest else segments
        for segment in segments:
            part, counts = select_windows(segment, length, options)
            parts.append(part)
            summary.add_summary(counts)
        if summary.windows.kept == previous_count:
            summary.skipped_series.append(_explain_skipped_series(series, segments, options))

    used_sources = {part.segment.source for part in parts if len(part.starts)}
    if not used_sources or (options.latest and {each.source for each in all_series} - used_sources):
        qualifier = " in some files" if used_sources else ""
        raise ValueError(
            f"no window of {length} steps remains{qualifier}. See `window`, `period`, "
            f"`max_missing` and `max_gap`.\n{summary}"
        )
    transforms = options.get_transforms(extraction.columns)
    data = cut_windows(parts, length, transforms)
    data.variables = np.array(list(map(_name_variable, extraction.columns, transforms)))
    return data


def _explain_skipped_series(
    series: IntervalSeries, segments: list[IntervalSeries], options: PrepareOptions
) -> str:
    location = series.source
    if series.name and series.name not in location:
        location += f", series {series.name!r}"
    step_count = max(map(len, segments), default=0)
    required_count = options.window or DEFAULT_WINDOW
    required_count += (options.horizon or 0) if options.target_columns else 0
    if step_count >= required_count:
        return f"{location} has no window: too many of its values or targets are missing"
    return (
        f"{location} is too short: its {'last' if options.latest else 'longest'} segment has "
        f"{step_count:,} steps, and a window needs {required_count:,}"
    )


def _make_notes(data: Dataset, options: PrepareOptions) -> Iterator[str]:
    if options.values and not options.period and not options.lower:
        yield "without `period`, each reading is an interval of width 0"
    if (data.preparation or {}).get("has_changing_label"):
        yield "if `label` describes later steps, use `target` and `horizon`, which splits purge"
    if not options.target_columns:
        return
    if (data.labels == data.labels[0]).all():
        yield f"every window has the label {str(data.labels[0])!r}; check `bins` and `target_event`"
    inputs = {normalize_name(name) for pair in options.bound_columns for name in pair}
    if options.horizon == 0 and normalize_name(options.target) in inputs:
        yield f"with `horizon=0`, each window contains its own target {options.target!r}"


def _name_variable(columns: tuple[str, str], transform: str | None) -> str:
    """Return a name that includes `transform`, because a model compares these names."""
    lower, upper = columns
    name = lower if normalize_name(lower) == normalize_name(upper) else f"{lower}..{upper}"
    return f"{transform}({name})" if transform else name


def _compute_step_seconds(data: Dataset) -> float | None:
    """Return the typical time between steps, if the windows have dates and several steps."""
    gap_count = data.x.shape[2] - 1
    if data.start is None or data.end is None or data.start.dtype.kind != "M" or not gap_count:
        return None
    return float(np.median((data.end - data.start) / np.timedelta64(1, "s"))) / gap_count
