"""The measures of recurrence quantification, and their derivation from the line counts."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ivts_gpu.ops.array_interop import Array, convert_to_input_type, get_full_support_device

from .counts import CountKind

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class RecurrenceMeasures:
    """Hold the result of `recurrence_quantification`: one array for each measure.

    Each has the shape (n, [windows], [channels], [d]). The `max_*` measures are int64, and the
    others float64. A measure of lines is 0 if there are none. If a plot has no valid pair, its
    float64 measures are NaN.

    Attributes:
        recurrence_rate: The fraction of the valid pairs that recur.
        determinism: The fraction of the recurrences that lie on diagonal lines.
        mean_diagonal_length: The mean length of those lines.
        max_diagonal_length: The maximum length, whatever `min_diagonal_length` is.
        divergence: 1 / `max_diagonal_length`, which is infinite without lines.
        diagonal_entropy: The Shannon entropy of the lengths of diagonal lines, in nats.
        laminarity: The fraction of the recurrences that lie on vertical lines.
        trapping_time: The mean length of those lines.
        max_vertical_length: The maximum length, whatever `min_vertical_length` is.
        vertical_entropy: The entropy of the lengths of vertical lines.
        mean_recurrence_time: The mean length of the vertical runs of pairs that do not recur.
        max_recurrence_time: The maximum length of those runs.
        recurrence_time_entropy: The entropy of their lengths.
        trend: The least-squares slope of the recurrence rate against the lag |row − column|, from
            lag 1 to 90% of the maximum lag that has a valid pair.
        diagonal_histogram: With `histograms=True`, the int64 count of the lines of each length from
            0 to N, on a last axis. Otherwise None.
        vertical_histogram: The same for vertical lines.
        recurrence_time_histogram: The same for recurrence times.
        recurrence_rate_by_lag: With `histograms=True`, the recurrence rate at each lag from 0 to
            N − 1, on a last axis. It is NaN where a lag has no valid pair.
        axes: The name and the labels of each axis: "sample", and those of "window_start", "channel"
            and "variable" that the arrays have.

    Example:
        >>> import ivts_gpu as iv
        >>> measures = iv.recurrence_quantification(torch.ones(3, 10, 2), sweep=[0.1, 0.2])
        >>> measures.axes
        {'sample': range(0, 3), 'channel': range(0, 2)}
        >>> measures.to_dataframe().shape
        (6, 14)
    """

    recurrence_rate: Array
    determinism: Array
    mean_diagonal_length: Array
    max_diagonal_length: Array
    divergence: Array
    diagonal_entropy: Array
    laminarity: Array
    trapping_time: Array
    max_vertical_length: Array
    vertical_entropy: Array
    mean_recurrence_time: Array
    max_recurrence_time: Array
    recurrence_time_entropy: Array
    trend: Array
    diagonal_histogram: Array = field(default=None, repr=False)
    vertical_histogram: Array = field(default=None, repr=False)
    recurrence_time_histogram: Array = field(default=None, repr=False)
    recurrence_rate_by_lag: Array = field(default=None, repr=False)
    axes: dict[str, range] = field(repr=False)

    def to_dataframe(self) -> "pd.DataFrame":
        """Return a row for each plot, indexed by `axes`, and a column for each measure."""
        import pandas as pd

        index = pd.MultiIndex.from_product(list(self.axes.values()), names=list(self.axes))
        return pd.DataFrame(
            {
                name: torch.from_dlpack(getattr(self, name)).numpy(force=True).ravel()
                for name in MEASURE_NAMES
            },
            index if index.nlevels > 1 else index.get_level_values(0),
        )


MEASURE_NAMES = tuple(item.name for item in fields(RecurrenceMeasures) if item.repr)


def compute_measures(counts: Tensor, min_diagonal_length: int, min_vertical_length: int) -> Tensor:
    """Return (image_count, len(MEASURE_NAMES)) in float64, without synchronizing with the device.

    csrc/cpu/lines/measures.h implements it natively.
    """
    counts = counts.to(get_full_support_device(counts.device)).double()
    lengths = torch.arange(counts.shape[2], dtype=counts.dtype, device=counts.device)
    histograms = counts[:, : CountKind.RECURRENT_PIXELS]
    recurrent, valid = counts[:, CountKind.RECURRENT_PIXELS], counts[:, CountKind.VALID_PIXELS]

    pixel_counts = histograms @ lengths
    max_lengths = histograms.sign().mul_(lengths).amax(2)
    histograms[:, CountKind.DIAGONAL_LINES, :min_diagonal_length] = 0
    histograms[:, CountKind.VERTICAL_LINES, :min_vertical_length] = 0
    line_pixel_counts, line_counts = histograms @ lengths, histograms.sum(2).clamp_(min=1)
    fractions = line_pixel_counts / pixel_counts.clamp_(min=1)
    entropies = torch.special.entr(histograms / line_counts[..., None]).sum(2)
    diagonal, vertical, white = torch.stack(
        [fractions, line_pixel_counts / line_counts, max_lengths, entropies]
    ).unbind(2)

    rate = recurrent.sum(1) / valid.sum(1)
    divergence = 1 / max_lengths[:, CountKind.DIAGONAL_LINES]
    trend = _compute_trend(recurrent[:, 1:], valid[:, 1:], lengths[1:])
    return torch.stack(
        [rate, *diagonal[:3], divergence, diagonal[3], *vertical, *white[1:], trend], 1
    )


def build_result(arrays: dict[str, Tensor], axes: dict[str, range], x: Array) -> RecurrenceMeasures:
    """Return `arrays` with the shape of `axes` and the array type of `x`.

    `arrays["values"]` is from `compute_measures`, and any others are from `extract_histograms`.
    """
    shape = tuple(map(len, axes.values()))
    values = arrays["values"].T.contiguous().view(len(MEASURE_NAMES), *shape)
    # The recurrence rate is NaN if there is no valid pair.
    floats = convert_to_input_type(values.masked_fill(values[0].isnan(), torch.nan), x)
    integers = convert_to_input_type(values.long(), x)
    return RecurrenceMeasures(
        **{
            name: (integers if name.startswith("max_") else floats)[index]
            for index, name in enumerate(MEASURE_NAMES)
        },
        **{
            name: convert_to_input_type(array.unflatten(0, shape).contiguous(), x)
            for name, array in arrays.items()
            if name != "values"
        },
        axes=axes,
    )


def extract_histograms(counts: Tensor) -> dict[str, Tensor]:
    """Return the optional arrays of RecurrenceMeasures, each with the first axis image_count."""
    counts = counts.to(get_full_support_device(counts.device))
    recurrent, valid = counts[:, CountKind.RECURRENT_PIXELS :, :-1].double().unbind(1)
    return {
        "diagonal_histogram": counts[:, CountKind.DIAGONAL_LINES],
        "vertical_histogram": counts[:, CountKind.VERTICAL_LINES],
        "recurrence_time_histogram": counts[:, CountKind.WHITE_LINES],
        "recurrence_rate_by_lag": recurrent / valid,
    }


def _compute_trend(recurrent: Tensor, valid: Tensor, lags: Tensor) -> Tensor:
    """Return the slope of `recurrent / valid` against `lags`, or 0 if under two lags are usable."""
    # The largest lags have few pairs, and their noisy rates would dominate the slope.
    weights = valid.sign()
    weights *= 10 * lags <= 9 * (weights * lags).amax(1, keepdim=True)
    mean_lag = weights @ lags / weights.sum(1).clamp_(min=1)
    deviations = weights.mul_(lags - mean_lag[:, None])
    covariance = (recurrent / valid.clamp(min=1)).mul_(deviations).sum(1)
    return (covariance / deviations.square_().sum(1)).nan_to_num_(0)
