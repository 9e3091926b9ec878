"""Finding the header among the first rows of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ivts_gpu.preparation.readers.text import ENCODING_HINT, REPLACEMENT_CHARACTER
from ivts_gpu.utils.names import normalize_name

Row = Sequence[str]

_NUMERIC_START = re.compile(r"\s*[-+−($€£]*[.,]?\d")
_NUMBER = re.compile(r"\W*\d[\d., ]*\D*")


@dataclass(frozen=True)
class Header:
    names: Row
    body_index: int  # of the first row below the header
    level: Row = ()  # another header row: a key column's name, then its value for each column
    skipped_count: int = 0  # rows of numbers above the header


class MissingColumnError(ValueError):
    """A table lacks `columns`."""

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = set(columns)


def find_header(rows: Sequence[Row], columns: Sequence[str], keys: Sequence[str]) -> Header | None:
    """Find the row that has all `columns` and `keys`. A key may instead name a second header row.

    If all names are integers that no header has, they are column indices.
    """
    if is_positional([*columns, *keys]):
        return _find_positional_header(rows, [*columns, *keys])
    if (index := _find_named_row(rows, [*columns, *keys])) is not None:
        skipped_count = sum(_count_numeric_cells(row) > 1 for row in rows[:index])
        return Header(rows[index], index + 1, skipped_count=skipped_count)
    for key in keys:
        index = _find_named_row(rows, [*columns, *(other for other in keys if other != key)])
        if index is None:
            continue
        for level_index in range(max(0, index - 2), min(index + 3, len(rows))):
            if (level := rows[level_index]) and normalize_name(level[0]) == normalize_name(key):
                return Header(rows[index], max(index, level_index) + 1, level)
    return None


def is_positional(names: Sequence[str]) -> bool:
    return all(name.isdecimal() for name in names)


def starts_with_number(cell: str) -> bool:
    return bool(_NUMERIC_START.match(cell))


def normalize_header_cell(cell: object) -> str:
    """Normalize a name, and remove the number of a repeated name such as `Low#2`."""
    return re.sub(r"#\d+$", "", normalize_name(cell))


def make_missing_column_error(source: str, rows: Sequence[Row], names: Sequence[str]) -> ValueError:
    """Return an error that lists the cells of the row that most resembles a header."""
    keys = set(map(normalize_header_cell, names))

    def score_header_row(row: Row) -> tuple[int, int]:
        word_count = sum(cell.strip()[:1].isalpha() for cell in row)
        return len(keys & set(map(normalize_header_cell, row))), word_count

    header = [cell.strip() for cell in max(rows, key=score_header_row, default=[]) if cell]
    if not any(header):
        return ValueError(f"{source} is empty")
    present = set(map(normalize_header_cell, header))
    absent = [name for name in names if normalize_header_cell(name) not in present]
    advice = "Name its columns with `values`, `lower`, `upper`, `time` and `label`"
    if {REPLACEMENT_CHARACTER, "\0"} & set("".join(header)):
        advice += f", or {ENCODING_HINT}"
    elif _count_numeric_cells(header) > len(header) / 2:
        advice += "; if it has no header, by their indices from 0"
    return MissingColumnError(
        f"{source} has no column {' or '.join(map(repr, absent or names))}; its header seems to be "
        f"{[cell[:60] for cell in header[:50]]}. {advice}",
        absent,
    )


def _find_named_row(rows: Sequence[Row], names: Sequence[str]) -> int | None:
    """Return the widest row with all `names` above the data, since a title may have them too."""
    keys = set(map(normalize_header_cell, names))
    candidates: list[int] = []
    name_indices: list[int] = []
    for index, row in enumerate(rows):
        text = normalize_name("".join(row))  # rejects most rows with one normalization
        cells = list(map(normalize_header_cell, row)) if all(key in text for key in keys) else []
        if keys <= set(cells):
            candidates.append(index)
            name_indices = [cells.index(key) for key in keys]
        elif candidates and len(row) >= len(rows[candidates[-1]]) and _is_data(row, name_indices):
            break
    return max(candidates, key=lambda index: sum(map(bool, rows[index])), default=None)


def _find_positional_header(rows: Sequence[Row], names: Sequence[str]) -> Header | None:
    def is_data(row: Row) -> bool:
        has_number = any(map(starts_with_number, row[max(map(int, names)) :][:1]))
        return has_number or _count_numeric_cells(row) > sum(map(bool, row)) / 4

    data_indices = (index for index, row in enumerate(rows) if is_data(row))
    if (index := next(data_indices, None)) is None:
        return None
    row = [cell.strip() for cell in rows[index]]
    is_in_range = max(map(int, names)) < len(row)
    if set(names) <= set(row):  # integer names, or a coincidence in the first row of data
        integers = [int(cell) for cell in row if cell.isdecimal()]
        has_only_integers = len(integers) == _count_numeric_cells(row)
        has_names = len(integers) < len(row) or integers == list(range(len(row)))
        if not is_in_range or (has_only_integers and has_names):
            return Header(row, index + 1)
    if not is_in_range:
        return None
    if index and len(rows[index - 1]) == len(row) and not set(names) & set(rows[index - 1]):
        return Header(rows[index - 1], index)
    return Header([str(column_index) for column_index in range(len(row))], index)


def _is_data(row: Row, name_indices: list[int]) -> bool:
    has_number = any(index < len(row) and _NUMBER.fullmatch(row[index]) for index in name_indices)
    is_comment = row[0].lstrip().startswith("#")
    return has_number and not is_comment and _count_numeric_cells(row) >= min(2, len(row))


def _count_numeric_cells(row: Row) -> int:
    return sum(map(starts_with_number, row))
