"""The planes of a multichannel image. Each encoder returns (n, rows or 1, steps, channels)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ivts_gpu.imaging.fields import compute_angular_factors, compute_transition_probabilities
from ivts_gpu.imaging.normalization import (
    DEFAULT_BIN_COUNT,
    Bounds,
    compute_bin_edges,
    compute_value_range,
)
from ivts_gpu.models import statistics
from ivts_gpu.models.imagers.pairs import StepPairs

RECURRENCE_THRESHOLD = 0.05  # a fraction of the median distance


class ChannelEncoder(nn.Module):
    """Computes `channel_count` channels for each pair of steps, with NaN where one is missing."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.channel_count = channel_count

    def fit(self, pairs: StepPairs) -> None:
        """Compute the encoder's statistics, if it has any, from pairs of the training series."""


class MedianScaledEncoder(ChannelEncoder):
    """Applies `transform` to the result of `measure`, divided by its median training magnitude."""

    median: Tensor

    def __init__(
        self,
        channel_count: int,
        measure: Callable[[StepPairs], Tensor],
        transform: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__(channel_count)
        self.measure, self.transform = measure, transform
        self.register_buffer("median", torch.ones(channel_count))

    def fit(self, pairs: StepPairs) -> None:
        self.median.copy_(statistics.compute_median_magnitude(self.measure(pairs)))

    def forward(self, pairs: StepPairs) -> Tensor:
        return self.transform(self.measure(pairs) / self.median)


class LevelEncoder(ChannelEncoder):
    """Whitened centres and widths: classes often differ in a small contrast between them.

    If `is_local`, each anchor is first averaged with its paired steps.
    """

    mean: Tensor
    whitening: Tensor

    def __init__(self, variable_count: int, is_local: bool) -> None:
        super().__init__(2 * variable_count)
        self.is_local = is_local
        self.register_buffer("mean", torch.zeros(self.channel_count))
        self.register_buffer("whitening", torch.eye(self.channel_count))

    def fit(self, pairs: StepPairs) -> None:
        levels = _compute_levels(pairs.anchor_values)
        self.mean.copy_(statistics.compute_mean(levels))
        self.whitening.copy_(statistics.compute_zca_matrix(levels - self.mean))

    def forward(self, pairs: StepPairs) -> Tensor:
        intervals = pairs.values.nanmean(2, keepdim=True) if self.is_local else pairs.anchor_values
        return (_compute_levels(intervals) - self.mean).nan_to_num(0) @ self.whitening


class LagEncoder(ChannelEncoder):
    """The one-hot index in `lags` of the offset between the two steps."""

    lags: Tensor

    def __init__(self, lags: Tensor) -> None:
        super().__init__(len(lags))
        self.register_buffer("lags", lags, persistent=False)

    def forward(self, pairs: StepPairs) -> Tensor:
        offsets = (pairs.indices[:, 1:] - pairs.indices[:, :1]).abs()
        return (offsets[..., None] == self.lags).float()


class TimeEncoder(ChannelEncoder):
    """The anchor's index, clamped to the length of the training series."""

    max_time_index: Tensor

    def __init__(self) -> None:
        super().__init__(1)
        self.register_buffer("max_time_index", torch.tensor(0))

    def fit(self, pairs: StepPairs) -> None:
        self.max_time_index.fill_(pairs.x.shape[2] - 1)

    def forward(self, pairs: StepPairs) -> Tensor:
        return pairs.indices[:, :1, :, None].minimum(self.max_time_index).float()


class AngularFieldEncoder(ChannelEncoder):
    """Each bound's Gramian angular field, on the value range of the training set."""

    scale: Tensor

    def __init__(self, variable_count: int, method: str) -> None:
        super().__init__(2 * variable_count)
        self.method = method
        self.register_buffer("scale", torch.zeros(1, variable_count, 2))

    def fit(self, pairs: StepPairs) -> None:
        self.scale.copy_(compute_value_range(_concatenate_anchors(pairs)))

    def forward(self, pairs: StepPairs) -> Tensor:
        factors = compute_angular_factors(
            Bounds.from_batch(pairs.values.flatten(2, 3)), self.scale, self.method
        )
        anchors, paired = (factor.unflatten(-1, pairs.indices.shape[1:]) for factor in factors)
        return _convert_field((anchors[..., :1, :] * paired[..., 1:, :]).sum(3), pairs)


class MarkovFieldEncoder(ChannelEncoder):
    """Each bound's Markov transition field of the complete series, in the training set's bins."""

    edges: Tensor

    def __init__(self, variable_count: int) -> None:
        super().__init__(2 * variable_count)
        self.register_buffer("edges", torch.zeros(1, variable_count, DEFAULT_BIN_COUNT - 1))

    def fit(self, pairs: StepPairs) -> None:
        self.edges.copy_(
            compute_bin_edges(_concatenate_anchors(pairs), DEFAULT_BIN_COUNT).nan_to_num(0)
        )

    def forward(self, pairs: StepPairs) -> Tensor:
        n, d, length, _ = pairs.x.shape
        states, rows = compute_transition_probabilities(
            Bounds.from_batch(pairs.scaler(pairs.x)), self.edges.expand(n, -1, -1)
        )
        indices = pairs.indices.clamp(max=length - 1)[:, None, None].expand(-1, d, 2, -1, -1)
        pixels = states.gather(3, indices[..., 0, :])[..., None, :] * length + indices[..., 1:, :]
        field = rows.flatten(3).gather(3, pixels.flatten(3)).view(pixels.shape)
        return _convert_field(field, pairs)


# Each factory takes the variable count, the kernel count and the lags.
ENCODER_FACTORIES: dict[str, Callable[[int, int, Tensor], ChannelEncoder]] = {
    "distance": lambda d, k, _: MedianScaledEncoder(k * d, _get_distances, _apply_magnitude_log),
    "recurrence": lambda d, k, _: MedianScaledEncoder(k * d, _get_distances, _apply_threshold),
    "change": lambda d, *_: MedianScaledEncoder(2 * d, _compute_changes, _apply_signed_log),
    "last_change": lambda d, *_: MedianScaledEncoder(
        2 * d, _compute_last_changes, _apply_signed_log
    ),
    "level": lambda d, *_: LevelEncoder(d, is_local=False),
    "local_level": lambda d, *_: LevelEncoder(d, is_local=True),
    "width": lambda d, *_: MedianScaledEncoder(d, _compute_widths, _apply_magnitude_log),
    "lag": lambda _, __, lags: LagEncoder(lags),
    "time": lambda *_: TimeEncoder(),
    "angular_summation": lambda d, *_: AngularFieldEncoder(d, "summation"),
    "angular_difference": lambda d, *_: AngularFieldEncoder(d, "difference"),
    "markov": lambda d, *_: MarkovFieldEncoder(d),
}


def _get_distances(pairs: StepPairs) -> Tensor:
    return pairs.distances


def _compute_changes(pairs: StepPairs) -> Tensor:
    return _move_variables_last(pairs.paired_values - pairs.anchor_values)


def _compute_last_changes(pairs: StepPairs) -> Tensor:
    previous_values = pairs.gather_scaled(pairs.indices[:, :1] - 1)
    return _move_variables_last(pairs.anchor_values - previous_values)


def _compute_widths(pairs: StepPairs) -> Tensor:
    return _move_variables_last(pairs.anchor_values.diff())


def _compute_levels(intervals: Tensor) -> Tensor:
    """Return the centres and then the widths of `intervals` (n, d, rows, steps, 2) as channels."""
    lower, upper = intervals.permute(4, 0, 2, 3, 1).unbind()
    return statistics.compress_tails(torch.cat([(lower + upper) / 2, upper - lower], -1))


def _apply_threshold(distances: Tensor) -> Tensor:
    return torch.where(distances.isnan(), distances, (distances <= RECURRENCE_THRESHOLD).float())


def _apply_signed_log(values: Tensor) -> Tensor:
    return torch.log1p(values.abs()) * values.sign()


def _apply_magnitude_log(magnitudes: Tensor) -> Tensor:
    """Apply a logarithm with twice the resolution near 0, where most magnitudes are."""
    return _apply_signed_log(2 * magnitudes)


def _concatenate_anchors(pairs: StepPairs) -> Bounds:
    return Bounds.from_batch(pairs.anchor_values.transpose(0, 1).flatten(1, 3)[None])


def _move_variables_last(values: Tensor) -> Tensor:
    """Convert (n, d, rows, steps, k) to (n, rows, steps, d·k)."""
    return values.movedim(1, 3).flatten(3)


def _convert_field(field: Tensor, pairs: StepPairs) -> Tensor:
    """Convert `field` (n, d, 2, rows, steps) to channels."""
    channels = _move_variables_last(field.movedim(2, -1))
    return channels.masked_fill(_compute_changes(pairs).isnan(), torch.nan)
