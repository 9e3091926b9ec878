"""Detection of a column that identifies several series among rows that would be merged."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.series import IntervalSeries, find_run_starts, view_as_numbers
from ivts_gpu.utils.names import normalize_name

_IDENTIFIER_NAME = re.compile(
    "(entity|series|sensor|device|meter|machine|station|site|city|ticker|symbol|patient|subject)"
    "(id|name|code|number)?|id"
)
_END_COLUMN_COUNT = 50  # at each end of a wide table, where its key columns are
_MIN_GROUP_ROW_COUNT = 3  # on average, for evidence from the order and the values of the rows
_TYPICAL_FRACTION = 0.7  # of the rows; the others may be outages, weekends or extra reports
_HALF_DAY = 12 * 3600e6  # in microseconds; a longer cycle may name the part of the day
_GAP_TOLERANCE = 0.15  # relative to the median gap, which allows for the lengths of months


def is_identifier_name(name: str) -> bool:
    """Return True for column names such as `station` and `entity_id`."""
    return bool(_IDENTIFIER_NAME.fullmatch(normalize_name(name)))


def check_single_series(
    table: Table,
    series: IntervalSeries,
    indices: np.ndarray,
    names: Sequence[str],
    has_repeats: bool,
) -> None:
    """Raise ValueError if one of the columns `names` separates `series` into several.

    `series` has the rows `indices` of `table`, in the file's order.
    """
    identifier_names = list(filter(is_identifier_name, names))
    end_names = [*names[:_END_COLUMN_COUNT], *names[-_END_COLUMN_COUNT:]]
    names = list(dict.fromkeys([*identifier_names, *end_names]))
    times = view_as_numbers(series.times)
    is_sorted = (times[1:] >= times[:-1]).all() or (times[1:] <= times[:-1]).all()
    order = slice(None) if is_sorted else np.argsort(times, kind="stable")
    # If the rows are in one strict time order, the head of the table shows any interleaving.
    table.request_columns(read_names := names if has_repeats or not is_sorted else identifier_names)
    repeat_test = _KeyColumnDetector(times[order]) if has_repeats else None
    for name in read_names:
        codes = table.get_column(name).encode_cells()[1][indices]
        if (group_count := len(pd.unique(codes))) == 1:
            continue
        # A few blocks of rows for each value are series if the blocks overlap in time.
        has_blocks = _count_runs(codes) < min(4 * group_count, _count_runs(codes[order]) / 2)
        if (
            has_blocks
            or (name in identifier_names and group_count <= len(codes) / 2)
            or (repeat_test and repeat_test.add_column(codes[order], group_count))
        ):
            raise _make_error(table, name, indices, codes)
    if has_repeats and not is_sorted:
        _check_overlapping_sections(table, series, indices, np.argsort(times, kind="stable"))

    head_indices = indices[: np.searchsorted(indices, len(table.head[0]))]
    head_order = np.argsort(times[: len(head_indices)], kind="stable")
    head, head_indices = series[head_order], head_indices[head_order]
    for name in names:
        cells = np.fromiter(table.iterate_head(name), object)[head_indices]
        has_groups = 1 < len(set(cells)) <= len(cells) / _MIN_GROUP_ROW_COUNT
        if has_groups and _is_interleaved(cells, head):
            raise _make_error(table, name, head_indices, cells)


def _count_runs(codes: np.ndarray) -> int:
    return 1 + int(np.count_nonzero(codes[1:] != codes[:-1]))


class _KeyColumnDetector:
    """Finds a column, or a combination of columns, that distinguishes the rows of equal times."""

    def __init__(self, sorted_times: np.ndarray) -> None:
        row_counts = np.diff(find_run_starts(sorted_times), append=len(sorted_times))
        self._time_count, self._max_group_count = len(row_counts), 2 * row_counts.max()
        self._time_codes = np.arange(len(row_counts), dtype=np.uint32).repeat(row_counts)
        self._key_codes = np.zeros(len(sorted_times), np.uint8)

    def add_column(self, codes: np.ndarray, group_count: int) -> bool:
        """Return True if `codes`, alone or with the earlier key columns, resolve most repeats."""
        if group_count > self._max_group_count:
            return False
        pair_count = self._count_pairs(codes)
        if pair_count >= 0.9 * group_count * self._time_count:  # a key has each value at each time
            self._key_codes = _combine_codes(self._key_codes, codes)
            if len(pd.unique(self._key_codes)) <= self._max_group_count:
                pair_count = self._count_pairs(self._key_codes)
        return len(codes) - pair_count < (len(codes) - self._time_count) / 10

    def _count_pairs(self, codes: np.ndarray) -> int:
        pairs = _combine_codes(self._time_codes, codes)
        pairs.sort()
        return _count_runs(pairs)


def _combine_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a code for each pair of codes, in the narrowest unsigned dtype."""
    if first.dtype == np.uint64:  # keeps a further product within 64 bits
        first = pd.factorize(first)[0]
    radix = int(second.max()) + 1
    codes = first.astype(np.min_scalar_type((int(first.max()) + 1) * radix))
    codes *= radix
    return np.add(codes, second, out=codes, casting="unsafe")


def _check_overlapping_sections(
    table: Table, series: IntervalSeries, indices: np.ndarray, order: np.ndarray
) -> None:
    """Raise ValueError if sorted sections of the table have other values at the same times."""
    times = view_as_numbers(series.times)
    restart_mask = min(times[1:] < times[:-1], times[1:] > times[:-1], key=np.count_nonzero)
    if np.count_nonzero(restart_mask) > len(times) / 4:
        return  # the rows are in no order
    sections = np.r_[0, np.cumsum(restart_mask)][order]
    is_shared = (np.diff(times[order]) == 0) & (np.diff(sections) != 0)
    left, right = order[:-1][is_shared], order[1:][is_shared]
    bounds = series.bounds
    differs = (abs(bounds[left] - bounds[right]) > 1e-4 * abs(bounds[left])).any(axis=(1, 2))
    if np.count_nonzero(differs) > max(1, len(left) / 10):  # an export ends provisionally
        first, second = (table.get_row_number(indices[each[differs][0]]) for each in (left, right))
        raise ValueError(
            f"{table.source}, row {second}: the time of row {first} recurs with other values. Save "
            "each series as its own file, set `timezone` if the clock was set back, or merge the "
            "rows with `pool=True`"
        )


def _is_interleaved(cells: np.ndarray, series: IntervalSeries) -> bool:
    """Return True if the groups of equal `cells` are concurrent, with their own times or values."""
    codes = pd.factorize(cells)[0]
    change_mask = codes[1:] != codes[:-1]
    if change_mask.mean() < 0.25 or np.mean(cells != "") < _TYPICAL_FRACTION:
        return False  # a state that persists, or an occasional remark
    times = view_as_numbers(series.times).astype(float)
    gaps = np.diff(np.unique(times))
    is_regular = _is_regular(gaps, np.median(gaps) if len(gaps) else 0)
    # A number may be a counter, or a measurement that correlates with the values.
    is_text = bool(re.search(r"[^\W\d]", cells[0]))
    if (is_regular and not is_text) or _is_calendar_field(cells, codes, series):
        return False

    values = series.bounds[:, 0, 0]
    steps = pd.DataFrame({"gap": times, "value": values}).groupby(codes).diff().abs()
    gaps = steps["gap"].to_numpy()
    medians = steps["gap"].groupby(codes).transform("median").to_numpy()
    # A series keeps its schedule across the rows of the others.
    has_regular_group_gaps = _is_regular(gaps, medians) and _is_regular(
        gaps[1:][change_mask], medians[1:][change_mask]
    )
    # Within a common schedule, a daily cycle may instead name the parts of the day.
    is_frequent = series.has_dates and np.nanmedian(gaps) < _HALF_DAY
    if has_regular_group_gaps and (is_frequent or not is_regular):
        return True
    # A category that is derived from the values separates them too, but by a smaller ratio.
    min_step = (4 if is_regular else 2) * steps["value"].groupby(codes).mean().max()
    step_between_groups = pd.Series(abs(np.diff(values))[change_mask]).mean()
    return is_text and bool(step_between_groups > max(min_step, pd.Series(values).std() / 4))


def _is_regular(gaps: np.ndarray, expected_gaps: np.ndarray | float) -> bool:
    match_count = np.count_nonzero(abs(gaps - expected_gaps) < _GAP_TOLERANCE * expected_gaps)
    return bool(match_count >= _TYPICAL_FRACTION * np.count_nonzero(~np.isnan(gaps)))


def _is_calendar_field(cells: np.ndarray, codes: np.ndarray, series: IntervalSeries) -> bool:
    """Return True if the column follows from the date, or contains the hour or the minute."""
    if not series.has_dates:
        return False
    index = pd.DatetimeIndex(series.local_times)
    for field in (index.day_of_week, index.day, index.month):
        if len(set(zip(field, codes, strict=True))) == field.nunique() <= len(codes) / 2:
            return True
    numbers = [int(match[0]) if (match := re.match(r"\d{1,2}", cell)) else -1 for cell in cells]
    return any((numbers == field).all() for field in (index.hour, index.minute))


def _make_error(table: Table, name: str, indices: np.ndarray, codes: np.ndarray) -> ValueError:
    """Return an error about the first of the rows `indices` whose code differs from the first."""
    return table.make_error(
        name,
        np.arange(table.row_count) == indices[np.argmax(codes != codes[0])],
        f"appears to be another series than {table.get_cell(name, indices[0])!r}. Add this column "
        "to `label`, `series` or `time`, or merge the rows with `pool=True`",
    )
