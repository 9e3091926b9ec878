"""Scores of a classifier on windows that it was not trained on."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import clone

from ivts_gpu.data.compatibility import check_target
from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.labels import format_labels, match_letter_case
from ivts_gpu.data.scores import Scores, score_predictions
from ivts_gpu.data.walk_forward import WalkForwardSplit

if TYPE_CHECKING:
    from ivts_gpu.training.classifier import IntervalClassifier


def evaluate_model(model: "IntervalClassifier", data: Dataset) -> Scores:
    """Return the scores of `model` on all windows of `data`."""
    check_target(data.preparation, model.preparation_)
    if data.label_time is not None:  # a spreadsheet saves the target True as TRUE
        data = replace(data, y=match_letter_case(data.labels, model.classes_))
        if data.last_label is not None:
            data.last_label = match_letter_case(data.last_label, model.classes_)
    expected, actual = (np.unique(format_labels(y)).tolist() for y in (model.classes_, data.labels))
    if set(expected).isdisjoint(actual):
        raise ValueError(
            f"the model has the classes {expected[:10]}, but the data is labelled {actual[:10]}; "
            "label it with `ivts prepare --names`, `--label` or `--target`"
        )
    return _score_probabilities(data, model.predict_proba(data), model.classes_)


def evaluate_walk_forward(model: "IntervalClassifier", data: Dataset, split_count: int) -> Scores:
    """Fit a clone of `model` before each test period, and score all of their predictions."""
    classes = np.unique(data.labels)
    probabilities, test_mask = np.zeros((len(data), len(classes))), np.zeros(len(data), bool)
    periods = []
    for train_indices, test_indices in WalkForwardSplit(data, split_count).split():
        test = data[test_indices]
        test_classes, test_probabilities = _fit_and_predict(model, data[train_indices], test)
        columns = np.searchsorted(classes, test_classes)  # a class may first occur later
        probabilities[np.ix_(test_indices, columns)] = test_probabilities
        test_mask[test_indices] = True
        first_time = test_indices[0] if test.start is None else test.start.min()
        periods.append(
            (str(first_time), _score_probabilities(test, test_probabilities, test_classes))
        )
    scores = _score_probabilities(data[test_mask], probabilities[test_mask], classes)
    scores.periods = dict(periods)
    return scores


def exclude_training_period(model: "IntervalClassifier", data: Dataset, is_raw: bool) -> Dataset:
    """Return the windows of `data` that are outside the period that `model` was trained on.

    A `Dataset` for a model that does not forecast is the user's own selection, and is kept.
    """
    period = model.training_period_
    if period and period.is_forecast and not period.can_compare_times(data):
        warnings.warn(
            f"the times of some windows are not comparable with the training period, {period}; "
            "if they overlap it, the scores are optimistic",
            stacklevel=3,
        )
    if period is None or not (count := int((mask := period.find_overlaps(data)).sum())):
        return data
    problem = f"{count:,} of {len(data):,} windows do not follow the training period, {period}"
    if not period.is_forecast and not is_raw:
        warnings.warn(f"{problem}, so the scores may be optimistic", stacklevel=3)
        return data
    if count == len(data):
        raise ValueError(
            f"{problem}; pass later data, or set `walk_forward=3` to train again before each test "
            "period, or `all_windows=True` for optimistic scores"
        )
    warnings.warn(f"{problem}, and are not scored", stacklevel=3)
    return data[~mask]


def _fit_and_predict(
    model: "IntervalClassifier", train: Dataset, test: Dataset
) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes of `train`, and their probabilities for `test` from a clone of `model`."""
    classes = np.unique(train.labels)
    if len(classes) == 1:
        message = f"all training windows of a split are {str(classes[0])!r}, so it predicts that"
        warnings.warn(message, stacklevel=4)
        return classes, np.ones((len(test), 1))
    refitted = clone(model).set_params(early_stopping=None, checkpoint=None)
    if isinstance(weights := model.class_weight, Mapping):
        refitted.class_weight = {label: weights[label] for label in weights if label in classes}
    return classes, refitted.fit(train).predict_proba(test)


def _score_probabilities(data: Dataset, probabilities: np.ndarray, classes: np.ndarray) -> Scores:
    return score_predictions(data, classes[probabilities.argmax(axis=1)], probabilities, classes)
