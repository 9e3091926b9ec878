"""Text tables: CSV, TSV, and columns that are aligned with spaces."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import mode

from ivts_gpu.preparation.batches import map_in_threads
from ivts_gpu.preparation.readers.blocks import find_row_end, iterate_blocks
from ivts_gpu.preparation.readers.columns import Column, TextBatch
from ivts_gpu.preparation.readers.content import MAX_HEAD_BYTES, Content
from ivts_gpu.preparation.readers.fields import Layout, RowError, split_block
from ivts_gpu.preparation.readers.header import (
    Header,
    Row,
    find_header,
    is_positional,
    make_missing_column_error,
)
from ivts_gpu.preparation.readers.table import Table, get_head_row_count
from ivts_gpu.preparation.readers.text import SAMPLE_ROW_COUNT, split_line
from ivts_gpu.utils.memory import get_available_bytes

MAX_COLUMN_COUNT = 50_000
# A short quoted cell may contain line ends. A stray quote in a title must not include the header.
_QUOTED_CELL = rb'(?<![^,;\t|\r\n])"[^"]{0,200}"(?![^,;\t|\r\n])'
_LINE = re.compile(rb'(?!\Z)(?:[^\r\n"]++|%s|")*+(?:\r\n?|\n|\Z)' % _QUOTED_CELL)
_PARSED_CELL_BYTES = 24  # a float64, and its copies during sorting and grouping


def read_delimited(
    content: Content, source: str, columns: Sequence[str], keys: Sequence[str]
) -> Table:
    """Open text with the first separator that gives a header of `columns` and `keys`."""
    head = content.head
    matches = list(islice(_LINE.finditer(head), SAMPLE_ROW_COUNT))
    if content.is_large and matches[-1].end() == len(head):
        matches.pop()  # may be incomplete
    if content.is_large and not matches:
        raise ValueError(f"{source}: the header is longer than {MAX_HEAD_BYTES >> 20} MiB")
    lines = [match[0].decode(errors="ignore") for match in matches]
    separator, rows, header = _find_separator(lines, source, columns, keys)
    if len(header.names) > MAX_COLUMN_COUNT:
        raise ValueError(
            f"{source} has {len(header.names):,} columns; the limit is {MAX_COLUMN_COUNT:,}"
        )
    if separator == " ":
        header = replace(header, names=header.names[header.names[0] == "#" :])
    name_count = len(header.names)
    widths = [len(row) for row in rows[header.body_index :] if len(row) > 1]
    if widths and max(widths) < name_count and "" in header.names[1 : max(widths)]:
        raise ValueError(
            f"{source}, row {header.body_index}: the header has empty names, and more fields than "
            f"the rows; put exactly one {separator!r} between its names"
        )
    widths = [width for width in widths if width >= name_count]
    width = mode(widths) if widths and separator != " " else name_count
    layout = Layout(separator, lines[max(0, header.body_index - 1)].expandtabs(), name_count, width)

    offset = matches[header.body_index - 1].end() if header.body_index else 0
    *_, last_match = matches[-1], *islice(_LINE.finditer(head, offset), get_head_row_count(width))
    stop = last_match.end()
    if stop < len(head) or content.is_large:
        stop = offset + find_row_end(head[offset:stop], stop - offset)
    with _locate_row_errors(source, header.body_index + 1):
        head_columns, _ = split_block(head[offset:stop], layout, range(name_count))
    read = partial(_read_columns, content, source, layout, offset, header.body_index + 1)
    cells = [column.to_pylist() for column in head_columns]
    return Table.from_header(header, source, cells, read, separator)


def _find_separator(
    lines: list[str], source: str, columns: Sequence[str], keys: Sequence[str]
) -> tuple[str, list[Row], Header]:
    separators = ",;\t| "
    if is_positional([*columns, *keys]):
        # No name confirms a separator, and a comma may be a decimal one, so it has low priority.
        common = [s for s in "\t;|, " if 2 * sum(s in line.strip() for line in lines) > len(lines)]
        separators = "".join(common[:1]) or separators
    candidates: list[Row] = []
    for separator in separators:
        rows: list[Row] = [split_line(line, separator) for line in lines]
        if header := find_header(rows, columns, keys):
            return separator, rows, header
        if separator != " " or all(len(row) <= 1 for row in candidates):
            candidates += rows
    raise make_missing_column_error(source, candidates, [*columns, *keys])


def _read_columns(
    content: Content,
    source: str,
    layout: Layout,
    offset: int,
    first_row_number: int,
    column_indices: list[int],
) -> tuple[list[Column], list[int]]:
    """Read the text from the byte `offset` once; return the columns and the truncated rows."""

    def encode_block(block: bytes) -> tuple[list[TextBatch], list[int]]:
        columns, truncated_indices = split_block(block, layout, column_indices)
        return list(map(TextBatch.from_text, columns)), truncated_indices

    results = map_in_threads(encode_block, iterate_blocks(content.iterate_text(), offset, source))
    blocks: list[list[TextBatch]] = []
    truncated_indices: list[int] = []
    row_count, free_bytes = 0, get_available_bytes() if content.is_large else math.inf
    while True:
        with _locate_row_errors(source, first_row_number + row_count):
            if (result := next(results, None)) is None:
                break
        batches, indices = result
        blocks.append(batches)
        truncated_indices += [row_count + index for index in indices]
        row_count += len(batches[0])
        free_bytes -= sum(each.values.nbytes + len(each) * _PARSED_CELL_BYTES for each in batches)
        if free_bytes < 0:
            raise MemoryError
    return list(map(Column.from_batches, zip(*blocks, strict=True))), truncated_indices


@contextmanager
def _locate_row_errors(source: str, first_row_number: int) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        index, problem = error.args
        raise ValueError(f"{source}, row {first_row_number + index}: {problem}") from None
