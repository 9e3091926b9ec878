"""Scalers, whose statistics come from the training series."""

import torch
from torch import Tensor, nn

from ivts_gpu.models import statistics
from ivts_gpu.models.steps import propagate_missing


class RobustScaler(nn.Module):
    """Scale each variable by its median and median absolute deviation, to resist outliers."""

    offset: Tensor
    scale: Tensor

    def __init__(self, variable_count: int) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(variable_count, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(variable_count, dtype=torch.float64))

    def fit(self, x: Tensor) -> None:
        values = propagate_missing(x).double().movedim(1, -1)
        self.offset.copy_(statistics.compute_median(values).nan_to_num(0))
        self.scale.copy_(statistics.compute_median_magnitude(values - self.offset, minimum=0))

    def forward(self, x: Tensor) -> Tensor:
        """Scale `x` (n, d, ..., 2) to float32. Missing intervals become NaN."""
        shape = (-1, *[1] * (x.ndim - 2))
        values = (propagate_missing(x) - self.offset.view(shape)) / self.scale.view(shape)
        return values.clamp(-1e9, 1e9).float()


class StandardScaler(nn.Module):
    """Converts the channels on the last axis to bounded z-scores, and NaN to 0."""

    mean: Tensor
    inverse_std: Tensor

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channel_count))
        self.register_buffer("inverse_std", torch.ones(channel_count))

    def fit(self, values: Tensor) -> None:
        self.mean.copy_(statistics.compute_mean(values))
        self.inverse_std.copy_(statistics.compute_inverse_std(values - self.mean))

    def forward(self, values: Tensor) -> Tensor:
        scores = (values - self.mean).mul_(self.inverse_std).nan_to_num_(0)
        return scores.clamp_(-statistics.MAX_Z_SCORE, statistics.MAX_Z_SCORE)


class PointChannels(nn.Module):
    """Converts intervals to standardized point series, the input of the closed-form views.

    The channels are each variable's centre and width. If `is_extended`, they are followed by its
    bounds, and by the first differences of all four.
    """

    def __init__(self, variable_count: int, is_extended: bool) -> None:
        super().__init__()
        self.is_extended = is_extended
        self.channel_count = (8 if is_extended else 2) * variable_count
        self.variable_scaler = RobustScaler(variable_count)
        self.channel_scaler = StandardScaler(self.channel_count)

    def fit(self, x: Tensor) -> None:
        self.variable_scaler.fit(x)
        self.channel_scaler.fit(self._compute_channels(x))

    def forward(self, x: Tensor) -> Tensor:
        """Return (n, T, channels) for `x` (n, d, T, 2), with 0 for a missing value."""
        return self.channel_scaler(self._compute_channels(x))

    def _compute_channels(self, x: Tensor) -> Tensor:
        lower, upper = self.variable_scaler(x).permute(3, 0, 2, 1).unbind()
        channels = torch.cat([(lower + upper) / 2, upper - lower], 2)
        if self.is_extended:
            channels = torch.cat([channels, lower, upper], 2)
            channels = torch.cat([channels, channels.diff(dim=1, prepend=channels[:, :1])], 2)
        return statistics.compress_tails(channels)
