import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from ivts_gpu import Dataset
from ivts_gpu.data.spans import TimeSpans, get_time_spans
from ivts_gpu.training.folds import make_folds, make_forecast_folds


def count_overlaps(folds, spans, same_series_only=False):
    """Count the pairs of a training and a held-out window that intersect, by brute force."""
    overlaps = (spans.start[:, None] <= spans.end) & (spans.end[:, None] >= spans.start)
    if same_series_only:
        overlaps &= spans.series[:, None] == spans.series
    return sum(overlaps[train][:, holdout].sum() for train, holdout in zip(*folds, strict=True))


def test_folds_without_times_are_runs_of_each_class():
    folds = make_folds(np.arange(16) % 2, 4)
    assert folds.holdout_mask.argmax(0).tolist() == np.repeat(range(4), 4).tolist()
    assert np.array_equal(folds.train_mask, ~folds.holdout_mask)


@pytest.mark.parametrize("dtype", [int, "M8[D]"])
def test_time_blocks_are_common_to_all_series_and_purged(dtype):
    rng = np.random.default_rng(0)
    start = rng.permutation(np.tile(np.arange(200), 2))
    end = start + rng.integers(10, size=400)
    spans = TimeSpans(start.astype(dtype), end.astype(dtype), rng.integers(2, size=400))
    folds = make_folds(rng.integers(3, size=400), 4, spans)
    assert np.array_equal(folds.holdout_mask.argmax(0), start // 50)
    assert count_overlaps(folds, spans) == 0
    assert folds.train_mask.sum(1).min() > 270


def test_classes_in_different_periods_are_split_separately():
    labels, start = np.repeat([0, 1], [300, 60]), np.r_[:300, 10:70]
    spans = TimeSpans(start, start + 4, labels)
    folds = make_folds(labels, 4, spans)
    assert (folds.holdout_mask[:, labels == 1].sum(1) == 15).all()
    assert (folds.train_mask[:, labels == 1].sum(1) >= 37).all()
    assert count_overlaps(folds, spans, same_series_only=True) == 0


@pytest.mark.parametrize("group_count", [2, 9])
def test_groups_are_held_out_together(group_count):
    labels, groups = np.arange(72) // 36, (np.arange(72) % group_count).astype(str)
    folds = make_folds(labels, 4, groups=groups)
    assert (folds.holdout_mask.sum(0) == 1).all()
    for train, holdout in zip(*folds, strict=True):
        assert set(groups[train]).isdisjoint(groups[holdout])


def test_folds_hold_out_nothing_if_all_windows_overlap():
    start = np.arange(20)
    folds = make_folds(start % 2, 4, TimeSpans(start, start + 50, np.zeros(20)))
    assert folds.train_mask.all()
    assert not folds.holdout_mask.any()


def test_held_out_accuracy_is_at_chance_on_overlapping_noise(make_small_classifier):
    noise = np.random.default_rng(0).normal(size=(2, 429, 2))
    x = sliding_window_view(noise, 30, axis=1).swapaxes(2, 3).reshape(800, 30, 2)
    y, start = np.arange(800) // 400, np.tile(np.arange(400), 2)
    order = np.random.default_rng(0).permutation(800)
    data = Dataset(x, y, start, start + 29, series=y)[order]
    model = make_small_classifier(members=4, filters=256, epochs=1, views=[["distance"]])
    assert model.fit(data.x, data.y).held_out_accuracy_ > 0.95
    assert model.fit(data).held_out_accuracy_ < 0.7


@pytest.mark.parametrize("fold_count", [1, 4])
def test_forecast_folds_purge_horizons_in_all_series(fold_count):
    start, series = np.repeat(np.arange(200), 2), np.tile([0, 1], 200)
    data = Dataset(np.ones((400, 1, 2)), None, start, start + 4, series, label_time=start + 14)
    folds = make_forecast_folds(fold_count, get_time_spans(data))
    assert count_overlaps(folds, TimeSpans(start, start + 14, series)) == 0
    assert set(start[folds.holdout_mask[0]]) == set(range(150, 200))
    assert set(start[folds.train_mask[0]]) == set(range(136))
