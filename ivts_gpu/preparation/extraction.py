"""From one source to its series."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ivts_gpu.preparation.bounds import fix_inverted_bounds
from ivts_gpu.preparation.grouping import group_rows
from ivts_gpu.preparation.interleaving import is_identifier_name
from ivts_gpu.preparation.options import PrepareOptions
from ivts_gpu.preparation.parsers.numbers import parse_numbers
from ivts_gpu.preparation.parsers.sentinels import mask_sentinel_values
from ivts_gpu.preparation.parsers.time_columns import NO_TIME, find_time_columns
from ivts_gpu.preparation.parsers.times import TimeParser
from ivts_gpu.preparation.readers.content import Content
from ivts_gpu.preparation.readers.header import MissingColumnError
from ivts_gpu.preparation.readers.sources import (
    Source,
    is_text,
    name_source_in_errors,
    open_source,
    read_table,
)
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.readers.ts import Cases, is_ts_file, read_ts
from ivts_gpu.preparation.rows import select_timed_rows, select_untimed_rows
from ivts_gpu.preparation.series import IntervalSeries, expand_sides
from ivts_gpu.preparation.summary import DropCounts, Summary
from ivts_gpu.preparation.targets import parse_text_target


@dataclass
class Extraction:
    """Series in time order, with one step for each distinct time."""

    series: list[IntervalSeries]
    summary: Summary
    columns: list[tuple[str, str]]  # of each variable's lower and upper bound
    has_cases: bool = False  # each series is a complete case of a `.ts` file


def extract_source(
    source: Source, name: str | None, options: PrepareOptions, allow_missing_columns: bool
) -> Extraction:
    """Read `source`. With `allow_missing_columns`, it needs only one of the data columns."""
    location = "the DataFrame" if isinstance(source, pd.DataFrame) else str(source)
    with name_source_in_errors(location):
        content = open_source(source, options.encoding)
        if isinstance(content, Content) and is_text(content) and is_ts_file(content):
            if options.period or options.time or options.key_columns or options.target_columns:
                raise ValueError(
                    f"{location}: a .ts file takes no `period`, `time`, `label`, `series` or "
                    "`target`"
                )
            cases = read_ts(content.read_text(), location, options.bound_columns, options.missing)
            return _extract_cases(cases, options)
        table, names, column_error = _open_table(content, location, options, allow_missing_columns)
        used_names = list(map(table.find_name, [*names, *options.key_columns]))
        table.request_columns([*used_names, *filter(is_identifier_name, table.indices)])
        parser = TimeParser(table, options.date_order, options.decimal, options.timezone)
        time_names = find_time_columns(parser, options.time, used_names)
        table.request_columns(time_names or list(table.indices)[:1])  # which labels any totals
        rows, row_mask, summary = _parse_table(parser, time_names, names, options)
        rows = replace(rows, name=name or "", label=name, missing_column_error=column_error)
        table.release_columns(
            {*used_names, *time_names} - set(map(table.find_name, options.key_columns))
        )
        series, counts = group_rows(table, rows, row_mask, [*used_names, *time_names], options)
        summary.add_summary(counts)
        return Extraction(series, summary, options.bound_columns)


def _open_table(
    content: Content | pd.DataFrame, location: str, options: PrepareOptions, allow_missing: bool
) -> tuple[Table, list[str], ValueError | None]:
    """Return the table, the data columns that it has, and the error about any that it lacks."""
    if not options.bound_columns:
        raise ValueError("name the columns to read: `values`, or `lower` and `upper`")
    columns = options.data_columns
    time_names = [] if options.time == [NO_TIME] else options.time
    read = partial(read_table, content, location, keys=options.key_columns, sheet=options.sheet)
    try:
        return read([*columns, *time_names]), columns, None
    except MissingColumnError as error:
        if not allow_missing or not set() < error.columns < set(columns):
            raise
        columns = [column for column in columns if column not in error.columns]
        return read([*columns, *time_names]), columns, error.with_traceback(None)


def _parse_table(
    parser: TimeParser, time_names: list[str], names: list[str], options: PrepareOptions
) -> tuple[IntervalSeries, np.ndarray, Summary]:
    """Return a step for every row of the table, and the mask of the rows that are data."""
    table = parser.table
    if not len(table.get_column(names[0])):  # reads all requested columns, and sets the row count
        raise ValueError(f"{table.source} has no rows")
    times, utc_offsets = parser.parse_times(time_names) if time_names else (None, None)
    # The text of the time columns matters only in rows without a valid time.
    table.release_columns(() if times is None or np.isnan(times).any() else time_names)
    numeric_names = [name for name in names if name in options.numeric_columns]
    bounds, numbers, invalid_masks = _parse_bounds(table, numeric_names, options)
    times, row_mask, summary = _select_rows(
        table, time_names, times, numbers, invalid_masks, options
    )
    if options.timezone and time_names and utc_offsets is None:
        summary.notes.insert(0, f"times without a UTC offset are local to {options.timezone}")

    for name, values in numbers.items():
        values[~row_mask] = np.nan
        _check_numbers(table, name, values, invalid_masks[name] & row_mask)
        location = f"{table.source}, column {table.find_name(name)!r}"
        make_error = partial(table.make_error, name)
        summary.notes += mask_sentinel_values(values, options.keep, location, make_error)
    for lower, upper in options.bound_columns:
        if lower != upper and lower in numbers and upper in numbers:
            make_error = partial(table.make_error, lower)
            fix_inverted_bounds(
                numbers[lower], numbers[upper], options.crossed, table.find_name(upper), make_error
            )
    for name, values in _iterate_sides(bounds, options):
        if name not in numbers or not np.may_share_memory(values, numbers[name]):
            values[:] = numbers.get(name, np.nan)

    target_values = None
    for name in options.target_columns:
        target_values = bounds[0, -1]
        if name in names and not options.bins:
            bounds[:, -1], target_values, notes = parse_text_target(table, row_mask, options)
            summary.notes += notes
    rows = IntervalSeries(table.source, "", None, times, expand_sides(bounds.T), utc_offsets)
    return replace(rows, target_values=target_values), row_mask, summary


def _parse_bounds(
    table: Table, names: list[str], options: PrepareOptions
) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Allocate the bounds, and parse each column into its first position there.

    Returns:
        The bounds, of shape (2, d, row count), or (1, d, row count) if all are readings; each
        column's view of them; and each column's mask of invalid cells.
    """
    side_count = 2 if options.lower else 1
    variable_count = len(options.bound_columns) + len(options.target_columns)
    bounds = np.empty((side_count, variable_count, table.row_count))
    numbers, invalid_masks = {}, {}
    for name, out in _iterate_sides(bounds, options):
        if name in names and name not in numbers:
            numbers[name], invalid_masks[name] = parse_numbers(
                table, table.get_column(name), options.decimal, options.missing, out
            )
    return bounds, numbers, invalid_masks


def _iterate_sides(bounds: np.ndarray, options: PrepareOptions) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the column name and the view of each side of each variable. The target is last."""
    pairs = [*options.bound_columns, *((name, name) for name in options.target_columns)]
    for side, variable in np.ndindex(bounds.shape[:2]):
        yield pairs[variable][side], bounds[side, variable]


def _select_rows(
    table: Table,
    time_names: list[str],
    times: np.ndarray | None,
    numbers: dict[str, np.ndarray],
    invalid_masks: dict[str, np.ndarray],
    options: PrepareOptions,
) -> tuple[np.ndarray, np.ndarray, Summary]:
    """Return `times`, or else the rows' positions, and the mask of the rows that are data."""
    number_mask, text_mask = np.zeros((2, table.row_count), bool)
    for name, values in numbers.items():
        number_mask |= ~np.isnan(values)
        text_mask |= invalid_masks[name]
    skipped = Counter({"above the header": table.header.skipped_count})
    summary = Summary(DropCounts(table.row_count + skipped.total(), skipped))
    names = list(map(table.find_name, [*numbers, *options.key_columns]))
    if times is not None:
        row_mask, dropped = select_timed_rows(
            table, time_names, names, ~np.isnan(times), number_mask, options.missing
        )
        if not options.time:
            summary.notes.append(f"time is read from {table.format_names(time_names)}")
    else:
        values = next(iter(numbers.values()), np.broadcast_to(np.nan, table.row_count))
        row_mask, dropped = select_untimed_rows(table, names, values, number_mask, text_mask)
        times = np.cumsum(row_mask, dtype=float)
        times -= 1
        if not options.time:
            note = f"{table.source}: no time column was found, so rows keep their order"
            summary.notes.append(note)
    summary.rows.dropped.update(dropped)
    if options.period and times.dtype.kind != "M" and row_mask.any():
        raise ValueError(
            f"{table.source}: `period` needs dates, and none were found in "
            f"{time_names or list(table.indices)[:50]}; name them with `time`"
        )
    return times, row_mask, summary


def _check_numbers(table: Table, name: str, values: np.ndarray, invalid_mask: np.ndarray) -> None:
    if invalid_mask.any():
        raise table.make_error(
            name,
            invalid_mask,
            "is not a number in the column's format and unit; correct it, or skip such cells "
            f"with `missing={table.get_cell(name, int(invalid_mask.argmax()))!r}`",
        )
    if np.isnan(np.fmax.reduce(values, initial=np.nan)):
        raise ValueError(f"{table.source}, column {table.find_name(name)!r}: there are no numbers")


def _extract_cases(cases: Cases, options: PrepareOptions) -> Extraction:
    """Make a series of each case. Time counts all steps so far, so a split keeps cases intact."""
    summary = Summary(DropCounts(len(cases.labels)))
    for variable, names in enumerate(cases.channels):
        sides = cases.bounds[:, variable].T
        for name, values in zip(names, sides, strict=True):
            location = f"{cases.source}, channel {name!r}"
            make_error = partial(cases.make_error, name, values)
            summary.notes += mask_sentinel_values(values, options.keep, location, make_error)
        make_error = partial(cases.make_error, names[0], sides[0])
        fix_inverted_bounds(sides[0], sides[1], options.crossed, names[1], make_error)
    times = np.arange(len(cases.bounds), dtype=float)
    steps = IntervalSeries(cases.source, "", None, times, cases.bounds)
    file_name, edges = Path(cases.source).name, cases.edges
    series = [
        replace(steps[edges[index] : edges[index + 1]], name=f"{file_name}:{row}", label=label)
        for index, (row, label) in enumerate(zip(cases.row_numbers, cases.labels, strict=True))
    ]
    return Extraction(series, summary, cases.channels, has_cases=True)
