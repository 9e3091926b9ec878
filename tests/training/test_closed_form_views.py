"""The ridge and autoregressive views and the view weights, against independent references."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import Ridge

from ivts_gpu import simulate
from ivts_gpu.data.ceiling import optimal_predict
from ivts_gpu.models.autoregression import AutoregressiveView
from ivts_gpu.models.filters import RidgeView
from ivts_gpu.training.autoregression import fit_autoregressive_view
from ivts_gpu.training.calibration import compute_calibration_error, fit_view_weights
from ivts_gpu.training.folds import make_folds
from ivts_gpu.training.ridge import RidgeSolver, fit_ridge_view
from ivts_gpu.training.training_data import TrainingData


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def make_training_data(x, y):
    x, labels = torch.from_numpy(x), torch.from_numpy(y)
    return TrainingData(x, labels, torch.ones(len(y)), make_folds(y, 4), y.max() + 1)


@pytest.mark.parametrize("feature_count", [10, 100], ids=["primal", "dual"])
def test_ridge_solver_matches_sklearn(feature_count):
    features, targets = torch.randn(60, feature_count), torch.randn(60, 3)
    weights, rows = torch.rand(60) + 0.1, torch.randperm(60)[:40]
    solver = RidgeSolver(features, targets, weights)
    assert solver.gram.shape[0] == min(60, feature_count)
    for penalty, actual in zip([0.1, 5], solver.solve(rows, [0.1, 5]), strict=True):
        reference = Ridge(penalty, fit_intercept=False)
        reference.fit(features[rows].numpy(), targets[rows].numpy(), weights[rows].numpy())
        np.testing.assert_allclose(actual.T, reference.coef_, atol=1e-4)


def test_filter_features_match_a_convolution():
    x, view = torch.randn(3, 2, 40, 2), RidgeView(2, 40, class_count=2, filter_count=128)
    view.fit_thresholds(x)
    features = view.compute_features(x).view(3, 16, 3, 8)
    for index in (0, 15):
        weight = view.filters[index].view(5, -1, 8).permute(2, 1, 0)
        dilation = int(view.offsets[index, 3])
        responses = torch.conv1d(view.channels(x).mT, weight, padding="same", dilation=dilation)
        excess = responses - view.thresholds[index].T
        is_maximum = responses == responses.amax(1, keepdim=True)
        actual = features[:, index]
        torch.testing.assert_close(actual[:, 0], (excess > 0).float().mean(2), atol=0.03, rtol=0)
        torch.testing.assert_close(actual[:, 1] ** 2, excess.relu().mean(2) + 1e-3)
        torch.testing.assert_close(actual[:, 2] ** 2, is_maximum.float().mean(2), atol=0.03, rtol=0)
    assert view.offsets[-1].tolist() == [-18, -9, 0, 9, 18]


@pytest.mark.parametrize(
    ("make_view", "fit_view"),
    [
        (lambda: RidgeView(3, 12, class_count=2, filter_count=128), fit_ridge_view),
        (lambda: AutoregressiveView(3, class_count=2, order=4), fit_autoregressive_view),
    ],
)
def test_view_returns_scores_of_unseen_series(make_view, fit_view):
    x, y = np.random.default_rng(0).normal(size=(60, 3, 12, 2)), np.arange(60) % 2
    data, view = make_training_data(x, y), make_view()
    scores = fit_view(view, data)
    assert (scores.argmax(1) == data.labels).float().mean() < 0.7
    assert (view(data.x).argmax(1) == data.labels).float().mean() > 0.9


def test_autoregressive_view_approaches_the_exact_likelihood():
    view = AutoregressiveView(1, class_count=5, order=4)
    fit_autoregressive_view(view, make_training_data(*simulate("DGP3", per_class=100)))
    x, _ = simulate("DGP3", per_class=100, seed=1)
    assert np.mean(view(torch.from_numpy(x)).argmax(1).numpy() == optimal_predict("DGP3", x)) > 0.98


def test_view_weights_recover_temperature_and_ignore_noise():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(4000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    scores = np.stack([logits / 4, rng.normal(size=logits.shape)], -1)
    informative, noise = fit_view_weights(scores, labels, np.ones(4000), np.zeros(3))
    assert informative == pytest.approx(4, rel=0.1)
    assert noise < 0.1


def test_uninformative_views_predict_the_class_prior():
    rng, log_prior = np.random.default_rng(0), np.log([0.8, 0.2])
    scores, labels = 3 * rng.normal(size=(1000, 2, 3)), (rng.random(1000) < 0.2).astype(int)
    view_weights = fit_view_weights(scores, labels, np.ones(1000), log_prior)
    assert np.abs(softmax(scores @ view_weights + log_prior, 1)[:, 1] - 0.2).mean() < 0.04


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    probabilities = np.array([[0.95, 0.05]] * 2 + [[0.35, 0.65]] * 2)
    assert compute_calibration_error(probabilities, np.array([0, 1, 1, 1])) == pytest.approx(0.4)
