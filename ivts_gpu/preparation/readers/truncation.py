"""Rows of a text table that an interrupted download or logger left incomplete."""

import re
from collections.abc import Callable, Collection, Iterable
from statistics import mode

from ivts_gpu.preparation.readers.header import starts_with_number
from ivts_gpu.preparation.readers.text import split_line

_CONTEXT_ROW_COUNT = 100  # above the last row, that show the format of its cells
_MIN_CONTEXT_ROW_COUNT = 5
_INTEGER = re.compile(r"[-+]?\d{1,18}")


def find_unfinished_last_row(block: bytes, separator: str, indices: Collection[int]) -> int | None:
    """Return the offset of a last row that has no line end and is incomplete.

    The text of its last field matters only if that is one of the columns `indices`.
    """
    if not block or block.endswith((b"\n", b"\r")):
        return None
    *lines, last_line = block.splitlines()[-_CONTEXT_ROW_COUNT - 1 :]
    offset, line = len(block) - len(last_line), last_line.decode()
    fields = split_line(line, separator)
    rows = [split_line(each.decode(), separator) for each in lines]
    rows = [row for row in rows if any(map(starts_with_number, row))]
    if not rows or not any(map(starts_with_number, fields)) or block.count(b'"', 0, offset) % 2:
        return None  # the only row, a note, or the end of a quoted cell
    has_open_quote = line.rpartition(separator)[2].startswith('"') and line.count('"') % 2
    if has_open_quote or len(fields) < mode(map(len, rows)):
        return offset
    cells = [row[-1] for row in rows if len(row) == len(fields)]
    is_checked = len(fields) - 1 in indices and len(cells) >= _MIN_CONTEXT_ROW_COUNT
    return offset if is_checked and make_truncation_test(cells)(fields[-1]) else None


def make_truncation_test(complete_cells: Iterable[str]) -> Callable[[str], bool]:
    """Return a test for a cell whose format is only the start of that of `complete_cells`."""
    cells = {cell.strip() for cell in complete_cells}
    formats = set(map(_get_format, cells))
    magnitudes = [abs(int(cell)) for cell in cells if _INTEGER.fullmatch(cell)]
    min_magnitude = min(magnitudes, default=float("inf"))

    def is_truncated(cell: str) -> bool:
        cell = cell.strip()
        start = _get_format(cell)
        # The length of an integer varies: 998 is complete beside 1013, but 101 is not.
        is_usual = (
            min_magnitude <= 2 * abs(int(cell)) if _INTEGER.fullmatch(cell) else start in formats
        )
        return not is_usual and any(each.startswith(start) for each in formats - {start})

    return is_truncated


def _get_format(cell: str) -> str:
    """Replace each digit by 9, except an integer part of 0, which starts no longer integer."""
    return re.sub(r"^(-?0)(?!\d)|\d", lambda match: match[1] or "9", cell)
