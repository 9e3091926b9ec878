"""The predictions that need no model, and whether a model differs from them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ivts_gpu.data.labels import format_labels
from ivts_gpu.data.significance import SIGNIFICANCE_LEVEL, compute_p_value

Verdict = Literal["better", "worse", "not distinguishable"]


@dataclass
class Baseline:
    """A baseline's score, and the result of comparing the model with it."""

    metric: Literal["accuracy", "log_loss"]
    score: float
    p_value: float
    verdict: Verdict


def compare_with_baselines(
    labels: np.ndarray,
    last_labels: np.ndarray | None,
    correct_mask: np.ndarray,
    log_losses: np.ndarray | None,
    blocks: np.ndarray,
) -> dict[str, Baseline]:
    """Compare a model's `correct_mask` and `log_losses`, all of shape (n,), with each baseline's.

    The majority class and the frequencies are those of `labels` themselves, so that no constant
    prediction scores better.
    """
    classes, class_indices, counts = np.unique(labels, return_inverse=True, return_counts=True)
    majority_label = classes[counts.argmax()]
    predictions = {"majority_class": majority_label}
    if last_labels is not None:
        last_labels = format_labels(last_labels)
        predictions["last_known_label"] = np.where(last_labels == "", majority_label, last_labels)
    baselines = {}
    for name, predicted in predictions.items():
        baseline_correct = (predicted == labels).astype(float)
        baselines[name] = Baseline(
            "accuracy",
            float(baseline_correct.mean()),
            *_test_gains(correct_mask - baseline_correct, blocks),
        )
    if log_losses is not None:
        losses = np.log(len(labels) / counts)[class_indices]
        result = _test_gains(losses - log_losses, blocks)
        baselines["class_frequencies"] = Baseline("log_loss", float(losses.mean()), *result)
    return baselines


def format_baselines(baselines: dict[str, Baseline]) -> list[str]:
    """Return a table of `baselines`, and a conclusion about the accuracy."""
    lines = [f"{'baseline':18}{'score':>16}   p-value   the model is"]
    names: dict[Verdict, list[str]] = {"better": [], "not distinguishable": [], "worse": []}
    for key, baseline in baselines.items():
        name, score = key.replace("_", " "), f"log loss {baseline.score:.3f}"
        if baseline.metric == "accuracy":
            score = f"accuracy {baseline.score:.1%}"
            names[baseline.verdict].append(f"the {name}")
        lines.append(f"{name:18}{score:>16}{baseline.p_value:10.2g}   {baseline.verdict}")
    clauses = [
        f"{verdict} {'from' if verdict == 'not distinguishable' else 'than'} {' and '.join(group)}"
        for verdict, group in names.items()
        if group
    ]
    return [*lines, f"In accuracy, the model is {', but '.join(clauses)}."]


def _test_gains(gains: np.ndarray, blocks: np.ndarray) -> tuple[float, Verdict]:
    if (p_value := compute_p_value(gains, blocks)) > SIGNIFICANCE_LEVEL:
        return p_value, "not distinguishable"
    return p_value, "better" if gains.sum() > 0 else "worse"
