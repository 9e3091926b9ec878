"""Predictions as a table, and as CSV that is safe to open in a spreadsheet."""

import re

import numpy as np
import pandas as pd

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.labels import convert_to_storable

# Text that a spreadsheet would run as a formula, or turn into another number or a date.
_ALTERED = re.compile(
    r"(?!-[1-9]\d*$)\s*[-+=@\t\r']|(0\d+|\d{16,}|\d+(\.\d+)?e[-+]?\d+|\d+([-/:]\d+)+)$",
    re.IGNORECASE,
)


def prediction_table(data: Dataset, classes: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    """Return each window's start (or index), end, series, most probable label and probabilities.

    `probabilities` has shape (n, len(classes)).
    """
    classes = convert_to_storable(classes)
    columns = {
        "start": np.arange(len(data)) if data.start is None else data.start,
        "end": data.end,
        "series": data.series,
        "label": classes[probabilities.argmax(axis=1)],
        **{f"p({label})": column for label, column in zip(classes, probabilities.T, strict=True)},
    }
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})


def format_spreadsheet_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, with an apostrophe before text that a spreadsheet would alter."""
    text_columns = [name for name in table if pd.api.types.is_string_dtype(table[name])]
    escaped = table.assign(**{name: table[name].map(_escape_cell) for name in text_columns})
    escaped = escaped.rename(columns=_escape_cell)
    return escaped.to_csv(index=False, float_format="%.7g", lineterminator="\n")


def _escape_cell(cell: str) -> str:
    # Where the separator is not the comma, a cell starts after each semicolon or tab too.
    cell = re.sub(r"(?<=[;\t\r\n])(?=\s*[-+=@])", "'", cell).replace("\r", " ")
    return f"'{cell}" if _ALTERED.match(cell) else cell
