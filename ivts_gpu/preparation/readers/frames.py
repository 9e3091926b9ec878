"""DataFrames and Parquet files."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from ivts_gpu.preparation.readers.columns import Column
from ivts_gpu.preparation.readers.content import Content
from ivts_gpu.preparation.readers.header import (
    Header,
    Row,
    find_header,
    is_positional,
    make_missing_column_error,
)
from ivts_gpu.preparation.readers.table import Table, get_head_row_count
from ivts_gpu.utils.names import normalize_name


def read_frame(
    frame: pd.DataFrame, source: str, columns: Sequence[str], keys: Sequence[str]
) -> Table:
    """Convert `frame`. Its column levels are header rows, and its index becomes columns."""
    key_names = set(map(normalize_name, keys))
    for name in frame.columns.names if frame.columns.nlevels > 1 else ():
        if name is not None and normalize_name(name) in key_names:
            frame = frame.stack(name)
    levels = range(frame.columns.nlevels)
    rows = [list(map(str, frame.columns.get_level_values(level))) for level in levels]
    cells = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    for name, index in _get_index_columns(frame.index, rows):
        cells[cells.shape[1]] = index
        rows = [[*row, name] for row in rows]

    names = [*columns, *keys]
    header = Header(rows[0], 0) if is_positional(names) else find_header(rows, names, ())
    if header is None:
        raise make_missing_column_error(source, rows, names)
    return Table.from_frame(Header(header.names, 0), source, cells)


def read_parquet(
    content: Content, source: str, columns: Sequence[str], keys: Sequence[str]
) -> Table:
    """Open a Parquet file, of which only the index and the columns in use are read."""
    from pyarrow.parquet import ParquetFile  # on first use, as the import takes 10 MB

    location = content.path if content.is_plain_file else pa.py_buffer(content.read_bytes())

    def read_fields(names: list[str] | None, with_index: bool = False) -> pd.DataFrame:
        with ParquetFile(location, pre_buffer=False) as file:
            table = file.read(names, use_pandas_metadata=with_index)
        return table.to_pandas(split_blocks=True, self_destruct=True)

    with ParquetFile(location) as file:
        metadata = file.schema_arrow.pandas_metadata or {}
        fields = [n for n in file.schema_arrow.names if n not in metadata.get("index_columns", [])]
        batch = next(file.iter_batches(get_head_row_count(len(fields)), columns=fields), None)
    if not batch or len(metadata.get("column_indexes", [])) > 1 or len(set(fields)) < len(fields):
        return read_frame(read_fields(None), source, columns, keys)
    index = read_fields([], with_index=True).index
    index = index if len(index) else pd.RangeIndex(len(batch))
    index_columns = [Column(pd.Series(each)) for _, each in _get_index_columns(index, [fields])]

    def read_columns(indices: list[int]) -> tuple[list[Column], list[int]]:
        return [
            Column(read_fields([fields[i]]).iloc[:, 0])
            if i < len(fields)
            else index_columns[i - len(fields)]
            for i in indices
        ], []

    head = batch.to_pandas().set_axis(index[: len(batch)])
    return replace(read_frame(head, source, columns, keys), read=read_columns)


def _get_index_columns(index: pd.Index, rows: Sequence[Row]) -> list[tuple[str, pd.Index]]:
    """Return the named levels of `index` that are neither row numbers nor in the header `rows`."""
    levels = [(name, index.get_level_values(level)) for level, name in enumerate(index.names)]
    return [
        ("index" if name is None else str(name), values)
        for name, values in levels
        if not (name is None and pd.api.types.is_integer_dtype(values))
        and not any(str(name) in row for row in rows)
    ]
