"""Labels from a target column."""

import numpy as np
import pandas as pd
import pytest

from ivts_gpu.preparation.pipeline import prepare


def make_frame(targets, frequency="D"):
    times = pd.date_range("2024-01-01", periods=len(targets), freq=frequency)
    return pd.DataFrame({"v": np.arange(len(targets)), "t": targets}, times)


def prepare_targets(source, **options):
    return prepare(source, **{"values": "v", "target": "t", "window": 1, "stride": 1} | options)


@pytest.mark.parametrize("aggregate", [None, "min", "max"])
@pytest.mark.parametrize(
    ("horizon", "change"), [(0, False), (1, True), (3, False), (3, True), (2, "percent")]
)
def test_prepare_labels_match_a_loop_over_days(horizon, change, aggregate):
    rng = np.random.default_rng(horizon)
    frame = make_frame(rng.normal(50, 5, 4 * 60), "6h")
    frame.loc["2024-01-20", "t"] = frame.loc["2024-01-30 18:00", "t"] = np.nan
    days = frame["t"].resample("1D").agg(["min", "max", "last"])
    edges = [-3, 3] if change else [47, 53]
    unit = "%" if change == "percent" else ""
    low, high = (f"{edge}{unit}" for edge in edges)

    def compute_label(end):
        if not 0 <= end < len(days) - horizon:
            return None
        value, reference = days["last"].iloc[[end + horizon, end]]
        if aggregate:
            steps = days[aggregate].iloc[end + min(horizon, 1) : end + horizon + 1]
            value = steps.agg(aggregate, skipna=False)
        if change:
            value = (value - reference) * (100 / reference if unit else 1)
        names = [f"at most {low}", f"from {low} to {high}", f"above {high}"]
        return None if np.isnan(value) else names[sum(value > edge for edge in edges)]

    options = {"target_change": change, "target_aggregate": aggregate, "bins": edges}
    data, summary = prepare_targets(frame, period="1D", window=2, horizon=horizon, **options)
    ends = [end for end in range(1, 60) if compute_label(end)]
    assert data.x.shape == (len(ends), 1, 2, 2)
    assert data.y.tolist() == [*map(compute_label, ends)]
    np.testing.assert_array_equal(data.end, days.index[ends])
    np.testing.assert_array_equal(data.label_time, days.index[np.add(ends, horizon)])
    assert summary.windows.dropped["with an unknown target"] == 59 - len(ends)
    if horizon == 0:  # the column may look ahead, which would make that baseline optimistic
        assert data.last_label is None
        return
    earlier_labels = [map(compute_label, range(end - horizon, -1, -1)) for end in ends]
    expected = [next(filter(None, labels), "") for labels in earlier_labels]
    # Without a change, a label needs no reference, so one is known before any window ends.
    skipped_count = 0 if change else horizon
    assert data.last_label.tolist()[skipped_count:] == expected[skipped_count:]


@pytest.mark.parametrize(
    ("period", "frequency", "expected"),
    [
        ("6h", "h", "2024-01-01 11:59:59"),
        ("5D", "D", "2024-01-10"),
        ("1W", "D", "2024-01-14"),
        ("1M", "D", "2024-02-29"),
    ],
)
def test_prepare_label_time_is_the_end_of_the_target_period(period, frequency, expected):
    data, _ = prepare_targets(make_frame(np.arange(90), frequency), period=period, bins=0)
    assert data.label_time[0] == pd.Timestamp(expected)


def test_prepare_rejects_classes_that_files_spell_differently(tmp_path):
    paths = [tmp_path / "pandas.csv", tmp_path / "excel.csv"]
    for path, label in zip(paths, ("True", "TRUE"), strict=True):
        make_frame([label] * 4).to_csv(path)
    with pytest.raises(ValueError, match=r"'True' in .*pandas.csv and 'TRUE' in .*excel.csv"):
        prepare_targets(paths)
    assert set(prepare_targets(make_frame(list("aAaA")))[0].y) == {"a", "A"}


def test_prepare_summary_abbreviates_many_labels():
    _, summary = prepare_targets(make_frame([f"state {index}" for index in range(61)]))
    assert str(summary).endswith("state 50 (1) and 10 more")


def test_prepare_windows_do_not_depend_on_the_targets():
    rng = np.random.default_rng(0)
    first, second = (
        prepare_targets(make_frame(rng.choice(["a", "b"], 50)), window=5, stride=2, horizon=3)[0]
        for _ in range(2)
    )
    np.testing.assert_array_equal(first.x, second.x)
    assert len(first) == 22
    assert (first.y != second.y).any()


def test_prepare_puts_a_change_on_an_edge_in_the_lower_class():
    frame = make_frame([1.0, 1.1, 1.1, 1.3])
    data, _ = prepare_targets(frame, target_change=True, bins=0.1)
    assert data.y.tolist() == ["at most 0.1", "at most 0.1", "above 0.1"]
    data, _ = prepare_targets(frame, target_change=True, bins=0)
    assert data.y.tolist() == ["up", "down or flat", "up"]


def test_prepare_reads_classes_and_drops_unknown_ones():
    data, _ = prepare_targets(make_frame(["a", "none", None, "NA", "2.0", "?"]), missing="?")
    assert (data.y.tolist(), data.last_label.tolist()) == (["none", "2"], ["a", "none"])


@pytest.mark.parametrize(
    ("cells", "event"),
    [(["ok", "", "FAIL", "ok", None, "ok"], "fail"), ([0, np.nan, 1, 0, np.nan, 0], 1)],
)
def test_prepare_labels_any_occurrence_of_an_event(cells, event):
    data, _ = prepare_targets(make_frame(cells), target_event=event, horizon=2)
    assert data.y.tolist() == [f"{event}", f"{event}", f"no {event}", f"no {event}"]


def test_prepare_horizon_crosses_no_gap_and_no_series():
    frame = make_frame(list("abcdefgh")).drop(["2024-01-04", "2024-01-05"])
    data, _ = prepare_targets({"x": frame, "y": make_frame(list("AB"))}, max_gap="1D")
    assert data.y.tolist() == list("bBcgh")


@pytest.mark.parametrize("options", [{}, {"bins": 1}])
def test_prepare_takes_the_target_from_another_file(options):
    frame = make_frame([0, 1, 2, 1])
    expected, _ = prepare_targets(frame, **options)
    data, _ = prepare_targets([frame[["v"]], frame[["t"]]], names=["a", "a"], **options)
    assert data.y.tolist() == expected.y.tolist()
    with pytest.raises(ValueError, match="no column 't'"):
        prepare_targets([frame[["v"]], frame], names=["a", "b"], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "`target` must hold classes.*'0.5'.*`bins`"),
        ({"target": None, "horizon": 0}, "`horizon` requires `target`"),
        ({"label": "v"}, "either `label` or `target`"),
        ({"horizon": -1}, "`horizon` must be a non-negative integer, got -1"),
        ({"horizon": 10**30, "bins": 0}, "too short"),
        ({"bins": [1, 0]}, "`bins` must be finite and increasing"),
        ({"bins": np.nan}, "`bins` must be finite and increasing"),
        ({"target_change": True}, "`target_change` requires `bins`"),
        ({"target_change": True, "bins": 0, "horizon": 0}, "at least 1, got 0"),
        ({"target_aggregate": "mean", "bins": 0}, "`target_aggregate` must be one of"),
        ({"target_event": 1, "bins": 0}, "either `target_event` or `bins`"),
    ],
)
def test_prepare_rejects_invalid_targets(options, message):
    with pytest.raises(ValueError, match=message):
        prepare_targets(make_frame([0.5, 1.5, 2.5]), **options)
