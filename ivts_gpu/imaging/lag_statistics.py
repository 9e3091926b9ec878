"""The linear and nonlinear dependence between a series and its lagged copies."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from ivts_gpu.ops.operands import Kernel

from .normalization import Bounds
from .pairwise import parse_single_kernel

_PAIR_CHUNK_SIZE = 2**17  # pairs or histogram cells; the temporaries fit the L2 cache


def compute_autocovariance(series: Tensor, kernel: Kernel) -> Tensor:
    """Return the kernel's inner product at each lag, summed and divided by the valid step count.

    `series` is (n, d, T, 2), and the result (n, d, T).
    """
    (a, b), (b_transposed, c) = _get_inner_product(kernel, series)
    if len(series) == 0:
        return series[..., 0]
    valid_mask = series.isfinite().all(3, keepdim=True)
    valid_count = valid_mask.sum(2, keepdim=True).clamp(min=1)
    # Subtracting one of its own values first makes a constant series exactly 0.
    origin = torch.where(valid_mask, series.detach(), -math.inf).amax(2, keepdim=True)
    shifted = torch.where(valid_mask, series.double() - origin, 0)
    centred = torch.where(valid_mask, shifted - shifted.sum(2, keepdim=True) / valid_count, 0)

    length = series.shape[2]
    lower, upper = torch.fft.rfft(centred.mT, 2 * length).unbind(2)
    # D² = a·du² − 2b·du·dl + c·dl², at each frequency.
    power = (a * upper - b * lower) * upper.conj()
    power = power + (c * lower - b_transposed * upper) * lower.conj()
    sums = torch.fft.irfft(power.real, 2 * length)[..., :length]
    return (sums / valid_count[..., 0]).to(series.dtype)


def compute_bin_indices(series: Tensor, kernel: Kernel, bin_count: int) -> Tensor:
    """Return each interval's bin on its series' principal axis, as (n, d, T) int32.

    The principal axis has the maximum variance under the kernel's distance. Its range is divided
    into `bin_count` equal bins, and missing intervals get the index `bin_count`.
    """
    bounds = Bounds.from_batch(series)
    filled = bounds.fill_missing(0).double()
    mean = filled.sum(3, keepdim=True) / bounds.valid_mask.sum(3, keepdim=True).clamp(min=1)
    centred = bounds._replace(values=filled - mean).fill_missing(0)
    axis = _compute_principal_axis(centred @ centred.mT, _get_inner_product(kernel, series))
    values = torch.addcmul(axis[:, :, 0] * centred[:, :, 0], axis[:, :, 1], centred[:, :, 1])

    minimum = values.amin(2, keepdim=True)  # missing values are at the mean, within the range
    value_range = values.amax(2, keepdim=True) - minimum
    # A range within the input's rounding error, as of constant widths under K2, is one bin.
    magnitude = torch.maximum(filled.amax(3, keepdim=True), -filled.amin(3, keepdim=True))
    rounding_error = 4 * torch.finfo(series.dtype).eps * (axis.abs() * magnitude).sum(2)
    scale = torch.where(value_range > rounding_error, bin_count / value_range, 0)
    indices = values.sub_(minimum).mul_(scale).add_(1e-9).int().clamp_(max=bin_count - 1)
    return indices.masked_fill_(~bounds.valid_mask[:, :, 0], bin_count)


def compute_mutual_information(bin_indices: Tensor, bin_count: int, max_lag: int) -> Tensor:
    """Return the mutual information of `bin_indices` (n, d, T), as (n, d, max_lag + 1) float64."""
    length, state_count = bin_indices.shape[2], bin_count + 1
    result = bin_indices.new_empty((*bin_indices.shape[:2], max_lag + 1), dtype=torch.float64)
    histogram_count = max(1, _PAIR_CHUNK_SIZE // max(length, state_count**2))
    series_count = max(1, histogram_count // (max_lag + 1))
    for indices, rows in zip(
        *(tensor.flatten(0, 1).split(series_count) for tensor in (bin_indices, result)), strict=True
    ):
        row_offsets = indices[:, None] * state_count
        lagged = pad(indices, (0, max_lag), value=bin_count).unfold(1, length, 1)
        for part, out in zip(
            lagged.split(histogram_count, 1), rows.split(histogram_count, 1), strict=True
        ):
            # One bincount fills the chunk's histograms, which have consecutive ranges of cells.
            cell_count = out.numel() * state_count**2
            starts = torch.arange(
                0, cell_count, state_count**2, dtype=part.dtype, device=part.device
            )
            cells = torch.add(part, starts.view(*out.shape, 1), out=part.new_empty(part.shape))
            counts = cells.add_(row_offsets).view(-1).bincount(minlength=cell_count)
            joint = counts.view(*out.shape, state_count, state_count)[..., :-1, :-1]
            out.copy_(_compute_histogram_information(joint.double()))
    return result


def _compute_histogram_information(joint: Tensor) -> Tensor:
    """Return H(row) + H(column) − H(row, column) in nats; NaN for an empty histogram."""

    def sum_count_logs(counts: Tensor) -> Tensor:
        return counts.clamp(min=1).log_().mul_(counts).flatten(2).sum(2)

    row_counts, column_counts = joint.sum(3), joint.sum(2)
    total = row_counts.sum(2)
    sums = sum_count_logs(joint) - sum_count_logs(row_counts) - sum_count_logs(column_counts)
    return (sums / total + total.log()).clamp(min=0)


def _get_inner_product(kernel: Kernel, series: Tensor) -> Tensor:
    matrix, is_quadratic = parse_single_kernel(kernel, series)
    # Half of K4 equals the Hausdorff distance between points.
    return matrix.to(series.device) / (1 if is_quadratic else 2)


def _compute_principal_axis(covariance: Tensor, kernel: Tensor) -> Tensor:
    """Return the weights (n, d, 2, 1) on [lower, upper], from their `covariance` (n, d, 2, 2)."""
    (a, b), (_, c) = kernel.tolist()
    form = torch.tensor([[c, -b], [-b, a]], dtype=torch.float64, device="cpu")
    eigenvalues, eigenvectors = torch.linalg.eigh(form)
    eigenvalues[eigenvalues < 1e-12 * eigenvalues.abs().max()] = 0
    # In the coordinates `bounds @ factor`, the kernel's distance is Euclidean.
    factor = (eigenvectors * eigenvalues.sqrt()).to(covariance.device)
    xx, xy, _, yy = (factor.T @ covariance @ factor).flatten(2).unbind(2)
    angle = torch.atan2(2 * xy, xx - yy) / 2
    axis = torch.stack([angle.cos(), angle.sin()], 2) @ factor.T
    # The axis points as the upper bound does, so that points on an edge get NumPy's bin.
    is_reversed = (axis * covariance[..., 1]).sum(2, keepdim=True) < 0
    return torch.where(is_reversed, -axis, axis)[..., None]
