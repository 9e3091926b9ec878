"""Scores of predictions."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.scores import score_predictions


def test_scores_match_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    true = rng.choice([1, 2, 10], 200, p=[0.6, 0.3, 0.1])
    predicted = np.where(rng.random(200) < 0.7, true, rng.choice([1, 2, 10], 200))
    scores = score_predictions(Dataset(np.ones((200, 3, 2)), true * 1.0), predicted.astype(str))
    np.testing.assert_array_equal(scores.confusion, metrics.confusion_matrix(true, predicted))
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(true, predicted)
    )
    interval = binomtest(int((true == predicted).sum()), 200).proportion_ci()
    assert scores.accuracy_interval == pytest.approx(tuple(interval))
    actual = [
        [c[key] for c in scores.per_class.values()]
        for key in ("precision", "recall", "f1", "windows")
    ]
    np.testing.assert_allclose(actual, metrics.precision_recall_fscore_support(true, predicted))


def test_accuracy_interval_ignores_overlapping_windows():
    start = np.arange(100)
    data = Dataset(np.ones((100, 10, 2)), np.zeros(100), start, start + 9)
    scores = score_predictions(data, np.zeros(100))
    assert scores.accuracy_interval == pytest.approx(tuple(binomtest(10, 10).proportion_ci()))


@pytest.mark.parametrize("class_count", [2, 3])
def test_probability_scores_match_scikit_learn(class_count):
    rng = np.random.default_rng(0)
    true, classes = rng.integers(class_count, size=200), np.arange(class_count)
    probabilities = np.array([rng.dirichlet(1 + (classes == label)) for label in true])
    data = Dataset(np.ones((200, 3, 2)), true)
    scores = score_predictions(data, probabilities.argmax(1), probabilities, classes)
    assert scores.log_loss == pytest.approx(metrics.log_loss(true, probabilities))
    expected = metrics.brier_score_loss(true, probabilities, scale_by_half=True)
    assert scores.brier_score == pytest.approx(expected)
    assert scores.auc == pytest.approx(
        metrics.roc_auc_score(np.eye(class_count)[true], probabilities)
    )
    frequencies = np.tile(np.bincount(true) / 200, (200, 1))
    baseline = scores.baselines["class_frequencies"]
    assert baseline.score == pytest.approx(metrics.log_loss(true, frequencies))


def make_forecast_data(labels, last_labels, series_count=1):
    """Return windows of 20 steps at every step, with a horizon of 10, in identical series."""
    start = np.repeat(np.arange(len(labels)), series_count)
    return Dataset(
        np.ones((len(start), 1, 2)),
        labels[start],
        start,
        start + 19,
        np.tile(np.arange(series_count), len(labels)),
        label_time=start + 29,
        last_label=last_labels[start],
    )


def test_scores_compare_the_model_with_each_baseline():
    labels = np.tile(list("aaabb"), 120)
    data = make_forecast_data(labels, np.where(np.arange(600) < 5, "", labels))
    scores = score_predictions(data, np.tile(list("aaaba"), 120))
    actual = {name: (each.score, each.verdict) for name, each in scores.baselines.items()}
    assert actual == {"majority_class": (0.6, "better"), "last_known_label": (598 / 600, "worse")}
    assert "better than the majority class, but worse than the last known label." in str(scores)
    assert "not distinguishable from the maj" in str(score_predictions(data, np.full(600, "a")))


def test_scores_have_nominal_error_rates_on_overlapping_correlated_windows():
    rng, miss_count, discovery_count = np.random.default_rng(0), 0, 0
    for _ in range(60):
        walks = rng.normal(size=(3, 310)).cumsum(1)
        labels, last_labels, predicted = (walks[:, 10:] > walks[:, :-10]).astype(int)
        scores = score_predictions(make_forecast_data(labels, last_labels, 4), predicted.repeat(4))
        low, high = scores.accuracy_interval
        miss_count += not low <= 0.5 <= high
        discovery_count += scores.baselines["last_known_label"].p_value <= 0.05
    # 3 of each are expected. Independent trials would give about 40.
    assert max(miss_count, discovery_count) <= 7
