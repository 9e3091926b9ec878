"""Which columns of a table hold the time."""

import re
from collections.abc import Collection, Sequence
from itertools import chain, compress

import numpy as np
import pandas as pd

from ivts_gpu.preparation.parsers.clocks import parse_clock
from ivts_gpu.preparation.parsers.dates import are_mostly_dates
from ivts_gpu.preparation.parsers.times import (
    DAY_OF_YEAR_NAME,
    HOUR_NAME,
    TimeParser,
    is_duration,
    is_period,
    sample_cells,
)
from ivts_gpu.preparation.readers.columns import Column
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.readers.text import match_pattern
from ivts_gpu.utils.names import normalize_name

NO_TIME = "none"  # as `time`, keeps the order of the rows
_CALENDAR_NAMES = (
    "year|yr|yy|yyyy",
    "month|mon|mo|mm",
    "day|dy|dd",
    HOUR_NAME,
    "minute|min",
    "second|sec",
)
_DATE_NAME = r".*(date|datum|timestamp|yyyymmdd|fecha|дата|время|日期|时间).*|dt|ts|epoch|step"
_DATE_NAME += r"|(open|unix|local|utc)?time(utc)?"
_NUMERIC_DATE = r"(19|20)\d\d(0\d|1[0-2])[0-3]\d(\d\d){0,3}|1\d{9}(\d{3}){0,3}(\.\d+)?"


def find_time_columns(parser: TimeParser, names: Sequence[str], used_names: list[str]) -> list[str]:
    """Return the columns `names` or, by default, the unused columns that hold the time, if any."""
    table = parser.table
    if list(names) == [NO_TIME]:
        return []
    if names:
        names = list(map(table.find_name, names))
        calendar_names = _find_calendar_columns(names)
        return calendar_names if len(calendar_names) == len(names) else names

    samples = {name: sample_cells(table, name) for name in table.indices if name not in used_names}
    if any(_has_name(name, "max") for name in table.indices):  # so that `min` is not the minute
        samples = {name: cells for name, cells in samples.items() if not _has_name(name, "min")}
    clocks = [name for name, cells in samples.items() if _are_mostly_clocks(cells)]
    candidates = [
        [name]
        for name, cells in samples.items()
        if name not in clocks and _may_hold_dates(table, name, cells)
    ]
    calendar_names = _find_calendar_columns(list(samples))
    candidates += [calendar_names] if len(calendar_names) > 1 else []
    if not candidates:
        ordered = [name for name, cells in samples.items() if _is_timeline(table, name, cells)]
        return calendar_names or ordered[:1]

    named = [name for name in samples if _has_name(name, f"{HOUR_NAME}|time")]
    named_clocks = [name for name in clocks if name in named]
    table.request_columns(
        chain(*candidates, clocks, named, _match_names(samples, _CALENDAR_NAMES[4:]))
    )
    selected = candidates[0] if len(candidates) == 1 else _select_candidate(parser, candidates)
    days = list(zip(*(samples[name] for name in selected), strict=False))
    has_clock = any(re.search(r"[1-9]0?:|:0?[1-9]", day[0]) for day in days)  # not midnight
    # Beside distinct days, a clock of another name may be that of an event, such as the sunrise.
    if (
        has_clock
        or len(selected) not in (1, 3)
        or (len(set(days)) == len(days) and not named_clocks)
    ):
        return selected
    options = [name for name in named_clocks or clocks or named if name not in selected]
    if options and _has_name(options[0], HOUR_NAME) and not clocks:
        return selected + _match_names(samples, _CALENDAR_NAMES[3:])
    return selected + options[:1]


def _is_timeline(table: Table, name: str, cells: list[str]) -> bool:
    """Return True for a sorted column of durations, years, Unix times or compact dates."""
    if is_duration(table, name):
        return name == "index" or table.get_column(name).values.is_monotonic_increasing
    has_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
    if not cells or not (has_years or all(re.fullmatch(_NUMERIC_DATE, cell) for cell in cells)):
        return False
    steps = np.diff(np.array(cells, float))
    if has_years:  # a repeated year is only a part of the time
        return len(steps) > 1 and set(steps) in ({1}, {-1})
    return name == "0" or bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def _may_hold_dates(table: Table, name: str, cells: list[str]) -> bool:
    if is_duration(table, name) or not re.search(r"\d", "".join(cells)):
        return False
    return is_period(table, name) or _has_name(name, _DATE_NAME) or are_mostly_dates(cells)


def _select_candidate(parser: TimeParser, candidates: list[list[str]]) -> list[str]:
    """Return the most precise of the candidates; raise ValueError if they disagree."""
    table = parser.table
    varies = [any(_is_varying(table.get_column(name)) for name in each) for each in candidates]
    parsed = []
    # A constant date is that of the export, unless there is no other.
    for is_varying in (True, False):
        group = compress(candidates, np.equal(varies, is_varying))
        parsed += [(each, parser.parse_times(each)[0]) for each in group]
        if dated := [(each, times) for each, times in parsed if times.dtype.kind == "M"]:
            break
    # A sparse column marks events.
    max_count = max(np.count_nonzero(~np.isnan(times)) for _, times in dated or parsed)
    parsed = [
        (each, times)
        for each, times in dated or parsed
        if 2 * np.count_nonzero(~np.isnan(times)) >= max_count
    ]
    selected, times = max(parsed, key=lambda pair: len(pd.unique(pair[1])))
    for other, other_times in parsed if dated else ():
        if other is not selected and not _are_equivalent(times, other_times):
            raise ValueError(
                f"{table.source}: {table.format_names(selected)} and {table.format_names(other)} "
                "hold different times; select the time of the readings with `time`"
            )
    return selected


def _are_equivalent(times: np.ndarray, other_times: np.ndarray) -> bool:
    """Return True if both give the same order, and differ by at most a day or about a step."""
    mask = ~np.isnat(times) & ~np.isnat(other_times)
    times, other_times = times[mask], other_times[mask]
    if (np.diff(other_times[np.lexsort((other_times, times))]) < np.timedelta64(0, "s")).any():
        return False
    steps = np.diff(np.unique(other_times))
    tolerance = max(np.timedelta64(1, "D"), 1.1 * np.median(steps) if len(steps) else steps.sum())
    return bool((abs(times - other_times) <= tolerance).all())


def _is_varying(column: Column) -> bool:
    cells = column.get_cells(np.arange(0, len(column), 1 + len(column) // 1000)).unique()
    return bool(match_pattern(cells, r"\d").sum() > 1)


def _are_mostly_clocks(cells: list[str]) -> bool:
    return 2 * sum(":" in cell and parse_clock(cell)[0] >= 0 for cell in cells) > len(cells)


def _has_name(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, normalize_name(name)))


def _find_calendar_columns(names: list[str]) -> list[str]:
    """Return the columns named year, month, day and so on, up to the first that is absent."""
    by_month = _match_names(names, _CALENDAR_NAMES)
    by_day = _match_names(names, [_CALENDAR_NAMES[0], DAY_OF_YEAR_NAME, *_CALENDAR_NAMES[3:]])
    return by_day if len(by_month) < 3 and len(by_day) > 1 else by_month


def _match_names(names: Collection[str], patterns: Sequence[str]) -> list[str]:
    for name in names if patterns else ():
        if _has_name(name, patterns[0]):
            return [name, *_match_names(names, patterns[1:])]
    return []
