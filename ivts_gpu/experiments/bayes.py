"""The Bayes accuracy (the report's "ceiling") of a simulation, from intervals or one point."""

from typing import Any

import numpy as np
from scipy.stats import multivariate_normal

from ivts_gpu.data.ceiling import compute_bounds_covariance, optimal_predict
from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.scores import score_predictions
from ivts_gpu.data.simulation import TO_BOUNDS, Process, build_processes, simulate
from ivts_gpu.experiments.tasks import POINTS

INTERVALS = "intervals"


def score_bayes_classifier(
    scenario: str, representation: str, per_class: int, seed: int
) -> dict[str, Any]:
    """Score the exact likelihood on a new sample. `representation` is INTERVALS or in POINTS."""
    data = Dataset(*simulate(scenario, per_class=per_class, seed=seed))
    if representation == INTERVALS:
        return score_predictions(data, optimal_predict(scenario, data.x)).to_dict()
    points = (data.x @ POINTS[representation]).swapaxes(0, 1)
    log_likelihoods = [
        sum(
            _build_point_distribution(process, POINTS[representation], series.shape[1]).logpdf(
                series
            )
            for process, series in zip(variables, points, strict=True)
        )
        for variables in build_processes(scenario)
    ]
    return score_predictions(data, np.argmax(log_likelihoods, axis=0)).to_dict()


def _build_point_distribution(process: Process, weights: np.ndarray, length: int) -> Any:
    """Return the Gaussian distribution of the series of `weights` @ [lower, upper]."""
    projection = np.kron(np.eye(length), weights)
    mean = np.full(length, weights @ TO_BOUNDS @ process.mean)
    return multivariate_normal(
        mean, projection @ compute_bounds_covariance(process, length) @ projection.T
    )
