"""Which rows of a table are data, rather than units, repeated headers, totals or notes."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ivts_gpu.preparation.parsers.numbers import BLANKS, find_blank_cells
from ivts_gpu.preparation.parsers.time_columns import NO_TIME
from ivts_gpu.preparation.readers.header import normalize_header_cell
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.readers.text import match_pattern

_NOT_DATA = "empty or only text"
_SUBTOTAL_LABEL = r"(?i)^\W*(grand |sub-?)?totals?\b"
_FOOTER_LABEL = rf"{_SUBTOTAL_LABEL}|^\W*(sum|average|avg|mean|median|min(imum)?|max(imum)?)\b"
_MAX_FOOTER_ROW_COUNT = 6


def select_timed_rows(
    table: Table,
    time_names: list[str],
    other_names: list[str],
    time_mask: np.ndarray,
    number_mask: np.ndarray,
    missing: Sequence[str],
) -> tuple[np.ndarray, dict[str, int]]:
    """Return the mask of the data rows, which have a time, and the counts of the other rows."""
    names = [*time_names, *other_names]
    _check_text_rows(table, names, ~time_mask & ~number_mask, time_mask)
    _find_repeated_headers(table, names, ~time_mask, time_mask)
    invalid_mask = ~time_mask & number_mask
    if len(indices := np.flatnonzero(invalid_mask)):
        cells = table.get_column(time_names[0]).get_cells(indices)
        last_index = len(time_mask) - 1 - time_mask[::-1].argmax()
        footer_mask = (indices > last_index) & ~match_pattern(cells, r"\d")
        skippable_mask = footer_mask | match_pattern(cells, f"^#[^#]|{_FOOTER_LABEL}")
        # A few rows may lack a time. If many do, it is written once for several rows.
        blank_mask = find_blank_cells(cells, missing) & ~skippable_mask
        skippable_mask |= blank_mask & (blank_mask.sum() <= max(1, len(time_mask) / 10))
        invalid_mask[indices[skippable_mask]] = False
        if invalid_mask.any():
            problem = "is not a valid time; correct it, or set `time` or `date_order`"
            if not time_mask.any():
                problem += f". With `time={NO_TIME!r}`, the rows keep their order"
            raise table.make_error(time_names, invalid_mask, problem)
    return time_mask, _count_dropped_rows(table, time_mask, "with no time", len(indices))


def select_untimed_rows(
    table: Table,
    names: list[str],
    values: np.ndarray,
    number_mask: np.ndarray,
    text_mask: np.ndarray,
) -> tuple[np.ndarray, dict[str, int]]:
    """Return the mask of the non-empty rows from the first number to the last, without totals."""
    total_mask = _find_totals(table, names, values, number_mask)
    number_mask = number_mask & ~total_mask
    row_mask = np.maximum.accumulate(number_mask) & np.maximum.accumulate(number_mask[::-1])[::-1]
    row_mask[table.truncated_indices] = False
    # Unlike an empty line or spreadsheet row, a null in a typed column is a missing value.
    is_typed = any(table.dtypes.get(name, "object") != "object" for name in names)
    empty_indices = np.flatnonzero(row_mask & ~number_mask & ~text_mask & (not is_typed))
    # The columns that are in memory usually show that a row is not empty.
    for group in ([*names, next(iter(table.indices))], table.indices):
        table.request_columns(group if len(empty_indices) else ())
        for name in group:
            if len(empty_indices):
                cells = table.get_column(name).get_cells(empty_indices)
                empty_indices = empty_indices[~match_pattern(cells, ".")]
    row_mask[empty_indices] = False
    header_mask = _find_repeated_headers(table, names, text_mask & ~number_mask, number_mask)
    row_mask &= ~header_mask & ~total_mask
    return row_mask, _count_dropped_rows(table, row_mask, "totals", int(total_mask.sum()))


def _count_dropped_rows(
    table: Table, row_mask: np.ndarray, reason: str, row_count: int
) -> dict[str, int]:
    counts = {"truncated": len(table.truncated_indices), reason: row_count}
    return {_NOT_DATA: int(np.count_nonzero(~row_mask)) - sum(counts.values())} | counts


def _find_totals(
    table: Table, names: list[str], values: np.ndarray, number_mask: np.ndarray
) -> np.ndarray:
    """Return the mask of the rows that the first column labels as totals."""
    indices, labels = np.flatnonzero(number_mask), table.get_column(next(iter(table.indices)))
    total_mask = np.zeros_like(number_mask)
    if not len(indices):
        return total_mask
    tail = labels.get_cells(indices[-_MAX_FOOTER_ROW_COUNT - 1 :])
    # If the word continues above the footer, or is in the first row, it is a category.
    footer_count = match_pattern(tail, _FOOTER_LABEL)[::-1].argmin()
    total_mask[indices[len(indices) - footer_count :]] = True
    if labels.name in names:
        return total_mask
    subtotal_mask = number_mask & labels.expand_to_rows(match_pattern(labels.text, _SUBTOTAL_LABEL))
    total_mask |= subtotal_mask & ~subtotal_mask[indices[0]]
    # In any language, a total is a final row without a numeric key that is the sum of the rest.
    last = indices[-1]
    terms, term_mask = values[:last], values[:last] > 0
    is_sum = term_mask.sum() > 2 and np.isclose(terms.sum(where=term_mask), values[last])
    has_key = any(map(str.isdigit, tail[-1].as_py()))
    total_mask[last] |= is_sum and not (terms < 0).any() and not has_key
    return total_mask


def _find_repeated_headers(
    table: Table, names: list[str], candidate_mask: np.ndarray, data_mask: np.ndarray
) -> np.ndarray:
    """Return the mask of the headers between data rows; raise an error if one moves `names`."""
    header_mask = np.zeros_like(candidate_mask)
    if not len(indices := _find_inner_rows(candidate_mask, data_mask)):
        return header_mask
    header_cells = set(map(normalize_header_cell, table.indices)) - {""}
    expected_cells = tuple(map(normalize_header_cell, names))
    for index, cells in zip(indices, _get_normalized_rows(table, names, indices), strict=True):
        header_mask[index] = cells == expected_cells
        if not header_mask[index] and header_cells.intersection(cells):
            raise _make_second_header_error(table, index)
    return header_mask


def _check_text_rows(
    table: Table, names: list[str], text_mask: np.ndarray, data_mask: np.ndarray
) -> None:
    """Reject text in all of `names` between data rows, unless it repeats the header or units."""
    if not len(indices := _find_inner_rows(text_mask, data_mask)):
        return
    known_rows = set(_get_normalized_rows(table, names, np.arange(data_mask.argmax())))
    known_rows.add(tuple(map(normalize_header_cell, names)))
    comment_mask = match_pattern(table.get_column(names[0]).get_cells(indices), "^#")
    indices = indices[~comment_mask]
    for index, cells in zip(indices, _get_normalized_rows(table, names, indices), strict=True):
        has_words = all(cell not in BLANKS and re.search(r"[^\W\d]", cell) for cell in cells)
        if has_words and cells not in known_rows:
            raise _make_second_header_error(table, index)


def _find_inner_rows(mask: np.ndarray, data_mask: np.ndarray) -> np.ndarray:
    """Return the indices of the rows in `mask` that have data rows above and below them."""
    if not data_mask.any():
        return np.zeros(0, int)
    start, stop = data_mask.argmax(), len(data_mask) - data_mask[::-1].argmax()
    return start + np.flatnonzero(mask[start:stop])


def _get_normalized_rows(
    table: Table, names: list[str], indices: np.ndarray
) -> Iterator[tuple[str, ...]]:
    normalize = cache(normalize_header_cell)
    columns = [table.get_column(name).get_cells(indices).to_pylist() for name in names]
    return zip(*(map(normalize, cells) for cells in columns), strict=True)


def _make_second_header_error(table: Table, index: int) -> ValueError:
    return ValueError(
        f"{table.source}, row {table.get_row_number(index)}: a second header has other columns or "
        "units than the first; save each table as its own file, or start the row with # to skip it"
    )
