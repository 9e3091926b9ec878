"""A classifier of point series from each of the paper's five families, sized for a CPU."""

import math
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import shuffle

from ivts_gpu.data.scores import score_predictions
from ivts_gpu.experiments.tasks import POINTS, Task

LIBRARIES = ("aeon", "sktime")
INSTALL_HINT = "`pip install '.[reproduce]'` in the project's directory"
BATCH_SIZE = 32


class Baseline(NamedTuple):
    module: str
    name: str
    settings: dict[str, Any]

    @property
    def library(self) -> str:
        name = self.module.partition(".")[0]
        return f"{name} {version(name)}"


def are_libraries_installed() -> bool:
    return all(map(find_spec, LIBRARIES))


def build_baselines(sample_count: int, effort: float, seed: int) -> dict[str, Baseline]:
    """Return each family's baseline. `effort` multiplies the shapelets, trees and updates."""
    seed_settings = {"random_state": seed}
    return {
        "distance": Baseline(
            "aeon.classification.distance_based",
            "KNeighborsTimeSeriesClassifier",
            {"distance": "euclidean"},
        ),
        "dictionary": Baseline(
            "aeon.classification.dictionary_based", "IndividualTDE", seed_settings
        ),
        "shapelet": Baseline(
            "aeon.classification.shapelet_based",
            "RDSTClassifier",
            seed_settings | {"max_shapelets": math.ceil(500 * effort)},
        ),
        "ensemble": Baseline(
            "aeon.classification.interval_based",
            "TimeSeriesForestClassifier",
            seed_settings | {"n_estimators": math.ceil(50 * effort)},
        ),
        "deep": Baseline(
            "sktime.classification.deep_learning",
            "FCNClassifierTorch",
            seed_settings
            | _build_fcn_settings(math.ceil(700 * effort * BATCH_SIZE / sample_count)),
        ),
    }


def score_baseline(baseline: Baseline, task: Task, point: str) -> dict[str, Any]:
    """Score `baseline` on one point of each interval, standardized on the training set."""
    train, test = (part.x @ POINTS[point] for part in (task.train, task.test))
    mean, std = train.mean((0, 2), keepdims=True), train.std((0, 2), keepdims=True)
    train, test = ((points - mean) / np.where(std, std, 1) for points in (train, test))
    model = getattr(import_module(baseline.module), baseline.name)(**baseline.settings)
    classes, class_indices = np.unique(task.train.labels, return_inverse=True)
    # A file may be sorted by class, and sktime's network does not shuffle its batches.
    if not task.is_simulated:
        train, class_indices = shuffle(train, class_indices, random_state=0)
    return score_predictions(
        task.test, classes[model.fit(train, class_indices).predict(test)]
    ).to_dict()


def _build_fcn_settings(epoch_count: int) -> dict[str, Any]:
    # Without a decaying learning rate, the last batch of so short a run determines the score.
    return {
        "filter_sizes": (32, 32, 32),
        "kernel_sizes": (7, 5, 3),
        "num_epochs": epoch_count,
        "batch_size": BATCH_SIZE,
        "callbacks": "CosineAnnealingLR",
        "callback_kwargs": {"T_max": epoch_count},
    }
