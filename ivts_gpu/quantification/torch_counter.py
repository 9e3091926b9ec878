"""The pure-torch implementation of the native line counters, which scans bands of rows."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ivts_gpu.ops import torch_backend
from ivts_gpu.ops.params import PlotParams

from .counts import CountKind, get_counts_shape
from .measures import compute_measures

_MAX_BAND_HEIGHT = 256  # `_skew_band` widens a band by twice its height


def measure_lines(params: PlotParams, min_lengths: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Return the counts of the hard images of `params`, and their `compute_measures`."""
    counts = count_lines(params)
    return counts, compute_measures(counts, *min_lengths)


def count_lines(params: PlotParams) -> Tensor:
    """Return the int64 counts of csrc/common/lines.h, with the shape `get_counts_shape`."""
    counts = params.x.new_zeros(get_counts_shape(params), dtype=torch.int64)
    row_count, column_count = params.row_count, params.column_count
    chunk_size = (
        torch_backend.CPU_CHUNK_SIZE if params.x.is_cpu else torch_backend.DEVICE_CHUNK_SIZE
    )
    band_height = min(max(chunk_size // max(len(counts) * column_count, 1), 1), _MAX_BAND_HEIGHT)
    row_mask = _compute_trajectory_mask(params, params.x)
    column_mask = _compute_trajectory_mask(params, params.column_series)
    # The lag of each diagonal, from the bottom left to the top right.
    lags = torch.arange(1 - row_count, column_count, device=counts.device).abs()
    diagonal_lengths = counts.new_zeros(len(counts), len(lags))
    vertical_lengths, white_lengths = counts.new_zeros(2, len(counts), column_count)

    for top in range(0, row_count, band_height):
        bottom = min(top + band_height, row_count)
        offsets = torch_backend.compute_offsets(params, (top, bottom))
        is_outside_window = offsets.abs() >= params.theiler_window
        valid = row_mask[:, top:bottom, None] & column_mask[:, None] & is_outside_window
        band = torch_backend.slice_band(params, (top, bottom))
        recurrent = torch_backend.run(band).reshape(band.full_shape).flatten(0, 2) & valid
        _extend_lines(recurrent, vertical_lengths, counts[:, CountKind.VERTICAL_LINES])
        _extend_lines(valid & ~recurrent, white_lengths, counts[:, CountKind.WHITE_LINES])

        diagonals = slice(row_count - bottom, len(lags) - top)
        valid, recurrent = _skew_band(valid), _skew_band(recurrent)
        counts[:, CountKind.VALID_PIXELS].index_add_(1, lags[diagonals], valid.sum(1))
        counts[:, CountKind.RECURRENT_PIXELS].index_add_(1, lags[diagonals], recurrent.sum(1))
        if params.other is None:
            recurrent = recurrent & (lags[diagonals] > 0)
        _extend_lines(
            recurrent, diagonal_lengths[:, diagonals], counts[:, CountKind.DIAGONAL_LINES]
        )

    # Bin l holds the lines of at least l pixels so far.
    histograms = counts[:, : CountKind.RECURRENT_PIXELS]
    histograms -= pad(histograms[..., 1:], (0, 1))
    histograms[..., 0] = 0
    return counts


def _compute_trajectory_mask(params: PlotParams, series: Tensor) -> Tensor:
    """Return (image_count, trajectory_count): True where no bound of a trajectory is missing."""
    span = (params.dimension - 1) * params.time_delay + 1
    mask = series.isfinite().all(3).unfold(2, span, 1)[..., :: params.time_delay].all(3)
    if params.is_joint:
        mask = mask.all(1, keepdim=True)
    return mask[:, None].expand(*params.full_shape[:3], -1).flatten(0, 2)


def _skew_band(band: Tensor) -> Tensor:
    """Return a view of (image_count, height, width) in which each diagonal is a column."""
    image_count, height, width = band.shape
    padded = pad(band, (height - 1, height - 1)).contiguous()
    strides = (padded.stride(0), padded.shape[2] + 1, 1)
    return padded.as_strided((image_count, height, width + height - 1), strides)


def _extend_lines(band: Tensor, open_lengths: Tensor, bins: Tensor) -> None:
    """Continue the lines of `open_lengths` down the columns of `band`, and update it in place.

    Adds 1 to `bins[l]` for each pixel that is the l-th of its line.
    """
    positions = torch.arange(1, band.shape[1] + 1, device=band.device)[:, None]
    lengths = positions - torch.where(band, -open_lengths[:, None], positions).cummax(1).values
    bins.scatter_add_(1, lengths.flatten(1), band.flatten(1).long())
    open_lengths.copy_(lengths[:, -1])
