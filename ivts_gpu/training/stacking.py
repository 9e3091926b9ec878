"""The last stage of a fit: the closed-form views, and the weights of all views."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ivts_gpu.models.ensemble import EnsembleClassifier
from ivts_gpu.training.autoregression import fit_autoregressive_view
from ivts_gpu.training.calibration import (
    MIN_SHRINKAGE_FACTOR,
    compute_shrinkage_factor,
    fit_view_weights,
)
from ivts_gpu.training.inference import compute_holdout_log_probs
from ivts_gpu.training.recency import fit_recency_view
from ivts_gpu.training.ridge import fit_ridge_view
from ivts_gpu.training.training_data import TrainingData

# Each fits its view on all series, and returns held-out scores (n, classes).
_VIEW_FITTERS: dict[str, Callable[[Any, TrainingData], Tensor]] = {
    "ridge": fit_ridge_view,
    "autoregression": fit_autoregressive_view,
    "recency": fit_recency_view,
}


@torch.no_grad()
def stack_views(network: EnsembleClassifier, data: TrainingData) -> float | None:
    """Complete `network`, whose members are trained, and return its held-out accuracy, if any."""
    network.log_prior.copy_(data.compute_class_frequencies().log())
    views = network.closed_form_views.items()
    scores = [_VIEW_FITTERS[name](view, data)[..., None] for name, view in views]
    holdout_masks = data.folds.holdout_mask
    if not holdout_masks.any():
        if data.time_blocks is not None:  # a forecast with no evidence of skill
            network.view_weights.mul_(MIN_SHRINKAGE_FACTOR)
        return None
    network_scores = compute_holdout_log_probs(network, data) - network.log_prior[:, None]
    all_scores, labels, weights, log_prior = (
        tensor.numpy(force=True)
        for tensor in (
            torch.cat([network_scores, *scores], 2),
            data.labels,
            data.weights,
            network.log_prior,
        )
    )

    def fit_weights(mask: np.ndarray) -> np.ndarray:
        return fit_view_weights(all_scores[mask], labels[mask], weights[mask], log_prior)

    any_holdout_mask = holdout_masks.any(0)
    view_weights, logit_offsets = fit_weights(any_holdout_mask), np.zeros(all_scores.shape[:2])
    # Each fold is scored with weights from the others, as weights fitted on it would be optimistic.
    for mask in holdout_masks:
        logit_offsets[mask] = all_scores[mask] @ fit_weights(any_holdout_mask & ~mask)
    logit_offsets, factor = logit_offsets[any_holdout_mask], 1.0
    if data.time_blocks is not None:
        factor = compute_shrinkage_factor(
            logit_offsets,
            labels[any_holdout_mask],
            weights[any_holdout_mask],
            log_prior,
            data.time_blocks[any_holdout_mask],
        )
    network.view_weights.copy_(torch.from_numpy(factor * view_weights))
    return float(
        np.mean((factor * logit_offsets + log_prior).argmax(1) == labels[any_holdout_mask])
    )
