"""Opening a source, and choosing its reader by content rather than by file name."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import python_calamine

from ivts_gpu.preparation.readers.content import ZIP_MAGIC, Content
from ivts_gpu.preparation.readers.delimited import read_delimited
from ivts_gpu.preparation.readers.frames import read_frame, read_parquet
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.readers.workbooks import read_workbook
from ivts_gpu.utils.files import StrPath

type Source = StrPath | pd.DataFrame

_WORKBOOK_MAGIC = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")
_EXTENSIONS = r"(?i)(\.(csv|tsv|tab|txt|dat|xls[xmb]?|ods|parquet|pq|ts))?(\.(gz|bz2|xz|zip))?$"
_DATE_SUFFIX = r"[-_. ]+(\d\d[-_.]\d\d[-_.]\d{4}|(19|20)\d\d([-_.]?)[01]\d\3[0-3]\d)(?!\d).*"


def get_series_name(source: Source) -> str | None:
    """Return a file's name without its extensions and without the dates that exports append."""
    if not isinstance(source, str | os.PathLike):
        return None
    stem = re.sub(_EXTENSIONS, "", unicodedata.normalize("NFC", Path(source).name), count=1)
    return re.sub(rf"(?<=[^\W_]){_DATE_SUFFIX}", "", stem)


def open_source(source: Source, encoding: str) -> Content | pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"`sources` must be paths or DataFrames, got {type(source).__name__}")
    return Content(source, encoding)


@contextmanager
def name_source_in_errors(source: str) -> Iterator[None]:
    """Convert failed allocations and the format libraries' errors to errors that name `source`."""
    try:
        yield
    except MemoryError as error:
        raise ValueError(
            f"{source} is too large for the available memory; split it into several files"
        ) from error
    except (pa.ArrowException, python_calamine.CalamineError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # Arrow's decoding errors have no errno
            raise
        raise ValueError(f"{source} is corrupt, or is not a table: {error}") from error


def read_table(
    content: Content | pd.DataFrame,
    source: str,
    columns: Sequence[str],
    keys: Sequence[str],
    sheet: str | None,
) -> Table:
    """Open the table in `content` that has `columns`, and `keys` as columns or header rows."""
    if isinstance(content, pd.DataFrame):
        return read_frame(content, source, columns, keys)
    if is_text(content):
        return read_delimited(content, source, columns, keys)
    if content.signature.startswith(_WORKBOOK_MAGIC):
        return read_workbook(content.read_bytes(), source, columns, keys, sheet)
    return read_parquet(content, source, columns, keys)


def is_text(content: Content) -> bool:
    # NUL bytes distinguish Parquet from a CSV file whose first name is PAR1.
    is_parquet = content.signature.startswith(b"PAR1") and b"\0" in content.signature
    return not is_parquet and not content.signature.startswith(_WORKBOOK_MAGIC)
