"""Walk-forward splits."""

import numpy as np
import pytest

from ivts_gpu import Dataset, WalkForwardSplit

DAY = np.timedelta64(1, "D")


def make_data(window_count=300):
    rng = np.random.default_rng(0)
    start = np.datetime64("2024-01-01") + DAY * rng.integers(200, size=window_count)
    x, series = np.zeros((window_count, 5, 2)), rng.choice(["a", "b"], window_count)
    label_time = start + DAY * rng.integers(4, 15, window_count)
    return Dataset(x, None, start, start + 4 * DAY, series, label_time=label_time)


@pytest.mark.parametrize(("gap", "day_count"), [(None, 0), ("7D", 7)])
def test_walk_forward_trains_on_exactly_the_known_labels(gap, day_count):
    data = make_data()
    splits = list(WalkForwardSplit(data, 4, gap=gap).split(data))
    assert len(splits) == 4
    for train, test in splits:
        known_mask = data.label_time + day_count * DAY < data.start[test].min()
        assert train.tolist() == np.flatnonzero(known_mask).tolist()
        assert 50 < len(test) < 70
    tested = np.concatenate([test for _, test in splits])
    assert sorted(tested) == np.flatnonzero(data.start >= data.start[tested].min()).tolist()


@pytest.mark.parametrize("split_count", [100, 10**30])
def test_walk_forward_rejects_too_many_splits(split_count):
    with pytest.raises(ValueError, match="too few, or overlap too much"):
        WalkForwardSplit(make_data(), split_count)


def test_walk_forward_rejects_other_rows():
    with pytest.raises(ValueError, match="the 300 rows of `data`, got 10"):
        next(WalkForwardSplit(make_data()).split(np.zeros((10, 5))))
