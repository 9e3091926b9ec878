"""The cells of a source, by column name and row number. Columns are read on demand."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from ivts_gpu.preparation.readers.columns import Column
from ivts_gpu.preparation.readers.header import (
    Header,
    make_missing_column_error,
    normalize_header_cell,
)
from ivts_gpu.preparation.readers.text import (
    ENCODING_HINT,
    PADDING,
    REPLACEMENT_CHARACTER,
    SAMPLE_ROW_COUNT,
)
from ivts_gpu.utils.names import normalize_name

# Returns an error about the first value in a mask, given a description of the problem.
ErrorFactory = Callable[[np.ndarray, str], ValueError]
# Returns the columns at the indices, and the indices of the truncated rows, whose cells are empty.
ColumnReader = Callable[[list[int]], tuple[list[Column], list[int]]]

_MAX_HEAD_CELL_COUNT = 500_000


@dataclass
class Table:
    """The rows below a header."""

    source: str
    indices: dict[str, int]  # of the columns, by name
    head: Sequence[Sequence[object]]  # the first cells of each column
    read: ColumnReader
    header: Header
    separator: str | None = None
    dtypes: Mapping[str, object] = field(default_factory=dict)  # empty if all cells are text
    group_count: int = 1  # of stacked column groups, which repeat the row numbers
    # The first pass over the source sets these two.
    row_count: int = 0
    truncated_indices: list[int] = field(default_factory=list)
    _columns: dict[str, Column] = field(default_factory=dict)
    _requested_names: set[str] = field(default_factory=set)

    @classmethod
    def from_header(
        cls,
        header: Header,
        source: str,
        head: Sequence[Sequence[object]],
        read: ColumnReader,
        separator: str | None = None,
    ) -> "Table":
        """Name the columns, and stack the column groups of `header.level`."""
        if not header.level:
            indices = {name: i for i, name in enumerate(_number_repeated_names(header.names))}
            return cls(source, indices, head, read, header, separator)
        columns, truncated_indices = read(list(range(len(head))))
        frame = pd.DataFrame({index: each.to_series() for index, each in enumerate(columns)})
        stacked = _stack_level(frame, header)
        table = cls.from_frame(replace(header, names=list(stacked), level=()), source, stacked)
        starts = range(0, len(stacked), max(1, len(frame)))
        truncated_indices = [start + index for start in starts for index in truncated_indices]
        read = partial(_select_columns, stacked, truncated_indices)
        return replace(table, read=read, separator=separator, group_count=max(1, len(starts)))

    @classmethod
    def from_frame(cls, header: Header, source: str, frame: pd.DataFrame) -> "Table":
        """Make a table of the rows of `frame`, which are those below `header`."""
        head = frame.head(get_head_row_count(frame.shape[1])).to_numpy(object)
        read = partial(_select_columns, frame, [])
        table = cls.from_header(header, source, np.where(pd.isna(head), "", head).T.tolist(), read)
        if not header.level:
            table.dtypes = dict(zip(table.indices, frame.dtypes, strict=True))
        return table

    def find_name(self, name: str) -> str:
        """Return the column with this name, or else this normalized name, or else this index."""
        if name in self.indices:
            return name
        key = normalize_name(name)
        matches = [each for each in self.indices if normalize_name(each) == key]
        matches = matches or [each for each in self.indices if normalize_header_cell(each) == key]
        if len(matches) > 1:
            raise ValueError(f"{self.source}: column {name!r} could be any of {matches}; name one")
        if matches:
            return matches[0]
        if name.isdecimal() and int(name) < len(self.indices):
            return list(self.indices)[int(name)]
        raise make_missing_column_error(self.source, [list(self.indices)], [name])

    def iterate_head(self, name: str) -> Iterator[str]:
        """Yield the first cells of a column as trimmed text, without reading the source."""
        return (str(cell).strip(PADDING) for cell in self.head[self.indices[name]])

    def request_columns(self, names: Iterable[str]) -> None:
        """Include the columns in the next pass over the source."""
        self._requested_names.update(map(self.find_name, names))

    def get_column(self, name: str) -> Column:
        """Return a column. If it is not in memory, read it and the requested columns."""
        if (name := self.find_name(name)) not in self._columns:
            names = list((self._requested_names | {name}) - self._columns.keys())
            columns, truncated_indices = self.read([self.indices[each] for each in names])
            if not self.row_count:
                self.row_count, self.truncated_indices = len(columns[0]), truncated_indices
            if len(columns[0]) != self.row_count:
                raise ValueError(f"{self.source} changed while it was read; prepare a copy of it")
            self._columns |= {n: replace(c, name=n) for n, c in zip(names, columns, strict=True)}
            self._requested_names.clear()
        return self._columns[name]

    def release_columns(self, names: Iterable[str]) -> None:
        """Drop the columns, and return Arrow's unused memory to the OS."""
        for name in map(self.find_name, names):
            self._columns.pop(name, None)
        pa.default_memory_pool().release_unused()

    def get_row_number(self, index: int) -> int:
        """Return the number that a spreadsheet shows for the row at `index`."""
        return self.header.body_index + 1 + index % (self.row_count // self.group_count)

    def format_names(self, names: Sequence[str]) -> str:
        """Return `names` for a message, with indices for undecodable names."""
        return ", ".join(
            f"the column at index {self.indices[name]}"
            if REPLACEMENT_CHARACTER in name
            else repr(name)
            for name in names
        )

    def get_cell(self, name: str, row_index: int) -> str:
        """Return the start of a cell's text, for a message."""
        return self.get_column(name).get_cells(np.array([row_index]))[0].as_py()[:60]

    def make_error(self, names: str | Sequence[str], mask: np.ndarray, problem: str) -> ValueError:
        """Return an error about the first row in `mask` of one or several columns."""
        names = list(map(self.find_name, [names] if isinstance(names, str) else names))
        index, other_count = int(mask.argmax()), int(mask.sum()) - 1
        cell = " ".join(self.get_cell(name, index) for name in names)
        if REPLACEMENT_CHARACTER in cell:
            problem = f"is not readable; {ENCODING_HINT}"
        others = f" (and {other_count:,} more)" if other_count else ""
        return ValueError(
            f"{self.source}, column {', '.join(names)!r}, row {self.get_row_number(index)}"
            f"{others}: {cell!r} {problem}"
        )


def get_head_row_count(column_count: int) -> int:
    """Return the number of rows in `Table.head`, which is smaller in a very wide table."""
    return min(SAMPLE_ROW_COUNT, 1 + _MAX_HEAD_CELL_COUNT // max(1, column_count))


def _select_columns(
    frame: pd.DataFrame, truncated_indices: list[int], indices: list[int]
) -> tuple[list[Column], list[int]]:
    return [Column(frame.iloc[:, index]) for index in indices], truncated_indices


def _number_repeated_names(cells: Sequence[str]) -> list[str]:
    """Return distinct names, in which repeated and empty ones are numbered: `Low#1`, `Low#2`."""
    names = [cell.strip() for cell in cells]
    counts, occurrences = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        occurrences[name] += 1
        if counts[name] > 1 or not name:
            names[index] = f"{name}#{occurrences[name]}"
    return names


def _stack_level(frame: pd.DataFrame, header: Header) -> pd.DataFrame:
    """Convert a group of columns for each value of `header.level` into rows with a key column."""
    key = header.level[0].strip()
    cells = pd.DataFrame([header.names, header.level], dtype=object).T.iloc[: frame.shape[1]]
    # A merged cell of a spreadsheet has its text in the first of its columns.
    names, values = (cells[row].where(cells[row] != "").ffill().fillna("") for row in cells)
    values = values.str.strip()
    common_indices = values.index[values == key]
    groups = []
    for value, group in values[values != key].groupby(values, sort=False):
        indices = [*common_indices, *group.index]
        part = frame.iloc[:, indices].set_axis(_number_repeated_names(names[indices]), axis=1)
        groups.append(part.assign(**{key: value}))
    return pd.concat(groups or [frame.iloc[:0]])
