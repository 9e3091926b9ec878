"""Fitting the recency view by logistic regression, with its penalty selected on the folds."""

import warnings

import numpy as np
import torch
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from ivts_gpu.models.batching import compute_batch_size
from ivts_gpu.models.recency import RecencyView
from ivts_gpu.training.training_data import TrainingData

PENALTIES = (1.0, 30.0, 1000.0)  # the first is used if no series is held out
PSEUDO_SAMPLE_WEIGHT = 0.5


def fit_recency_view(view: RecencyView, data: TrainingData) -> Tensor:
    """Fit `view` on all of `data`, and return the held-out scores (n, classes) of its folds."""
    x = data.x
    view.channels.fit(data.sample_series())
    batch_size = compute_batch_size(2 * view.head.in_features * x.shape[2], x.device)
    means = torch.cat([view.compute_means(batch) for batch in x.split(batch_size)])
    view.feature_scaler.fit(means)
    features, labels, weights, log_prior = (
        tensor.numpy(force=True)
        for tensor in (
            view.feature_scaler(means).double(),
            data.labels,
            data.weights,
            data.compute_class_frequencies().log(),
        )
    )

    def fit_rows(rows: np.ndarray | slice, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        return _fit_logistic(features[rows], labels[rows], weights[rows], data.class_count, penalty)

    logits = np.zeros((len(PENALTIES), len(x), data.class_count))
    for train_mask, holdout_mask in zip(*data.folds, strict=True):
        for index, penalty in enumerate(PENALTIES if holdout_mask.any() else ()):
            coefficients, intercepts = fit_rows(train_mask, penalty)
            logits[index, holdout_mask] = features[holdout_mask] @ coefficients.T + intercepts
    best_index = np.argmax(log_softmax(logits, 2)[:, np.arange(len(x)), labels] @ weights)

    coefficients, intercepts = fit_rows(slice(None), PENALTIES[best_index])
    view.head.weight.copy_(torch.from_numpy(coefficients))
    view.head.bias.copy_(torch.from_numpy(intercepts - log_prior))
    return torch.from_numpy(logits[best_index] - log_prior).float().to(x.device)


def _fit_logistic(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, class_count: int, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients (classes, features) and the intercepts (classes,)."""
    # A pseudo-sample of each class at the mean gives a finite score to a class that a fold lacks.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=1 / penalty).fit(
            np.pad(features, ((0, class_count), (0, 0))),
            np.r_[labels, np.arange(class_count)],
            np.pad(weights, (0, class_count), constant_values=PSEUDO_SAMPLE_WEIGHT),
        )
    padding = (class_count - len(model.coef_), 0)  # two classes have one row
    return np.pad(model.coef_, (padding, (0, 0))), np.pad(model.intercept_, padding)
