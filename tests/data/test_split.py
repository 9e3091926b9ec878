"""Splits by time."""

import numpy as np
import pandas as pd
import pytest

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.split import split_by_time
from ivts_gpu.preparation.pipeline import prepare


@pytest.mark.parametrize("seed", range(10))
def test_split_shares_no_observation(seed):
    rng = np.random.default_rng(seed)
    frames = {}
    for i, name in enumerate("abc"):  # each reading is its own serial number
        days = pd.date_range(f"{rng.integers(2000, 2003)}-01-01", periods=rng.integers(80, 200))
        frames[name] = pd.DataFrame({"v": 2000 * (i + 1) + np.arange(len(days))}, days)
    data, _ = prepare(frames, values="v", period="1D", window=10, stride=rng.integers(1, 12))
    train, test = split_by_time(data, share := rng.uniform(0.15, 0.5))
    assert not np.intersect1d(train.x, test.x).size
    for name in frames:
        assert train.end[train.y == name].max() < test.start[test.y == name].min()
        assert (test.y == name).sum() == round(share * (data.y == name).sum())


def test_split_rejects_a_class_without_training_windows():
    with pytest.raises(ValueError, match="class 'b'"):
        split_by_time(Dataset(np.ones((4, 3, 2)), list("aaab")))


@pytest.mark.parametrize("series", [None, np.full(200, "index")])
def test_split_has_one_cutoff_for_the_classes_of_a_series(series):
    start = np.arange(200)
    y = np.where((start % 10 == 0) & (start < 120), "drop", "calm")
    train, test = split_by_time(Dataset(np.ones((200, 30, 2)), y, start, start + 29, series))
    assert (train.end.max(), test.start.min(), len(test)) == (149, 150, 50)


def test_split_has_a_cutoff_for_each_series_of_one_file():
    days = pd.date_range("2024-01-01", periods=100)
    frame = pd.DataFrame({"v": 1, "ticker": ["old"] * 100 + ["new"] * 8}, days.append(days[-8:]))
    train, test = split_by_time(prepare({"all": frame}, values="v", label="ticker", window=1)[0])
    assert ((train.y == "new").sum(), (test.y == "new").sum()) == (6, 2)


def make_forecast_data():
    """Two series from different years. Each reading is its day's number."""
    days = pd.date_range("2020-01-01", periods=300)
    frame = pd.DataFrame({"v": np.arange(300), "t": np.arange(300) // 100}, days)
    frames = {"a": frame[:250], "b": frame[120:]}
    return prepare(frames, values="v", target="t", horizon=7, window=10, stride=1)[0]


@pytest.mark.parametrize(
    ("options", "distance"),
    [
        ({}, 8),
        ({"at": "2020-06-01"}, 8),
        ({"at": pd.Timestamp("2020-06-01", tz="Asia/Tokyo"), "gap": "3D"}, 11),
    ],
)
def test_split_purges_horizons_with_one_cutoff(options, distance):
    train, test = split_by_time(make_forecast_data(), **options)
    assert test.x.min() - train.x.max() == distance
    assert "at" not in options or str(test.start.min()) == "2020-06-01"


def test_split_converts_a_cutoff_to_the_time_zone_of_the_data():
    frame = pd.DataFrame({"v": 1}, pd.date_range("2024-01-01", periods=48, freq="h", tz="UTC"))
    data, _ = prepare(frame, values="v", window=1, timezone="Asia/Tokyo")
    assert len(split_by_time(data, at="2024-01-02T00:00Z")[0]) == 24
    assert len(split_by_time(data, at="2024-01-02T00:00")[0]) == 15


def test_split_takes_numbers_without_dates():
    train, test = split_by_time(Dataset(np.ones((10, 3, 2))), at="6", gap=2)
    assert (len(train), len(test)) == (4, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"share": "2020-06-01"}, "`at` takes a cutoff"),
        ({"at": "01/06/2020"}, "`at` must be a date"),
        ({"at": ""}, "`at` must be a date"),
        ({"at": 100}, "`at` must be a date"),
        ({"at": "2021-01-01"}, "must not follow the last window's start"),
        ({"at": "2020-01-17"}, "ends before the test part starts"),
        ({"gap": 10}, "`gap` must be a non-negative duration"),
        ({"gap": "-1D"}, "`gap` must be a non-negative duration"),
    ],
)
def test_split_rejects_invalid_cutoffs(options, message):
    with pytest.raises(ValueError, match=message):
        split_by_time(make_forecast_data(), **options)
