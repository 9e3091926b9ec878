"""Batched inference with bounded memory."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ivts_gpu.models.batching import compute_batch_size
from ivts_gpu.models.ensemble import EnsembleClassifier
from ivts_gpu.models.filters import RidgeView
from ivts_gpu.training.training_data import TrainingData


@torch.no_grad()
def apply_in_batches(
    function: Callable[[Tensor], Tensor],
    network: EnsembleClassifier,
    x: Tensor,
    progress: bool = False,
) -> Tensor:
    """Return `function` of each batch of `x`, concatenated on the device of `network`."""
    if len(x) == 0:
        return function(x.new_zeros(1, *x.shape[1:], device=network.device))[:0]
    batches = x.split(_choose_batch_size(network, x))
    bar = tqdm(batches, "predicting", unit="batch", disable=not progress, delay=1, leave=False)
    return torch.cat([function(batch.to(network.device)) for batch in bar])


@torch.no_grad()
def compute_holdout_log_probs(network: EnsembleClassifier, data: TrainingData) -> Tensor:
    """Return log-probabilities (n, classes, image views) from the fold that holds out each series.

    The rows of other series are 0.
    """
    x, holdout_mask = data.x, data.folds.holdout_mask
    # Each fold's held-out rows come first; the rest is padding to a common length.
    order = np.argsort(~holdout_mask, axis=1, kind="stable")[:, : holdout_mask.sum(1).max()]
    rows = torch.from_numpy(order).to(x.device)
    is_held_out = torch.from_numpy(np.take_along_axis(holdout_mask, order, 1)).to(x.device)
    log_probs = [
        network.compute_member_log_probs(*network.compute_images(x[batch_rows]))
        for batch_rows in rows.split(_choose_batch_size(network, x), 1)
    ]
    scores = torch.zeros(len(x), *log_probs[0].shape[2:], device=x.device)
    scores[rows[is_held_out]] = torch.cat(log_probs, 1)[is_held_out]
    return scores


def _choose_batch_size(network: EnsembleClassifier, x: Tensor) -> int:
    """Estimate the temporaries of one series from its images and its feature maps."""
    if len(x) == 1:
        return 1
    images, _ = network.compute_images(x[None, :1].to(network.device))
    value_count = max(4 * images.numel(), network.wsdan.backbone(images).numel())
    for view in network.closed_form_views.values():
        if isinstance(view, RidgeView):
            value_count = max(value_count, view.values_per_step * x.shape[2])
    return compute_batch_size(value_count, network.device)
