"""The CSV output of the commands that write a table."""

import sys
from typing import TYPE_CHECKING

from ivts_gpu.utils.files import atomic_write

if TYPE_CHECKING:
    import pandas as pd


def write_table(table: "pd.DataFrame", path: str | None, row_name: str) -> None:
    """Write `table` to `path` and print its count of `row_name`, or write it to standard output."""
    from ivts_gpu.data.predictions import format_spreadsheet_csv

    text = format_spreadsheet_csv(table)
    if not path:
        sys.stdout.buffer.write(text.encode())
        return
    with atomic_write(path) as file:
        # Without the byte-order mark, Excel garbles labels that are not ASCII.
        file.write(text.encode("utf-8" if text.isascii() else "utf-8-sig"))
    print(f"wrote {path}: {len(table):,} {row_name}")
