"""Operations on lines of text and, through Arrow, on columns of text."""

import csv
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

SAMPLE_ROW_COUNT = 500  # also the number of rows that are searched for a header
REPLACEMENT_CHARACTER = "\ufffd"
ENCODING_HINT = "set the file's encoding, as in `encoding='cp1251'`"
PADDING = ' \t\r\n\0\xa0\u200b\ufeff"'


def split_line(line: str, separator: str) -> list[str]:
    """Return the fields of one line. A run of spaces and tabs is one separator."""
    line = line.expandtabs().strip() if separator == " " else line.rstrip("\r\n")
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a field exceeds csv.field_size_limit()
        return line.split(separator)


def get_raw_text(column: pd.Series) -> pa.ChunkedArray:
    """Return the cells as text, with "" for nulls, and without a copy if they are text."""
    try:
        is_text = column.dtype == pd.ArrowDtype(pa.string())
        text = pa.array(column if is_text else column.astype("string[pyarrow]"))
    except (UnicodeDecodeError, pa.ArrowInvalid):  # a binary column, such as WKB geometry
        cells = [c.decode(errors="replace") if isinstance(c, bytes) else c for c in column]
        text = pa.array(pd.array(cells, "string[pyarrow]"))
    return (text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])).fill_null("")


def get_trimmed_text(column: pd.Series) -> pa.Array:
    """Return the cells as text, without surrounding spaces, quotes and invisible characters."""
    return pc.utf8_trim(get_raw_text(column).combine_chunks(), PADDING)


def encode_distinct_text(text: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct cells, trimmed, and each cell's index among them."""
    encoded = text.dictionary_encode().combine_chunks()
    return pc.utf8_trim(encoded.dictionary, PADDING), np.asarray(encoded.indices)


def cast_or_none(text: pa.Array, dtype: pa.DataType) -> np.ndarray | None:
    """Return the cells as `dtype`, or None unless all are in Arrow's canonical format."""
    with suppress(pa.ArrowInvalid):
        pc.cast(text[:SAMPLE_ROW_COUNT], dtype)  # a failing cast is slow, so fail on a sample
        return np.require(np.asarray(pc.cast(text, dtype)), requirements="W")
    return None


def match_pattern(text: pa.Array, pattern: str) -> np.ndarray:
    """Return the mask of the cells that contain a match of the regular expression."""
    return np.asarray(pc.match_substring_regex(text, pattern))
