"""The pure-torch implementation of the native kernels: any device, and derivatives of any order."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d
from torch.utils.checkpoint import checkpoint

from .allocator import check_available_memory
from .array_interop import get_full_support_device
from .params import TENSOR_FIELD_COUNT, MetricKind, NormKind, OutputKind, PlotParams
from .torch_internals import is_eager

# Distances in one temporary: a CPU's cache, or enough to fill an accelerator.
CPU_CHUNK_SIZE, DEVICE_CHUNK_SIZE = 2**18, 2**24

_RADIX_BITS = 9
_BIN_COUNT = 2**_RADIX_BITS
# Significand bits, and a bound on |log2| of a finite, non-zero distance, which is a square root.
_DISTANCE_FORMATS = {torch.float32: (24, 80), torch.float64: (53, 544)}

Rows = tuple[int, int]
_BandFunction = Callable[[PlotParams, Rows], Tensor]
_PairsFunction = Callable[[Rows], tuple[Tensor, Tensor]]  # values, and the mask of counted pairs


def run(params: PlotParams, compute_band: _BandFunction | None = None) -> Tensor:
    """Compute the call in chunks. `compute_band` replaces `compute_image`."""
    compute_band = compute_band or compute_image
    check_available_memory(params.shape, params.dtype, params.x.device)
    parts = _split_batch(params)
    if params.output_kind == OutputKind.THRESHOLD:
        chunks = ((i, 0, _compute_thresholds(part)) for i, part in parts)
    elif params.size:
        chunks = (
            (i, 0, _compute_pooled_image(part, compute_band).to(params.dtype)) for i, part in parts
        )
    else:
        chunks = (
            (i, rows[0], compute_band(part, rows).to(params.dtype))
            for i, part in parts
            for rows in _split_rows(part)
        )
    return _assemble_chunks(chunks, params.full_shape, params.needs_gradient).reshape(params.shape)


# Chunks


def _compute_chunk_size(params: PlotParams, pixels_per_item: int) -> int:
    chunk = CPU_CHUNK_SIZE if params.x.is_cpu else DEVICE_CHUNK_SIZE
    return max(1, chunk // (pixels_per_item * params.x.shape[1] * (params.channel_count or 1)))


def _split_batch(params: PlotParams) -> Iterator[tuple[int, PlotParams]]:
    """Yield (first sample index, parameters) for each chunk, all on the device of `x`."""
    tensors = [
        _move_operand(t, params.x.device) if isinstance(t, Tensor) else None
        for t in params[:TENSOR_FIELD_COUNT]
    ]
    if _is_chunking_disabled(params):
        yield 0, PlotParams(*tensors, *params[TENSOR_FIELD_COUNT:])  # type: ignore[arg-type]
        return
    step = _compute_chunk_size(params, max(params.row_count * params.column_count, _BIN_COUNT))
    parts = [t.split(step) if t is not None and len(t) > 1 else None for t in tensors]
    for i, start in enumerate(range(0, max(len(params.x), 1), step)):
        selected = [part[i] if part else t for t, part in zip(tensors, parts, strict=True)]
        yield start, PlotParams(*selected, *params[TENSOR_FIELD_COUNT:])  # type: ignore[arg-type]


def _move_operand(operand: Tensor, device: torch.device) -> Tensor:
    if operand.dtype is torch.float64:
        device = get_full_support_device(device)
    return operand.to(device, non_blocking=True)


def _split_rows(params: PlotParams) -> list[Rows]:
    if _is_chunking_disabled(params):
        return [(0, params.row_count)]
    step = _compute_chunk_size(params, params.column_count)
    return [
        (start, min(start + step, params.row_count)) for start in range(0, params.row_count, step)
    ]


def slice_band(params: PlotParams, rows: Rows) -> PlotParams:
    """Return `rows` of the images as a cross plot, which has no Theiler window."""
    end = rows[1] + (params.dimension - 1) * params.time_delay
    x = params.x[:, :, rows[0] : end]
    return params.replace(x=x, other=params.column_series, theiler_window=0)


def _is_chunking_disabled(params: PlotParams) -> bool:
    """Return True under a compiler, which fuses temporaries, and would specialize on a loop."""
    return torch.compiler.is_compiling() or params.x.is_meta


def _assemble_chunks(
    chunks: Iterator[tuple[int, int, Tensor]], shape: tuple[int, ...], needs_gradient: bool
) -> Tensor:
    """Join (first sample, first row, values) chunks, which come in order."""
    _, _, first = next(chunks)
    if first.shape == shape:
        return first
    if needs_gradient:
        # Backward through assignments would copy the result gradient once for each chunk.
        bands = {0: [first]}
        for sample, _, chunk in chunks:
            bands.setdefault(sample, []).append(chunk)
        return torch.cat([torch.cat(band, 3) for band in bands.values()])
    result = first.new_empty(shape)
    result[: len(first), :, :, : first.shape[3]] = first
    for sample, row, chunk in chunks:
        result[sample : sample + len(chunk), :, :, row : row + chunk.shape[3]] = chunk
    return result


def _call_with_checkpointing(
    function: Callable[[Rows], Tensor], params: PlotParams, rows: Rows
) -> Tensor:
    """Call a function whose result is small, without saving its large temporaries."""
    if is_eager() and params.needs_gradient:
        return checkpoint(function, rows, use_reentrant=False, preserve_rng_state=False)
    return function(rows)


# Distances


def _compute_differences(rows: Tensor, columns: Tensor) -> Tensor:
    return rows.unsqueeze(-1) - columns.unsqueeze(-2)


def _compute_quadratic(kernel: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Return D², with the square completed on the larger diagonal entry to avoid cancellation."""
    entries = kernel.flatten(2)[:, :, None, None, :]
    a, c, b = entries[..., 0], entries[..., 3], (entries[..., 1] + entries[..., 2]) / 2
    is_upper_first = a >= c
    pivot, residual = torch.where(is_upper_first, a, c), torch.where(is_upper_first, c, a)
    is_completable = (pivot > 0) & (b.abs() <= pivot)
    shift = torch.where(is_completable, -b / torch.where(is_completable, pivot, 1), 0)
    mixed, residual = torch.where(is_completable, 0, -2 * b), residual + shift * b

    def subtract_bounds(upper: Tensor) -> Tensor:
        return _compute_differences(
            *[torch.where(upper, s[..., 1], s[..., 0]) for s in (rows, columns)]
        )

    q = subtract_bounds(~is_upper_first)
    t = subtract_bounds(is_upper_first) + shift[..., None] * q
    return pivot[..., None] * t * t + (mixed[..., None] * t + residual[..., None] * q) * q


def _compute_hausdorff(kernel: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    lower, upper = [_compute_differences(rows[..., i], columns[..., i]) for i in range(2)]
    return torch.maximum(lower * lower, upper * upper)


_METRICS: dict[int, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    MetricKind.QUADRATIC: _compute_quadratic,
    MetricKind.HAUSDORFF: _compute_hausdorff,
}


def compute_safe_sqrt(values: Tensor) -> Tensor:
    """Return the square root, with a value and a gradient of 0 where `values <= 0`."""
    zero_mask = values <= 0
    return torch.where(zero_mask, 0, torch.where(zero_mask, 1, values).sqrt())


def _accumulate_lag(norm_kind: int, total: Tensor, term: Tensor) -> Tensor:
    if norm_kind == NormKind.MAXIMUM:
        return torch.where(term > total, term, total)  # the first maximum takes the gradient
    return total + term


def compute_distances(params: PlotParams, rows: Rows) -> tuple[Tensor, Tensor]:
    """Return the (n, kernels, d, rows, columns) distances, and the mask of the valid pairs.

    The distance of a pair with a missing value is arbitrary, but not NaN.
    """
    kernels = params.kernel.split(1, 1) if len(params.metric_kinds) > 1 else [params.kernel]
    is_euclidean = params.norm_kind == NormKind.EUCLIDEAN
    total: Any = None
    valid_masks: list[Tensor] = []
    for lag in range(params.dimension):
        offset = lag * params.time_delay
        sides = (
            params.x[:, None, :, rows[0] + offset : rows[1] + offset],
            params.column_series[:, None, :, offset : params.column_count + offset],
        )
        masks = [side.isfinite().all(-1, keepdim=True) for side in sides]
        filled = [torch.where(mask, side, 0) for mask, side in zip(masks, sides, strict=True)]
        terms = [_METRICS[m](k, *filled) for m, k in zip(params.metric_kinds, kernels, strict=True)]
        term = torch.cat(torch.broadcast_tensors(*terms), 1) if len(terms) > 1 else terms[0]
        term = term if is_euclidean else compute_safe_sqrt(term)
        total = _accumulate_lag(params.norm_kind, total, term) if lag else term
        valid_masks = [a & b for a, b in zip(valid_masks, masks, strict=True)] if lag else masks
    valid_mask = valid_masks[0] & valid_masks[1].transpose(-1, -2)
    if params.theiler_window:
        valid_mask = valid_mask & (compute_offsets(params, rows).abs() >= params.theiler_window)
    return compute_safe_sqrt(total) if is_euclidean else total, valid_mask


def compute_offsets(params: PlotParams, rows: Rows) -> Tensor:
    """Return column − row, as (rows, columns)."""
    arange = partial(torch.arange, device=params.x.device)
    return arange(params.column_count) - arange(*rows)[:, None]


# Images


def compute_image(params: PlotParams, rows: Rows) -> Tensor:
    distances, valid_mask = compute_distances(params, rows)
    if params.output_kind == OutputKind.DISTANCE:
        return torch.where(valid_mask, distances, torch.nan)
    return apply_thresholds(params, distances, valid_mask, params.threshold[..., None, None])


def apply_thresholds(
    params: PlotParams, distances: Tensor, valid_mask: Tensor, thresholds: Tensor
) -> Tensor:
    """Return the hard, smooth or straight-through pixels of `distances`."""

    def join_variables(images: Tensor) -> Tensor:
        # torch.prod's backward synchronises.
        return reduce(torch.mul, images.split(1, 2)) if params.is_joint else images

    def compute_hard() -> Tensor:
        return join_variables(valid_mask & (distances <= thresholds))

    if params.output_kind == OutputKind.HARD:
        return compute_hard()
    # Equal to (1 + tanh(sharpness · margin)) / 2.
    sigmoid = torch.sigmoid(2 * params.sharpness[..., None, None] * (thresholds - distances))
    smooth = join_variables(torch.where(valid_mask, sigmoid, 0))
    if params.output_kind == OutputKind.SMOOTH:
        return smooth
    return compute_hard() + (smooth - smooth.detach())


def _compute_pooled_image(params: PlotParams, compute_band: _BandFunction) -> Tensor:
    def pool_images(images: Tensor, height: int) -> Tensor:
        planes = images.flatten(0, 2)[:, None].to(get_full_support_device(images.device))
        pooled = adaptive_avg_pool2d(planes, (height, params.size[1])).to(images.device)
        return pooled.reshape(*images.shape[:3], height, params.size[1])

    def pool_columns(rows: Rows) -> Tensor:
        return pool_images(compute_band(params, rows).to(params.x.dtype), rows[1] - rows[0])

    bands = [_call_with_checkpointing(pool_columns, params, rows) for rows in _split_rows(params)]
    return pool_images(torch.cat(bands, 3), params.size[0])


# Thresholds


def _compute_pair_distances(params: PlotParams, rows: Rows) -> tuple[Tensor, Tensor]:
    """Return the (n, channels, d, pairs) distances, and the mask of those that a rate counts."""
    distances, counted_mask = compute_distances(params, rows)
    if params.other is None:
        counted_mask = counted_mask & (compute_offsets(params, rows) > 0)
    shape = (*params.full_shape[:3], -1, -1)
    return distances.expand(shape).flatten(3), counted_mask.expand(shape).flatten(3)


def _cache_single_band(params: PlotParams, function: _PairsFunction) -> _PairsFunction:
    """Evaluate `function` once if `params` has one band. Several bands may not fit in memory."""
    bands = _split_rows(params)
    if len(bands) > 1:
        return function
    result = function(bands[0])
    return lambda _: result


def _compute_thresholds(params: PlotParams) -> Tensor:
    pairs = _cache_single_band(params, lambda rows: _compute_pair_distances(params, rows))
    with torch.no_grad():
        threshold = _radix_select(params, pairs)

    def sum_ties(rows: Rows) -> Tensor:
        distances, counted_mask = pairs(rows)
        tie_mask = counted_mask & (distances == threshold) & distances.isfinite()
        return torch.stack(
            [torch.where(tie_mask, distances, 0).sum(3), tie_mask.sum(3).to(params.dtype)]
        )

    # The gradient is shared by the pairs that lie at the threshold, as in torch.amax.
    total, count = reduce(
        torch.add,
        [_call_with_checkpointing(sum_ties, params, rows) for rows in _split_rows(params)],
    )
    return (threshold + ((total - total.detach()) / count.clamp(min=1))[..., None])[..., None]


def _radix_select(params: PlotParams, pairs: _PairsFunction) -> Tensor:
    """Return the (n, channels, d, 1) distances at the rates in `params.threshold`, exactly.

    The keys are computed arithmetically, as a bitcast has no vmap rule and no ONNX translation.
    """
    precision, max_exponent = _DISTANCE_FORMATS[params.dtype]
    overflow = 2.0 ** (precision + 1)

    def compute_exponent(distances: Tensor) -> Tensor:
        return distances.log2().round().clamp(-max_exponent, max_exponent) + max_exponent

    # The result is within a factor of 2 of 2**exponent, so `scale` makes it an integer.
    exponent = _select_key(params, pairs, compute_exponent, 2 * max_exponent) - max_exponent
    scale = torch.exp2(precision - exponent)
    key = _select_key(params, pairs, lambda d: (d * scale).clamp(max=overflow), int(overflow))
    return torch.where(key == overflow, math.inf, key / scale)


def _select_key(
    params: PlotParams, pairs: _PairsFunction, compute_key: Callable[[Tensor], Tensor], max_key: int
) -> Tensor:
    """Radix-select among `compute_key(distances)`, truncated to integers in [0, max_key]."""
    key_dtype = torch.int32 if max_key < 2**31 else torch.int64

    def compute_keys(rows: Rows) -> tuple[Tensor, Tensor]:
        distances, counted_mask = pairs(rows)
        return compute_key(distances.detach()).nan_to_num(max_key).to(key_dtype), counted_mask

    get_keys = _cache_single_band(params, compute_keys)
    shifts = range(0, max_key.bit_length(), _RADIX_BITS)
    prefix = torch.zeros((*params.full_shape[:3], 1), dtype=key_dtype, device=params.x.device)
    for shift in reversed(shifts):
        histogram = prefix.new_zeros((*prefix.shape[:3], _BIN_COUNT), dtype=torch.int64)
        for keys, counted_mask in map(get_keys, _split_rows(params)):
            keys = keys >> shift
            mask = (
                counted_mask
                if shift == shifts[-1]
                else counted_mask & (keys >> _RADIX_BITS == prefix)
            )
            histogram = histogram.scatter_add(3, (keys & (_BIN_COUNT - 1)).long(), mask.long())
        cumulative = histogram.cumsum(3)
        if shift == shifts[-1]:
            rank = _compute_rank(params.threshold[..., None], cumulative[..., -1:])
        below_mask = (cumulative < rank).long()
        rank = rank - (histogram * below_mask).sum(3, keepdim=True)
        prefix = prefix * _BIN_COUNT + below_mask.sum(3, keepdim=True).to(key_dtype)
    return prefix.to(params.dtype)


def _compute_rank(rate: Tensor, pair_count: Tensor) -> Tensor:
    """Return ceil(rate × pair_count), computed on the device of the float64 `rate`."""
    # The factor prevents ceil(0.07 × 100) from rounding up to 8.
    rank = (rate * pair_count.to(rate.device) * (1 - 2**-50)).ceil()
    return rank.long().to(pair_count.device)
