"""Month names, and times that are written as numbers."""

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_date

from ivts_gpu.preparation.pipeline import prepare


def parse_starts(cells, **options):
    frame = pd.DataFrame({"date": cells, "v": 1})
    return prepare(frame, values="v", window=1, **options)[0].start


@pytest.mark.parametrize("pattern", ["d MMM y", "d MMMM y"])
@pytest.mark.parametrize("locale", ["sv", "de", "fr", "es", "pl", "cs", "hr", "fi", "ru", "el"])
def test_prepare_reads_month_names(locale, pattern):
    dates = pd.date_range("2024-01-01", periods=12, freq="MS")
    cells = [format_date(date, pattern, locale) for date in dates]
    np.testing.assert_array_equal(parse_starts(cells), dates)


@pytest.mark.parametrize("pattern", ["%d%m%Y", "%m%d%Y", "%Y%m%d", "%d%m%y", "%y%m%d"])
def test_prepare_orders_compact_dates_without_leading_zeros(pattern):
    dates = pd.date_range("2023-12-01", periods=90)
    np.testing.assert_array_equal(parse_starts(dates.strftime(pattern).astype(int)), dates)


def test_prepare_reads_year_and_month_as_one_number():
    assert parse_starts([201912, 202001]).astype(str).tolist() == ["2019-12-01", "2020-01-01"]


def test_prepare_keeps_one_unix_unit_through_1970():
    dates = pd.date_range("1969-01-01", "1990-01-01", freq="MS", unit="ms")
    np.testing.assert_array_equal(parse_starts(dates.astype("int64")), dates)


def test_prepare_rounds_day_fractions_to_minutes():
    frame = pd.DataFrame({"date": "2024-01-01", "time": (np.arange(24) / 24).round(4), "v": 1})
    data, _ = prepare(frame, values="v", window=1)
    np.testing.assert_array_equal(data.start, pd.date_range("2024-01-01", periods=24, freq="h"))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024Q2", "2024-04-01"),
        ("Q3 2024", "2024-07-01"),
        ("2024M02", "2024-02-01"),
        ("2025-W01", "2024-12-30"),
    ],
)
def test_prepare_reads_the_start_of_a_named_period(cell, expected):
    assert parse_starts([cell]) == np.datetime64(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("date,time,v\n2024-02-01,0010,1\n2024-02-01,0020,1", ["01T00:10", "01T00:20"]),
        ("date,time,v\n2024-02-01,23:00,1\n2024-02-02,01:00,1", ["01T23:00", "02T01:00"]),
        ("date,hour,minute,v\n2024-02-01,1,0,1\n2024-02-01,1,30,1", ["01T01:00", "01T01:30"]),
        ("date,dawn,time,v\n2024-02-01,6:40,1:00,1\n2024-02-01,6:40,2:00,1", ["01T01", "01T02"]),
        ("date,dawn,v\n2024-02-01,6:40,1\n2024-02-02,6:38,1", ["01", "02"]),
        ("yr,mo,dy,hr,min,max,v\n2024,2,1,1,5,9,1\n2024,2,1,2,-3,9,1", ["01T01", "01T02"]),
    ],
)
def test_prepare_finds_the_time_of_day(text, expected, prepare_text):
    data, _ = prepare_text(text, values="v")
    np.testing.assert_array_equal(data.start, np.array([f"2024-02-{t}" for t in expected], "M8"))


@pytest.mark.parametrize(
    "cells", [[2021, 2020, 2019], [20240103, 20240102, 20240101], [1.7e9, 1.6e9, 1.5e9]]
)
def test_prepare_orders_rows_by_numeric_dates_under_any_name(cells):
    frame = pd.DataFrame({"t": cells, "v": [3, 2, 1]})
    assert prepare(frame, values="v", window=3)[0].x[0, 0, :, 0].tolist() == [1, 2, 3]
    assert prepare(frame, values="v", time="none", window=3)[0].x[0, 0, :, 0].tolist() == [3, 2, 1]


@pytest.mark.parametrize("suffix", ["", " +01:00"])
def test_prepare_keeps_fractions_of_seconds(suffix, small_batches):
    times = pd.date_range("2024-01-31 23:59:58", periods=30, freq="125ms")
    cells = times.strftime("%d.%m.%Y %H:%M:%S.%f").str.replace(r"\.?0+$", "", regex=True)
    cells = cells.where(times.second + times.microsecond > 0, "01.02.2024 00:00:00")
    np.testing.assert_array_equal(parse_starts(cells + suffix), times)
