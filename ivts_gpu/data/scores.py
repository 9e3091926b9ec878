"""How well predicted labels match the true ones."""

import warnings
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from sklearn import metrics

from ivts_gpu.data.baselines import Baseline, compare_with_baselines, format_baselines
from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.labels import format_labels
from ivts_gpu.data.significance import compute_accuracy_interval, estimate_blocks_and_sample_size

_MIN_PROBABILITY = 1e-15  # keeps the log loss finite for a class that the model lacks


@dataclass(repr=False)
class Scores:
    """A confusion matrix, with true classes as rows, and the scores of each class.

    `per_class` has each class's `windows`, `precision`, `recall` and `f1`; None for 0 / 0.
    `log_loss`, `brier_score` and `auc` are None without probabilities. `periods` has the scores of
    each test period of a walk-forward evaluation, by its first time.
    """

    classes: list[str]
    confusion: np.ndarray
    independent_windows: int
    per_class: dict[str, dict[str, Any]]
    baselines: dict[str, Baseline]
    log_loss: float | None = None
    brier_score: float | None = None
    auc: float | None = None
    periods: dict[str, "Scores"] = field(default_factory=dict)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """Clopper and Pearson's 95% interval, for `independent_windows` trials."""
        return compute_accuracy_interval(self.accuracy, self.independent_windows)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return float(np.mean([c["recall"] for c in self.per_class.values() if c["windows"]]))

    def to_dict(self) -> dict[str, Any]:
        """Return all scores in types that JSON accepts."""
        return {
            "windows": int(self.confusion.sum()),
            "independent_windows": self.independent_windows,
            "accuracy": self.accuracy,
            "accuracy_interval": self.accuracy_interval,
            "balanced_accuracy": self.balanced_accuracy,
            "log_loss": self.log_loss,
            "brier_score": self.brier_score,
            "auc": self.auc,
            "baselines": {name: asdict(baseline) for name, baseline in self.baselines.items()},
            "periods": {start: scores.to_dict() for start, scores in self.periods.items()},
            "per_class": self.per_class,
            "classes": self.classes,
            "confusion": self.confusion.tolist(),
        }

    def __repr__(self) -> str:
        (low, high), total = self.accuracy_interval, self.confusion.sum()
        overlap = f", worth {self.independent_windows:,} independent ones"
        width = max(map(len, ["class", *self.classes]))
        lines = [
            f"accuracy {self.accuracy:.1%} (95% confidence: {low:.1%} to {high:.1%}) on {total:,} "
            f"windows{overlap if self.independent_windows < total else ''}",
            f"balanced accuracy {self.balanced_accuracy:.1%}",
        ]
        if self.log_loss is not None:
            auc = "undefined" if self.auc is None else f"{self.auc:.3f}"
            lines.append(
                f"log loss {self.log_loss:.3f}, Brier score {self.brier_score:.3f}, AUC {auc}"
            )
        for start, scores in self.periods.items():
            baselines = "".join(
                f", {name.replace('_', ' ')} {baseline.score:.1%}"
                for name, baseline in scores.baselines.items()
                if baseline.metric == "accuracy"
            )
            lines.append(f"from {start}: accuracy {scores.accuracy:.1%}{baselines}")
        lines += ["", *format_baselines(self.baselines), ""]
        lines.append(f"{'class':{width}}   windows precision    recall        F1")
        for label, class_scores in self.per_class.items():
            window_count, *ratios = class_scores.values()
            cells = [f"{window_count:,}", *("-" if r is None else f"{r:.1%}" for r in ratios)]
            lines.append(f"{label:{width}}" + "".join(f"{cell:>10}" for cell in cells))
        return "\n".join(lines)


def score_predictions(
    data: Dataset,
    predicted: np.ndarray,
    probabilities: np.ndarray | None = None,
    classes: np.ndarray | None = None,
) -> Scores:
    """Compare the labels `predicted`, of shape (n,), with `data.y`. 1, 1.0 and "1" are equal.

    `probabilities`, of shape (n, len(classes)), add the log loss, the Brier score and the AUC.
    """
    if len(predicted) != len(data) or not len(data):
        raise ValueError(f"cannot score {len(predicted)} predictions for {len(data)} windows")
    true, predicted = format_labels(data.labels), format_labels(predicted)
    log_losses, probability_scores = None, dict[str, Any]()
    if probabilities is not None:
        if classes is None or np.shape(probabilities) != (len(data), len(classes)):
            raise ValueError(
                f"probabilities must have shape ({len(data)}, len(classes)), got "
                f"{np.shape(probabilities)} and classes {classes}"
            )
        one_hot_labels = true[:, None] == format_labels(classes)
        log_losses, probability_scores = _score_probabilities(one_hot_labels, probabilities)

    names = np.union1d(true, predicted).tolist()
    if all(name.isdecimal() for name in names):
        names.sort(key=int)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about a single class
        confusion = metrics.confusion_matrix(true, predicted, labels=names)
    correct_mask = true == predicted
    blocks, independent_count = estimate_blocks_and_sample_size(data, correct_mask)
    baselines = compare_with_baselines(true, data.last_label, correct_mask, log_losses, blocks)
    per_class = _score_classes(true, predicted, names)
    return Scores(names, confusion, independent_count, per_class, baselines, **probability_scores)


def _score_classes(
    true: np.ndarray, predicted: np.ndarray, classes: list[str]
) -> dict[str, dict[str, Any]]:
    *ratios, window_counts = metrics.precision_recall_fscore_support(
        true, predicted, labels=classes, average=None, zero_division=np.nan
    )
    return {
        label: {"windows": int(window_counts[index])}
        | {
            name: None if np.isnan(values[index]) else float(values[index])
            for name, values in zip(("precision", "recall", "f1"), ratios, strict=True)
        }
        for index, label in enumerate(classes)
    }


def _score_probabilities(
    one_hot_labels: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return each window's log loss, and the scores. A row of `one_hot_labels` may be all False."""
    true_probabilities = np.sum(probabilities * one_hot_labels, axis=1)
    log_losses = -np.log(np.maximum(true_probabilities, _MIN_PROBABILITY))
    squared_errors = np.square(probabilities).sum(axis=1) - 2 * true_probabilities + 1
    class_aucs = [
        metrics.roc_auc_score(class_mask, column)
        for class_mask, column in zip(one_hot_labels.T, np.transpose(probabilities), strict=True)
        if class_mask.any() and not class_mask.all()
    ]
    return log_losses, {
        "log_loss": float(log_losses.mean()),
        "brier_score": float(squared_errors.mean() / 2),  # the usual scale for two classes
        "auc": float(np.mean(class_aucs)) if class_aucs else None,
    }
