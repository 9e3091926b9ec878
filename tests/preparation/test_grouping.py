"""The series within one table."""

import numpy as np
import pandas as pd
import pytest

from ivts_gpu.preparation.pipeline import prepare

TIMES = pd.date_range("2024-01-01", periods=48, freq="h")


def make_two_sensors(column, level_difference):
    """Two blocks of rows, with no time in common."""
    values = 20 + np.random.default_rng(0).random(48)
    first = pd.DataFrame({"time": TIMES, column: "a", "v": values})
    second = pd.DataFrame({"time": TIMES + pd.Timedelta("41s"), column: "b", "v": values[::-1]})
    return pd.concat([first, second.assign(v=second["v"] + level_difference)], ignore_index=True)


@pytest.mark.parametrize(
    ("column", "level_difference", "sort_by"),
    [("room", 0, "room"), ("room", 0, "time"), ("room", 30, "time"), ("entity_id", 0, "time")],
)
def test_prepare_rejects_series_with_distinct_times(column, level_difference, sort_by):
    frame = make_two_sensors(column, level_difference).sort_values(sort_by, kind="stable")
    options = {"values": "v", "period": "1D", "window": 2}
    with pytest.raises(ValueError, match=f"column '{column}'.*`label`, `series`"):
        prepare(frame, **options)
    data, _ = prepare(frame, label=column, **options)
    assert data.y.tolist() == ["a", "b"]
    assert np.ptp(data.x, axis=(1, 2, 3)).max() < 1
    assert len(prepare(frame, pool=True, **options)[0]) == 1


def make_log(schedules):
    """Rows in time order, of similar values, with each group's times in minutes."""
    groups = [pd.DataFrame({"minute": times, "probe": name}) for name, times in schedules.items()]
    frame = pd.concat(groups).sort_values("minute")
    times = TIMES[0] + pd.to_timedelta(frame.pop("minute"), "min")
    return frame.assign(time=times, v=np.random.default_rng(0).normal(20, 1, len(frame)))


STEPS = np.arange(100)
RANDOM_TIMES = np.random.default_rng(1).uniform(0, 6000, (2, 100))


@pytest.mark.parametrize(
    "schedules",
    [
        {"a": 60 * STEPS, "b": 60 * STEPS + 30},
        {"a": 7 * STEPS, "b": 11 * STEPS + 0.5, "c": 17 * STEPS + 0.2},
        {101: 60 * STEPS, 102: 60 * STEPS + 2},
        {"a": 1440 * STEPS, "b": 1440 * STEPS + 5},
        {"a": np.delete(60 * STEPS, STEPS[::9]), "b": 60 * STEPS + 20 + STEPS % 3},
    ],
    ids=["alternating", "own rates", "numeric", "daily", "outages and jitter"],
)
def test_prepare_rejects_interleaved_series_with_their_own_schedules(schedules):
    frame = make_log(schedules)
    with pytest.raises(ValueError, match=r"column 'probe'.*another series"):
        prepare(frame, values="v")
    assert len(set(prepare(frame, values="v", series="probe")[0].series)) == len(schedules)


def test_prepare_separates_irregular_groups_only_by_their_values():
    frame = make_log(dict(zip(["buy", "sell"], RANDOM_TIMES, strict=True)))
    assert len(prepare(frame, values="v", window=1)[0]) == 200
    with pytest.raises(ValueError, match=r"column 'probe'.*another series"):
        prepare(frame.assign(v=frame["v"] + 4 * (frame["probe"] == "buy")), values="v")


@pytest.mark.parametrize(
    ("times", "cell_format"),
    [
        (pd.bdate_range("2024-01-01", periods=90), "%a"),
        (pd.date_range("2024-01-01", periods=90, freq="MS"), "%B"),
        (pd.date_range("2024-01-01", periods=90, freq="12h"), "%p"),
        (pd.date_range("2024-01-01", periods=90, freq="15min"), "%M min"),
        (pd.date_range("2024-01-01", periods=90, freq=pd.offsets.BusinessHour(end="12:00")), "%H"),
    ],
)
def test_prepare_ignores_calendar_columns(times, cell_format):
    frame = pd.DataFrame({"v": np.arange(90), "part": times.strftime(cell_format)}, times)
    assert len(prepare(frame, values="v", window=1)[0]) == 90


def test_prepare_ignores_categories_within_one_series():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"time": TIMES, "v": rng.random(48), "wind": rng.choice(list("NESW"), 48)})
    frame = frame.assign(level=np.where(frame["v"] > 0.5, "high", "low"), day=TIMES.day_name())
    frame["sky"] = np.resize(np.repeat(["clear", "fog", "rain"], [4, 3, 4]), 48)
    for rows in (
        frame,
        frame[::-1],
        frame.sample(frac=1, random_state=0),
        frame.iloc[np.r_[24:48, :24]],
    ):
        assert len(prepare(rows, values="v", window=48)[0]) == 1


@pytest.mark.parametrize("period", [None, "1h"])
@pytest.mark.parametrize(
    ("run_length", "options"), [(4, {}), (1, {"series": "ticker"}), (1, {"pool": True})]
)
def test_prepare_selects_no_window_by_its_label(run_length, options, period):
    labels = np.resize(np.repeat(["up", "up", "down"], run_length), 48)
    frame = pd.DataFrame({"time": TIMES, "v": range(48), "next": labels, "ticker": "A"})
    data, summary = prepare(
        frame, values="v", label="next", period=period, window=5, stride=1, **options
    )
    assert data.y.tolist() == labels[4:].tolist()
    assert data.x[:, 0, :, 0].tolist() == [list(range(i, i + 5)) for i in range(44)]
    assert summary.windows_by_label["up"] == (labels[4:] == "up").sum()


def test_prepare_rejects_a_label_that_may_be_a_series_or_a_target():
    labels = list("aab") * 16
    with pytest.raises(ValueError, match=r"target.*`series='kind'`.*`pool=True`"):
        prepare(pd.DataFrame({"time": TIMES, "v": 1, "kind": labels}), values="v", label="kind")


@pytest.mark.parametrize(
    ("variant", "count", "expected"),
    [("OSLO", 1, ["Oslo"]), ("Oslo.", 2, ["Oslo"]), ("oslo", 24, ["Oslo", "oslo"])],
)
def test_prepare_merges_only_rare_variants_of_a_label(variant, count, expected):
    frame = pd.DataFrame({"v": 1, "kind": [variant] * count + ["Oslo"] * (48 - count)}, TIMES)
    data, summary = prepare(frame, values="v", label="kind", window=24)
    assert (len(data), np.unique(data.y).tolist()) == (2, expected)
    assert (f"{variant!r} is read as 'Oslo'" in str(summary)) == (count < 24)
