"""The training data of one fit, on its device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ivts_gpu.models.steps import compute_valid_mask
from ivts_gpu.training.folds import Folds

MAX_STEPS_FOR_STATISTICS = 2**16


@dataclass
class TrainingData:
    x: Tensor  # (n, d, T, 2)
    labels: Tensor  # (n,) class indices
    weights: Tensor  # (n,) positive, with a mean of 1
    folds: Folds
    class_count: int
    time_blocks: np.ndarray | None = None  # (n,) periods with independent labels, of a forecast

    def compute_class_frequencies(self) -> Tensor:
        """Return the weighted fraction of each class, as (classes,)."""
        return self.weights @ self.make_one_hot_labels() / len(self.weights)

    def make_one_hot_labels(self) -> Tensor:
        return torch.eye(self.class_count, device=self.x.device)[self.labels]

    def get_fold_rows(self) -> list[tuple[Tensor, Tensor]]:
        """Return each fold's training and held-out row indices."""
        return [
            (self._to_rows(train_mask), self._to_rows(holdout_mask))
            for train_mask, holdout_mask in zip(*self.folds, strict=True)
        ]

    def sample_series(self) -> Tensor:
        """Return a random subset of the series with values, large enough to fit scalers."""
        rows = compute_valid_mask(self.x).any(1).nonzero()[:, 0]
        count = max(MAX_STEPS_FOR_STATISTICS // self.x.shape[2], 16)
        return self.x[rows[torch.randperm(len(rows))[:count]]]

    def _to_rows(self, mask: np.ndarray) -> Tensor:
        return torch.from_numpy(np.flatnonzero(mask)).to(self.x.device)
