"""Periods, series, labels and windows."""

import numpy as np
import pandas as pd
import pytest

from ivts_gpu.preparation.pipeline import prepare
from ivts_gpu.preparation.readers.sources import get_series_name

PAIR = {"lower": "low", "upper": "high"}


def make_daily_frame(days=12, start="2024-01-01", offset=10.0, freq="D"):
    low = offset + np.arange(days)
    return pd.DataFrame(
        {"date": pd.date_range(start, periods=days, freq=freq), "low": low, "high": low + 2}
    )


def get_starts(data):
    return data.start.astype(str).tolist()


@pytest.mark.parametrize(
    ("period", "rule"),
    [("6h", "6h"), ("1D", "1D"), ("5d", "120h"), ("1W", "W-MON"), ("1M", "MS"), ("quarter", "QS")],
)
def test_prepare_aggregates_periods_like_pandas(period, rule):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("1969-08-14") + pd.to_timedelta(rng.integers(0, 9000, 700), "h")
    frame = pd.DataFrame({"a": rng.normal(size=700), "b": rng.normal(size=700)}, times)
    data, _ = prepare(
        frame, values=["a", "b"], period=period, window=1, max_missing=1, min_coverage=0
    )
    expected = frame.resample(rule, closed="left", label="left").agg(["min", "max"])
    np.testing.assert_array_equal(data.x.reshape(-1, 4), expected)
    np.testing.assert_array_equal(data.start, expected.index)


def test_prepare_marks_absent_periods_and_drops_sparse_windows():
    frame = make_daily_frame(14).drop([1, 4, 5, 6])
    data, summary = prepare(frame, **PAIR, period="1D", window=4)
    np.testing.assert_array_equal(data.x[0, 0, :, 0], [10, np.nan, 12, 13])
    assert get_starts(data) == ["2024-01-01", "2024-01-09"]
    assert data.end.astype(str).tolist() == ["2024-01-04", "2024-01-12"]
    assert str(summary).splitlines()[1:] == [
        "rows:    10 in all, 10 kept",
        "periods: 14 in all, 10 kept, 4 missing",
        "windows: 4 in all, 2 kept, 1 cut short by a gap or the series' end, 1 over 50% missing",
    ]


def test_prepare_spans_weekends_but_not_a_long_gap():
    frame = pd.concat(
        [make_daily_frame(25, freq="B"), make_daily_frame(25, "2024-03-04", 100, "B")]
    )
    data, _ = prepare(frame, **PAIR, window=10)
    assert data.x[:, 0, 0, 0].tolist() == [10, 20, 100, 110]
    assert len(prepare(frame, **PAIR, window=10, max_gap="60D")[0]) == 5


def test_prepare_orders_windows_by_time_within_their_series():
    data, _ = prepare(
        {"b": make_daily_frame(5), "a": make_daily_frame(5, "2024-01-02", 50)},
        **PAIR,
        window=4,
        stride=1,
    )
    assert data.y.tolist() == ["b", "a", "b", "a"]
    assert data.x[:, 0, :, 0].tolist() == [list(range(i, i + 4)) for i in (10, 50, 11, 51)]


def test_prepare_reads_labels_and_series_from_columns():
    sites = {"x": ("cold", 0), "y": ("cold", 20), "z": ("007", 40)}
    frame = pd.concat(
        make_daily_frame(4, offset=offset).assign(site=s, kind=k)
        for s, (k, offset) in sites.items()
    )
    data, _ = prepare(frame.sort_values("date"), **PAIR, label="kind", series="site", window=4)
    actual = zip(data.series, zip(data.y, data.x[:, 0, 0, 0], strict=True), strict=True)
    assert dict(actual) == sites
    with pytest.raises(ValueError, match=r"'site'.*`series"):
        prepare(frame, **PAIR, label="kind", window=4)


def test_prepare_labels_a_window_by_its_last_step_if_the_label_changes():
    frame = make_daily_frame(9).assign(regime=list("aaabaaaaa"))
    data, _ = prepare(frame, **PAIR, label="regime", window=4)
    assert (get_starts(data), data.y.tolist()) == (["2024-01-01", "2024-01-05"], ["b", "a"])


def test_prepare_joins_files_of_one_class_only_by_name(tmp_path):
    frames = {
        "a": make_daily_frame(6),
        "b": make_daily_frame(6, offset=50),
        "c": make_daily_frame(12)[3:],
    }
    for name, frame in frames.items():
        frame.assign(kind="cold").to_csv(tmp_path / f"{name}.csv")
    paths, options = sorted(tmp_path.iterdir()), {**PAIR, "label": "kind", "window": 6}
    assert prepare(paths, **options)[0].x[:, 0, 0, 0].tolist() == [10, 50, 13]
    assert prepare(paths, names=list("aba"), **options)[0].x[:, 0, 0, 0].tolist() == [10, 50, 16]


def test_prepare_joins_overlapping_exports(tmp_path):
    paths = [tmp_path / "oslo.01.01.2024.08.01.2024.csv", tmp_path / "oslo_2024-01-05.csv.gz"]
    make_daily_frame()[:8].to_csv(paths[0])
    make_daily_frame()[4:].to_csv(paths[1])
    data, summary = prepare(paths, **PAIR, window=12)
    assert (data.y.tolist(), summary.rows.total, summary.rows.kept) == (["oslo"], 16, 12)
    np.testing.assert_array_equal(data.x[0, 0], make_daily_frame()[["low", "high"]])

    make_daily_frame(offset=50).to_csv(paths[1])
    with pytest.raises(ValueError, match=r"both named 'oslo'.*`names"):
        prepare(paths, **PAIR, window=8)
    assert prepare(paths, names=["a", "b"], **PAIR, window=8)[0].y.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("a/BRK.B.CSV", "BRK.B"),
        ("St. Louis.xls.gz", "St. Louis"),
        ("site_20130301-20170228.csv", "site"),
        ("2024-01-31.csv", "2024-01-31"),
        ("station_2019.csv", "station_2019"),
        ("id_12345678.csv", "id_12345678"),
    ],
)
def test_get_series_name_strips_extensions_and_dates(file, name):
    assert get_series_name(file) == name


def test_prepare_counts_steps_without_a_time_column():
    data, _ = prepare(make_daily_frame(6).drop(columns="date"), **PAIR, window=3)
    assert (data.start.tolist(), data.x[:, 0, 0, 0].tolist(), data.y) == ([0, 3], [10, 13], None)


def test_prepare_rejects_or_fixes_inverted_bounds():
    frame = make_daily_frame(3).assign(high=[12, 5, 14])
    with pytest.raises(ValueError, match=r"'low', row 2: .*'high'.*`crossed"):
        prepare(frame, **PAIR, window=3)
    for crossed, expected in {"keep": [11, 5], "swap": [5, 11], "drop": [np.nan] * 2}.items():
        data, _ = prepare(frame, **PAIR, window=3, crossed=crossed)
        np.testing.assert_array_equal(data.x[0, 0, 1], expected)


def test_prepare_applies_log_and_relative_transforms():
    plain = prepare(make_daily_frame(), **PAIR, window=4, stride=2)[0].x
    logs, _ = prepare(make_daily_frame(), **PAIR, window=4, stride=2, transform="log")
    relative, _ = prepare(make_daily_frame(), **PAIR, window=4, stride=2, transform="relative")
    np.testing.assert_allclose(logs.x, np.log(plain))
    np.testing.assert_allclose(relative.x, 100 * np.log(plain / (plain[:, :, :1, :1] + 1)))
    assert relative.variables.tolist() == ["relative(low..high)"]
    with pytest.raises(ValueError, match="0 at 2024-01-01 has no logarithm"):
        prepare(make_daily_frame(offset=0), **PAIR, window=4, transform="log")


@pytest.mark.parametrize(
    "transform",
    [{"HIGH": "relative", "volume": "log"}, ["volume=log", "relative", "flow=none"]],
)
def test_prepare_mixes_bounds_and_values_with_a_transform_for_each(transform):
    frame = make_daily_frame().assign(volume=np.arange(1, 13), flow=-1.0)
    data, _ = prepare(frame, **PAIR, values=["volume", "flow"], window=4, transform=transform)
    assert data.variables.tolist() == ["relative(low..high)", "log(volume)", "flow"]
    expected = prepare(frame, **PAIR, window=4, transform="relative")[0].x[:, 0]
    np.testing.assert_array_equal(data.x[:, 0], expected)
    np.testing.assert_allclose(data.x[:, 1, :, 1].ravel(), np.log(frame["volume"]))
    assert (data.x[:, 2] == -1).all()


def test_prepare_latest_ends_at_the_last_step_of_each_series():
    frames = {"a": make_daily_frame(11), "b": make_daily_frame(6, offset=50)}
    data, _ = prepare(frames, **PAIR, window=4, latest=True, target="absent")
    assert (data.series.tolist(), data.y) == (["b", "a"], None)
    assert data.end.astype(str).tolist() == ["2024-01-06", "2024-01-11"]
    assert data.x[:, 0, -1, 0].tolist() == [55, 20]


def test_prepare_names_a_file_that_is_too_short(tmp_path):
    paths = [tmp_path / "long.csv", tmp_path / "resumed.csv"]
    make_daily_frame(30).to_csv(paths[0])
    pd.concat([make_daily_frame(20), make_daily_frame(3, "2024-06-01")]).to_csv(paths[1])
    assert "resumed.csv is too short" in str(prepare(paths, **PAIR, window=25)[1])
    with pytest.raises(ValueError, match=r"resumed.csv is too short: its last segment has 3 steps"):
        prepare(paths, **PAIR, window=5, latest=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 13}, "longest segment has 12"),
        ({"window": 10**30}, "longest segment has 12"),
        ({"window": 0}, "`window"),
        ({"period": "1m"}, "`period` must .*'1m'"),
        ({"transform": {"open": "log"}}, "must name a column .* got 'open'"),
        ({"transform": ["log", "relative"]}, "must name the column"),
        ({"upper": ["high", "low"]}, "in pairs"),
        ({"max_missing": 3}, r"`max_missing` must be in \[0, 1\], got 3"),
        ({"timezone": "Rome"}, "`timezone` must be .* got 'Rome'"),
        ({"transform": "sqrt"}, "`transform` must be"),
    ],
)
def test_prepare_rejects_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        prepare(make_daily_frame(), **(PAIR | options))


def test_prepare_rejects_a_nearly_empty_period_grid():
    frame = make_daily_frame(2).assign(date=["1024-01-01", "2024-01-01"])
    with pytest.raises(ValueError, match=r"1024-01-01 to 2024-01-01.*nearly all empty"):
        prepare(frame, **PAIR, period="1s")


@pytest.mark.parametrize("comment", ["", "# a note\n"])
def test_prepare_reads_a_file_of_many_blocks(comment, tmp_path):
    times = pd.date_range("2020-01-01", periods=90_000, freq="min")
    frame = pd.DataFrame(
        {"time": times, "v": np.arange(90_000) + 0.5, "site": np.repeat(list("cab"), 30_000)}
    )
    (path := tmp_path / "long.csv").write_text(frame.to_csv(index=False) + comment)
    data, _ = prepare(path, values="v", label="site", window=30_000)
    assert data.y.tolist() == list("cab")
    np.testing.assert_array_equal(data.x[..., 0].ravel(), frame["v"])
    path.write_text(f"{path.read_text()}2021-01-01,warm,a\n")
    with pytest.raises(ValueError, match=f"row {90_002 + bool(comment)}: 'warm'"):
        prepare(path, values="v", label="site")
