"""Instants order the rows and make short periods; days are local."""

import numpy as np
import pandas as pd
import pytest

from ivts_gpu.data.split import split_by_time
from ivts_gpu.preparation.pipeline import prepare

ZONE = "America/New_York"
# name: the column for zone-aware times, and the timezone that it needs
FORMATS = {
    "aware": (lambda times: times, None),
    "iso offsets": (lambda times: times.astype(str), None),
    "text offsets": (lambda times: times.strftime("%d %b %Y %H:%M %z"), None),
    "zone names": (lambda times: times.strftime("%Y-%m-%d %H:%M %Z"), None),
    "utc": (lambda times: times.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ"), ZONE),
    "unix": (lambda times: times.as_unit("s").astype("int64"), ZONE),
    "naive": (lambda times: times.tz_localize(None), ZONE),
}


def make_series(start):
    times = pd.date_range(start, periods=140, freq="30min", tz=ZONE)
    return pd.Series(np.arange(140.0), times)


@pytest.mark.parametrize("start", ["2024-03-09", "2024-11-02"])
@pytest.mark.parametrize("name", FORMATS)
def test_prepare_matches_pandas_across_a_clock_change(name, start):
    series, (convert, timezone) = make_series(start), FORMATS[name]
    frame = pd.DataFrame({"time": convert(series.index), "v": series.to_numpy()})[::-1]
    for period, rule in {None: "30min", "1h": "1h", "1D": "1D"}.items():
        data, _ = prepare(frame, values="v", period=period, timezone=timezone, window=1)
        expected = series.resample(rule).agg(["min", "max"])
        np.testing.assert_array_equal(data.x[:, 0, 0], expected)
        np.testing.assert_array_equal(data.start, expected.index.tz_localize(None))


def test_prepare_aligns_hours_to_a_half_hour_offset():
    times = pd.date_range("2024-01-01", periods=4, freq="30min", tz="Asia/Kolkata")
    data, _ = prepare(pd.DataFrame({"v": range(4)}, times), values="v", period="1h", window=2)
    assert data.x.tolist() == [[[[0, 1], [2, 3]]]]


def test_prepare_converts_a_column_named_utc(prepare_text):
    data, _ = prepare_text("time (UTC),v\n2024-01-02 03:00,1\n", values="v", timezone=ZONE)
    assert data.start == np.datetime64("2024-01-01T22:00")


def test_prepare_rejects_a_time_that_the_zone_skips(prepare_text):
    with pytest.raises(ValueError, match="row 2: 2024-03-10T02:30 does not exist in America"):
        prepare_text("time,v\n2024-03-10 02:30,1\n", values="v", timezone=ZONE)


def test_split_shares_no_step_in_the_repeated_hour():
    frame = make_series("2024-11-02").to_frame("v")
    data, _ = prepare(frame, values="v", window=4, stride=1)
    for test_count in range(80, 92):
        train, test = split_by_time(data, test_count / len(data))
        assert train.x.max() < test.x.min()


@pytest.mark.parametrize(
    ("rows", "timezone", "expected"),
    [
        ("time (GMT-05:00)\n2024-01-01 12:00", "UTC", ["2024-01-01T17:00"]),
        ("time\n2024-01-01 12:00 JST", "UTC", ["2024-01-01T03:00"]),
        ("time\n2012-01-01 12:00 MSK", "Europe/Moscow", ["2012-01-01T12:00"]),
        (
            "time\n2024-11-03 01:30 CDT\n2024-11-03 01:30 CST",
            "America/Chicago",
            ["2024-11-03T01:30"] * 2,
        ),
        ("date\n2024-09-08", "America/Santiago", ["2024-09-08T01:00"]),
    ],
)
def test_prepare_resolves_named_zones(rows, timezone, expected, prepare_text):
    header, *lines = rows.splitlines()
    text = f"{header},v\n" + "".join(f"{line},1\n" for line in lines)
    data, _ = prepare_text(text, values="v", timezone=timezone)
    np.testing.assert_array_equal(data.start, np.array(expected, "M8"))


def test_prepare_rejects_a_zone_name_of_another_zone(prepare_text):
    with pytest.raises(ValueError, match=r"row 2: .*IST.*ambiguous zone name"):
        prepare_text("time,v\n2024-03-10 02:30 IST,1\n", values="v", timezone=ZONE)
