"""Bayes accuracies, splits, the risk minimizer and the bound, against independent results."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import minimize

from ivts_gpu.experiments.bayes import score_bayes_classifier
from ivts_gpu.experiments.risk import HINGE, compute_bound_terms, minimize_risk
from ivts_gpu.experiments.tasks import POINTS, simulate_task


def test_points_match_the_simulation_coordinates():
    assert {name: np.array([1, 7]) @ weights for name, weights in POINTS.items()} == pytest.approx(
        {"centre": 4, "range": 3, "lower": 1, "upper": 7}
    )


@pytest.mark.parametrize(
    ("scenario", "representation", "expected"),
    [
        ("DGP1", "centre", 0.2),  # its distribution hardly depends on the correlation
        ("DGP1", "lower", 0.851),
        ("DGP2", "lower", 0.66),
        ("DGP2", "upper", 0.767),
        ("DGP3", "lower", 0.558),
        ("DGP3", "intervals", 0.989),
    ],
)
def test_bayes_accuracy_matches_a_separate_computation(scenario, representation, expected):
    assert score_bayes_classifier(scenario, representation, 1000, seed=3)[
        "accuracy"
    ] == pytest.approx(expected, abs=0.02)


def test_simulate_task_splits_four_to_one_without_overlap():
    task = simulate_task("C2", per_class=20, seed=0)
    assert (task.train.x.shape, task.test.x.shape) == ((80, 3, 150, 2), (20, 3, 150, 2))
    assert not set(task.train.x[:, 0, 0, 0]) & set(task.test.x[:, 0, 0, 0])


@pytest.mark.parametrize("c_a", [0.3, 5.0])
def test_minimize_risk_matches_a_constrained_solver(c_a):
    sample_count, class_count, c_b = 30, 3, 0.2
    labels = np.arange(sample_count) % class_count
    z = np.random.default_rng(0).normal(1, 0.6, (sample_count, 2)) + np.eye(class_count)[labels, :2]

    def compute_constraints(unknowns):
        weight, bias, losses = unknowns[:6].reshape(3, 2), unknowns[6:9], unknowns[9:]
        scores = z @ weight.T + bias
        deficits = (
            scores - scores[np.arange(sample_count), labels, None] + 1 - np.eye(class_count)[labels]
        )
        limits = c_a**2 - np.square(weight).sum(1), c_b - bias, c_b + bias
        return np.concatenate([(losses[:, None] - deficits).ravel(), *limits])

    start = np.r_[np.zeros(9), np.ones(sample_count)]
    exact = minimize(
        lambda u: u[9:].mean(), start, constraints={"type": "ineq", "fun": compute_constraints}
    )
    features, targets = torch.from_numpy(z).float(), torch.from_numpy(labels)
    fitted = minimize_risk(features, targets, class_count, c_a, c_b)
    assert HINGE(F.linear(features, *fitted), targets).mean() == pytest.approx(exact.fun, abs=2e-3)


def test_bound_has_a_decaying_and_a_constant_term():
    result = {"sizes": [10, 1000], "c_A": 2, "c_Z": 3, "c_B": 1, "classes": 2, "features": 4}
    decaying_term, constant_term = compute_bound_terms(result)
    assert constant_term == pytest.approx(32 * 7)
    assert decaying_term == pytest.approx(
        [8 * 7 * (1 + 10 * np.log(1 + 14 * n)) / n for n in (10, 1000)]
    )
