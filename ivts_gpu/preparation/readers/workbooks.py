"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Sequence

import pandas as pd

from ivts_gpu.preparation.readers.header import find_header, make_missing_column_error
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.readers.text import SAMPLE_ROW_COUNT


def read_workbook(
    raw: bytes, source: str, columns: Sequence[str], keys: Sequence[str], sheet: str | None
) -> Table:
    """Read `sheet` or, by default, the only sheet that has `columns` and `keys`."""
    with pd.ExcelFile(io.BytesIO(raw), engine="calamine") as book:
        if sheet not in (None, *book.sheet_names):
            raise ValueError(f"{source}: `sheet` must be one of {book.sheet_names}, got {sheet!r}")
        names = [sheet] if sheet else book.sheet_names
        frames = pd.read_excel(book, names, header=None, dtype=object, na_filter=False)
    heads = {
        name: [list(map(str, row)) for row in frame.head(SAMPLE_ROW_COUNT).to_numpy()]
        for name, frame in frames.items()
    }
    headers = {
        name: header for name, rows in heads.items() if (header := find_header(rows, columns, keys))
    }
    if not headers:
        rows = [row for head in heads.values() for row in head]
        raise make_missing_column_error(source, rows, [*columns, *keys])
    if len(headers) > 1:
        raise ValueError(f"{source}: the sheets {list(headers)} have these columns; set `sheet`")
    name, header = headers.popitem()
    return Table.from_frame(header, source, frames[name].iloc[header.body_index :])
