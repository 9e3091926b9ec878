"""The recency view: a linear model of the last steps, which the other views pool with the rest."""

import torch
from torch import Tensor, nn

from ivts_gpu.models.scaling import PointChannels, StandardScaler


class RecencyView(nn.Module):
    """Scores series by each channel's means over its last 1, 2, 4, ..., `step_count` valid steps.

    `training.recency` fits the scalers and `head`.
    """

    spans: Tensor

    def __init__(self, variable_count: int, class_count: int, step_count: int) -> None:
        super().__init__()
        powers = range(int(step_count - 1).bit_length())
        spans = torch.tensor([*(2.0**power for power in powers), float(step_count)])
        self.register_buffer("spans", spans, persistent=False)
        self.channels = PointChannels(variable_count, is_extended=False)
        feature_count = self.channels.channel_count * len(spans)
        self.feature_scaler = StandardScaler(feature_count)
        self.head = nn.Linear(feature_count, class_count)

    def compute_means(self, x: Tensor) -> Tensor:
        """Return the means (n, channels·spans) of `x` (n, d, T, 2)."""
        mask = x.isfinite().all(-1).float().repeat(1, 2, 1)  # for the centres and the widths
        later_counts = mask.sum(2, keepdim=True) - mask.cumsum(2)
        weights = mask[..., None] * (later_counts[..., None] < self.spans)
        sums = (self.channels(x).mT[..., None] * weights).sum(2)
        return (sums / weights.sum(2).clamp(min=1)).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores (n, classes) of `x` (n, d, T, 2)."""
        return self.head(self.feature_scaler(self.compute_means(x)))
