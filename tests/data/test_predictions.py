"""Predictions as CSV."""

import csv
import io

import numpy as np
import pytest

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.predictions import format_spreadsheet_csv, prediction_table


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        *[
            (label, f"'{label}")
            for label in ("=1+1", "+A1", "-A1", "@x", " =1", "007", "1-2", "1E5")
        ],
        *[(label, label) for label in ("Oslo", 'a,"b"', "26063", "-1")],
        ("a;=1", "a;'=1"),
    ],
)
def test_csv_keeps_labels_as_text(label, cell):
    data = Dataset(
        np.ones((1, 3, 2)), None, *np.array([["2024-01-29"], ["2024-01-31"]], "M8[D]"), [label]
    )
    table = prediction_table(data, np.array(["z", label]), np.array([[0.25, 0.75]]))
    header, row = csv.reader(io.StringIO(format_spreadsheet_csv(table)))
    assert header[:5] == ["start", "end", "series", "label", "p(z)"]
    assert header[5] == f"p({cell if ';' in label else label})"
    assert row == ["2024-01-29", "2024-01-31", cell, cell, "0.25", "0.75"]
