"""Splitting one block of a text table into the fields of the selected columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ivts_gpu.preparation.readers.aligned import align_fields, collapse_spaces, has_trailing_text
from ivts_gpu.preparation.readers.header import starts_with_number
from ivts_gpu.preparation.readers.text import match_pattern, split_line
from ivts_gpu.preparation.readers.truncation import find_unfinished_last_row, make_truncation_test


class RowError(Exception):
    """Has the index of a row in its block, and the description of a problem, as arguments."""


@dataclass(frozen=True)
class Layout:
    separator: str
    header_line: str
    name_count: int
    width: int  # the usual number of fields; some exports end each row with a separator


@dataclass(frozen=True)
class _Rows:
    """The rows that have the usual number of fields, and the text of the others by row index."""

    columns: dict[int, pa.Array]
    indices: np.ndarray  # of the rows in `columns`
    ragged_lines: dict[int, str]


def split_block(
    block: bytes, layout: Layout, column_indices: Sequence[int]
) -> tuple[list[pa.Array], list[int]]:
    """Return the columns' cells and the truncated rows' indices. Those and comments are empty."""
    offset = find_unfinished_last_row(block, layout.separator, column_indices)
    if offset is not None:
        block = block[:offset] + block[offset - 1 : offset]  # the line end again, as an empty row
    is_aligned = layout.separator == " "
    block = block.expandtabs() if is_aligned else block
    text = collapse_spaces(block) if is_aligned else block
    checked_indices = range(layout.name_count - is_aligned, layout.width)
    rows = _parse_rows(text, layout, [*column_indices, *checked_indices])
    row_count = len(rows.indices) + len(rows.ragged_lines)
    if b'"' in text and row_count <= (text.count(b"\n", 0, -1) or text.count(b"\r", 0, -1)):
        _check_unclosed_quotes(text, layout)

    truncated_indices = [] if offset is None else [row_count - 1]
    if is_aligned:
        fitted_rows = _fit_aligned_rows(block, rows, layout)
    else:
        fitted_rows = _fit_separated_rows(rows, layout)
        truncated_indices += _find_truncated_rows(rows, layout)
    fitted_rows |= {index: [] for index in truncated_indices}
    if not fitted_rows:
        return [rows.columns[index] for index in column_indices], []

    order = np.empty(row_count, int)
    order[rows.indices] = np.arange(len(rows.indices))
    order[list(fitted_rows)] = len(rows.indices) + np.arange(len(fitted_rows))
    columns = []
    for index in column_indices:
        cells = [fields[index] if index < len(fields) else "" for fields in fitted_rows.values()]
        columns.append(pa.concat_arrays([rows.columns[index], pa.array(cells)]).take(order))
    return columns, truncated_indices


def _parse_rows(text: bytes, layout: Layout, column_indices: Sequence[int]) -> _Rows:
    ragged_lines: dict[int, str] = {}

    def collect_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_lines[row.number - 1] = row.text
        return "skip"

    names = list(dict.fromkeys(map(str, column_indices)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text or b"\n"),
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(layout.width))),
            use_threads=False,  # or Arrow does not number the invalid rows
            block_size=len(text) + 2,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=b'"' in text,
            ignore_empty_lines=False,
            invalid_row_handler=collect_invalid_row,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), include_columns=names, check_utf8=False
        ),
    )
    columns = {
        int(name): column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for name, column in zip(names, table.columns, strict=True)
    }
    indices = np.arange(len(table) + len(ragged_lines), dtype=np.int32)
    return _Rows(columns, np.delete(indices, list(ragged_lines)), ragged_lines)


def _split_ragged_line(line: str, separator: str) -> list[str]:
    is_comment = line.lstrip().startswith("#")
    return [] if is_comment else split_line(re.sub("[\r\n]", " ", line), separator)


def _fit_separated_rows(rows: _Rows, layout: Layout) -> dict[int, list[str]]:
    """Return the fields of the ragged rows; raise RowError for data beyond the header's end."""
    for column_index in range(layout.name_count, layout.width):
        for index in rows.indices[match_pattern(rows.columns[column_index], r"\S")]:
            raise _make_misaligned_error(index, layout)
    fitted_rows = {}
    for index, line in rows.ragged_lines.items():
        fields = fitted_rows[index] = _split_ragged_line(line, layout.separator)
        is_long = "".join(fields[layout.name_count :]).strip()
        if (is_long and any(map(starts_with_number, fields))) or _has_other_separator(
            fields, layout
        ):
            raise _make_misaligned_error(index, layout)
    return fitted_rows


def _has_other_separator(fields: list[str], layout: Layout) -> bool:
    """Return True if a single field is a whole row of data with another separator."""
    rows = [split_line(fields[0], separator) for separator in ",;\t|"] if len(fields) == 1 else []
    return any(
        len(row) == layout.name_count and sum(map(starts_with_number, row)) > 1 for row in rows
    )


def _fit_aligned_rows(block: bytes, rows: _Rows, layout: Layout) -> dict[int, list[str]]:
    """Return the fields, in the header's order, of the rows with empty cells or with notes."""
    # A row with both an empty cell and a note has the usual number of fields, but shifted.
    word_mask = match_pattern(rows.columns[layout.name_count - 1], r"^[\pL_]")
    word_indices = rows.indices[word_mask] if 2 * word_mask.sum() <= len(word_mask) else []
    lines = block.splitlines() if rows.ragged_lines or len(word_indices) else []
    trailing_text_indices = [
        i for i in word_indices if has_trailing_text(lines[i].decode(), layout.header_line)
    ]
    fitted_rows = {}
    for index in [*rows.ragged_lines, *trailing_text_indices]:
        line = lines[index].decode()
        fitted_rows[index] = fields = _split_ragged_line(line, " ")
        if any(map(starts_with_number, fields)):
            if (cells := align_fields(fields, line, layout.header_line, layout.name_count)) is None:
                raise _make_misaligned_error(index, layout)
            fitted_rows[index] = cells
    return fitted_rows


def _find_truncated_rows(rows: _Rows, layout: Layout) -> list[int]:
    """Return the indices of the exceptional short rows that end within a selected cell."""
    if len(rows.ragged_lines) > max(1, len(rows.indices) / 10):  # trailing empty cells are omitted
        return []
    get_test = cache(lambda index: make_truncation_test(rows.columns[index].unique().to_pylist()))
    truncated_indices = []
    for index, line in rows.ragged_lines.items():
        fields = _split_ragged_line(line, layout.separator)
        is_short = len(fields) < layout.name_count and any(map(starts_with_number, fields))
        if is_short and len(fields) - 1 in rows.columns and get_test(len(fields) - 1)(fields[-1]):
            truncated_indices.append(index)
    return truncated_indices


def _make_misaligned_error(index: int, layout: Layout) -> RowError:
    return RowError(
        index,
        f"its fields do not line up with the header's {layout.name_count} names. Quote the cells "
        f"that contain {layout.separator!r}, start the row with # to skip it, or save a table "
        "with another header as its own file",
    )


def _check_unclosed_quotes(text: bytes, layout: Layout) -> None:
    """Reject a cell that contains rows of data, which results from an unclosed quote."""
    rows = _parse_rows(text, layout, range(layout.width))
    candidates = dict(rows.ragged_lines)
    for column in rows.columns.values():
        mask = match_pattern(column, r"[\r\n]")
        candidates |= zip(rows.indices[mask], column.filter(mask).to_pylist(), strict=True)
    min_separator_count = 0 if text.count(b'"') % 2 else max(1, layout.name_count - 1)
    for index, cell in sorted(candidates.items()):
        inner_lines = [line for line in cell.splitlines()[1:] if re.search(r"\d", line)]
        if any(line.count(layout.separator) >= min_separator_count for line in inner_lines):
            raise RowError(index, 'a quote (") is not closed; remove it')
