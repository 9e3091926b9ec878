"""The weights of the views, fitted on held-out scores, and the calibration error."""

import numpy as np
from scipy.optimize import minimize

MIN_SHRINKAGE_FACTOR = 0.01  # above 0, so that the probabilities still rank the windows


def fit_view_weights(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, log_prior: np.ndarray
) -> np.ndarray:
    """Return positive view weights that minimize the weighted cross-entropy of `labels` (n,).

    The logits are `scores @ view_weights + log_prior`, with `scores` (n, classes, views). The
    weights thus also calibrate, and near 0 they leave the class frequencies.
    """
    scores = np.ascontiguousarray(scores.T, float)  # NumPy reduces a short last axis slowly
    # Few series cannot determine all weights. The prior is therefore centred on each view's own
    # inverse temperature, reduced for a view that is worse on its own than the best.
    single_fits = [_fit_weights(view[None], labels, weights, log_prior) for view in scores]
    inverse_temperatures = np.concatenate([view_weights for view_weights, _ in single_fits])
    inverse_squared_losses = np.array([loss + 1e-6 for _, loss in single_fits]) ** -2
    centres = inverse_temperatures * inverse_squared_losses / inverse_squared_losses.mean()
    return centres * _fit_weights(scores * centres[:, None, None], labels, weights, log_prior)[0]


def compute_shrinkage_factor(
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    log_prior: np.ndarray,
    blocks: np.ndarray,
) -> float:
    """Return the factor in (0, 1] of the view weights that the evidence for any skill supports.

    `fit_view_weights` takes its samples to be independent, which overlapping windows are not. The
    factor is James and Stein's 1 - 1/t². Its t statistic is that of the log-likelihood's slope from
    `log_prior` along the held-out `scores` (n, classes), with each of `blocks` (n,) as one sample.
    """
    slopes = scores[np.arange(len(labels)), labels] - scores @ np.exp(log_prior)
    sums = np.bincount(np.unique(blocks, return_inverse=True)[1], weights * slopes)
    if len(sums) < 2 or sums.mean() <= 0:
        return MIN_SHRINKAGE_FACTOR
    return max(float(1 - sums.var(ddof=1) / len(sums) / sums.mean() ** 2), MIN_SHRINKAGE_FACTOR)


def _fit_weights(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, log_prior: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the most probable weights of `scores` (views, classes, n), and their loss.

    The prior is log-normal, at 1 / views.
    """
    view_count, class_count, sample_count = scores.shape
    flat_scores, targets = scores.reshape(view_count, -1), (labels, np.arange(sample_count))

    def compute_loss_and_gradient(view_weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (view_weights @ flat_scores).reshape(class_count, -1) + log_prior[:, None]
        logits -= logits.max(0)
        residuals = np.exp(logits)
        totals = residuals.sum(0)
        residuals *= weights / totals
        residuals[targets] -= weights
        return weights @ (np.log(totals) - logits[targets]), flat_scores @ residuals.ravel()

    def compute_objective_and_gradient(logs: np.ndarray) -> tuple[float, np.ndarray]:
        view_weights, mean = np.exp(logs) / view_count, logs.mean()
        loss, gradient = compute_loss_and_gradient(view_weights)
        penalty = np.square(logs - mean).sum() + mean**2
        return loss + penalty, gradient * view_weights + 2 * (logs - mean + mean / view_count)

    start, bounds = np.zeros(view_count), [(-20, 20)] * view_count
    logs = minimize(compute_objective_and_gradient, start, jac=True, bounds=bounds, tol=1e-6).x
    view_weights = np.exp(logs) / view_count
    return view_weights, compute_loss_and_gradient(view_weights)[0]


def compute_calibration_error(
    probabilities: np.ndarray, labels: np.ndarray, bin_count: int = 10
) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy in bins.

    `labels` holds the column of each sample's class.
    """
    confidence, is_correct = probabilities.max(1), probabilities.argmax(1) == labels
    bin_indices = np.minimum((confidence * bin_count).astype(int), bin_count - 1)
    return float(np.abs(np.bincount(bin_indices, confidence - is_correct)).sum() / len(labels))
