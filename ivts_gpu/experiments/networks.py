"""The image classifiers of Tables 1 and 3, and the density of their images."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.scores import score_predictions
from ivts_gpu.experiments.config import ExperimentConfig
from ivts_gpu.experiments.tasks import Task
from ivts_gpu.imaging.recurrence import recurrence_plot
from ivts_gpu.models.imagers.recurrence import UninformativeImagesWarning
from ivts_gpu.ops.operands import KERNELS
from ivts_gpu.training.classifier import IntervalClassifier

THRESHOLD, RATE = math.pi / 18, 0.1
# With these settings, the adaptive baseline learns its coefficient in a few epochs.
SMALL_WSDAN = {
    "width": 16,
    "attention_maps": 8,
    "feature_scale": 10.0,
    "optimizer": "adamw",
    "learning_rate": 0.03,
    "batch_size": 32,
}


class ImageMethod(NamedTuple):
    name: str  # its value of --methods
    preset: str
    imaging: dict[str, Any]


def _build_image_methods() -> Iterator[tuple[str, ImageMethod]]:
    for suffix, imaging in {"at π/18": {"threshold": THRESHOLD}, "by rate": {"rate": RATE}}.items():
        for kernel in KERNELS:
            yield f"{kernel} {suffix}", ImageMethod(kernel, "paper", {"kernel": kernel} | imaging)
    for sharpness in (1, 5, 10, 15, 20):
        imaging = {"sharpness": sharpness, "threshold": THRESHOLD}
        yield f"adaptive, ν = {sharpness}", ImageMethod("adaptive", "adaptive", imaging)
    yield "default classifier", ImageMethod("default", "default", {})


IMAGE_METHODS = dict(_build_image_methods())  # by row name


def build_network_settings(
    method: ImageMethod, config: ExperimentConfig, is_simulated: bool
) -> dict[str, Any]:
    """Return the keywords of IntervalClassifier."""
    settings = {"preset": method.preset, "random_state": config.seed}
    if method.preset == "default":
        return settings | ({"epochs": config.default_epochs} if config.default_epochs else {})
    epochs = config.epochs if is_simulated else config.data_epochs
    settings |= {"backbone": config.backbone, "epochs": epochs}
    return settings | method.imaging | ({} if config.full_size else SMALL_WSDAN)


def fit_network(settings: dict[str, Any], data: Dataset, device: str) -> IntervalClassifier:
    # The table of pixel fractions reports blank images.
    with warnings.catch_warnings(action="ignore", category=UninformativeImagesWarning):
        return IntervalClassifier(**settings, device=device).fit(data)


def score_network(settings: dict[str, Any], task: Task, device: str) -> dict[str, Any]:
    predicted = fit_network(settings, task.train, device).predict(task.test.x)
    return score_predictions(task.test, predicted).to_dict()


def measure_pixel_fractions(imaging: dict[str, Any], task: Task) -> dict[str, float]:
    """Return the fractions of off-diagonal training pixels set, and of images with none."""
    x = task.train.x
    counts = []
    for batch in np.array_split(x, math.ceil(len(x) / 256)):
        images = recurrence_plot(batch, **imaging, dtype=bool)
        counts.append(np.count_nonzero(images, axis=(1, 2)) - images.trace(axis1=1, axis2=2))
    off_diagonal_counts, side = np.concatenate(counts), x.shape[2]
    return {
        "set": float(off_diagonal_counts.mean() / (side * (side - 1))),
        "blank": float(np.mean(off_diagonal_counts == 0)),
    }
