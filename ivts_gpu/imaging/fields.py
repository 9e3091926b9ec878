"""Gramian angular and Markov transition fields: one image for each bound of each variable.

Each field is a product rowsᵀ·columns of two factors of shape (n, d, 2, rank, T), so pooling the
factors pools the image. csrc/cpu/fields.h computes unpooled fields that need no gradient on a CPU.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool1d

from ivts_gpu.ops import native_backend
from ivts_gpu.ops.allocator import allocate, check_available_memory
from ivts_gpu.ops.array_interop import (
    Array,
    convert_output,
    convert_to_batch,
    convert_to_input_type,
)
from ivts_gpu.ops.dispatch import get_output_dtype, use_cupy_current_stream
from ivts_gpu.ops.params import OutputKind
from ivts_gpu.ops.torch_backend import compute_safe_sqrt
from ivts_gpu.ops.torch_internals import can_bypass_dispatcher
from ivts_gpu.ops.validation import validate_dtype, validate_size

from .normalization import (
    Bounds,
    compute_bin_edges,
    compute_value_range,
    validate_bin_count,
    validate_edges,
)

AngularMethod = Literal["summation", "difference"]
METHODS = get_args(AngularMethod)
_FIELD_KINDS = (*METHODS, "markov")  # FieldKind in csrc/cpu/params.h
_MAX_NATIVE_EDGE_COUNT = 255  # the native kernel holds a transition matrix in each thread


class _Output(NamedTuple):
    """A field's validated `size`, `dtype` and `out`."""

    shape: tuple[int, ...]  # (n, d, 2, height, width)
    dtype: torch.dtype
    out: Tensor | None


@use_cupy_current_stream
def gramian_angular_field(
    x: Array,
    *,
    method: AngularMethod = "summation",
    scale: Array | None = None,
    size: int | Sequence[int] | None = None,
    dtype: Any = None,
    out: Array | None = None,
) -> Array:
    """Compute cos(φj + φk) or sin(φj − φk), where cos φ is a bound scaled to [−1, 1].

    Args:
        x: Series of shape (n, d, T, 2) or (n, T, 2), with [lower, upper] last, as a torch, NumPy
            or CuPy array, or a `Dataset`. An interval with a non-finite bound is missing: the
            scale ignores it, and its row and column are NaN.
        method: "summation" for the cosine, or "difference" for the sine.
        scale: The values that map to −1 and 1, as from `fit_scale`. It broadcasts to (n, d, 2),
            and values outside it are clipped. By default, each series' minimum and maximum bound.
        size: Average-pool the images to this side, or to (height, width).
        dtype: The floating dtype of the result; by default that of `out`, or else of `x`.
        out: An array to write the result to. It cannot be combined with a gradient.

    Returns:
        The images of the lower and upper bounds, as (n, d, 2, T, T) or (n, d, 2, height, width),
        in the array type of `x`; or `out`. They are differentiable in `x` and `scale`.

    Raises:
        ValueError: If a shape or an option is invalid.
        TypeError: If `x` is not real, or an option has the wrong type.
        MemoryError: If the result exceeds the available memory.

    Examples:
        >>> import numpy as np
        >>> import ivts_gpu as iv
        >>> x = np.array([[[0.0, 1.0], [1.0, 2.0]]])
        >>> iv.gramian_angular_field(x)[0, 0, 1]
        array([[-1.,  0.],
               [ 0.,  1.]])
    """
    _validate_method(method)
    batch = convert_to_batch(x)
    output = _validate_output(batch, size, dtype, out)
    edges = None if scale is None else validate_edges(scale, "scale", Bounds.from_batch(batch), 2)
    images = _compute_natively(method, batch, edges, 2, output)
    if images is None:
        bounds = Bounds.from_batch(batch)
        rows, columns = compute_angular_factors(bounds, edges, method)
        images = _multiply_factors(rows, columns, bounds, output.shape[3:])
    return _convert_result(images, output, x, out)


@use_cupy_current_stream
def markov_transition_field(
    x: Array,
    *,
    n_bins: int | None = None,
    bins: Array | None = None,
    size: int | Sequence[int] | None = None,
    dtype: Any = None,
    out: Array | None = None,
) -> Array:
    """Compute the probability of a bound's transition from the bin of step j to that of step k.

    Args:
        x: Series of shape (n, d, T, 2) or (n, T, 2), with [lower, upper] last, as a torch, NumPy
            or CuPy array, or a `Dataset`. An interval with a non-finite bound is missing: it is in
            no bin and no transition, and its row and column are NaN.
        n_bins: The number of bins, at each series' quantiles, from 2 to 4096; 8 by default.
        bins: Instead of `n_bins`, the inner bin edges, which broadcast to (n, d, edge_count). A
            value on an edge is in the lower bin. `fit_bins` computes edges for a training set,
            and pyts's uniform bins with `strategy="uniform", per_series=True`.
        size: Average-pool the images to this side, or to (height, width).
        dtype: The floating dtype of the result; by default that of `out`, or else of `x`.
        out: An array to write the result to.

    Returns:
        The images of the lower and upper bounds, as (n, d, 2, T, T) or (n, d, 2, height, width),
        in the array type of `x`; or `out`. They have no gradient.

    Raises:
        ValueError: If a shape or an option is invalid, or both `n_bins` and `bins` are set.
        TypeError: If `x` is not real, or an option has the wrong type.
        MemoryError: If the result exceeds the available memory.

    Examples:
        >>> import numpy as np
        >>> import ivts_gpu as iv
        >>> x = np.array([[[0.0, 1.0], [0.0, 1.0], [4.0, 5.0]]])
        >>> iv.markov_transition_field(x, bins=[2])[0, 0, 0]
        array([[0.5, 0.5, 0.5],
               [0.5, 0.5, 0.5],
               [0. , 0. , 0. ]])
    """
    if n_bins is not None and bins is not None:
        raise ValueError(f"only one of n_bins and bins may be set, got bins and n_bins={n_bins}")
    batch = convert_to_batch(x).detach()
    output = _validate_output(batch, size, dtype, out)
    edges = None if bins is None else validate_edges(bins, "bins", Bounds.from_batch(batch))
    edge_count = validate_bin_count(n_bins) - 1 if edges is None else edges.shape[2]
    images = _compute_natively("markov", batch, edges, edge_count, output)
    if images is None:
        bounds = Bounds.from_batch(batch)
        edges = compute_bin_edges(bounds, n_bins) if edges is None else edges
        states, rows = compute_transition_probabilities(bounds, edges)
        if size is None:
            images = _gather_rows(states, rows.to(output.dtype))
        else:
            all_states = torch.arange(rows.shape[3], device=states.device)
            one_hot = (states[..., None, :] == all_states[:, None]).to(rows.dtype)
            images = _multiply_factors(one_hot, rows.nan_to_num(0), bounds, output.shape[3:])
    return _convert_result(images, output, x, out)


def compute_angular_factors(
    bounds: Bounds, scale: Tensor | None, method: str
) -> tuple[Tensor, Tensor]:
    """Return the field's finite (n, d, 2, 2, T) factors. `scale` is (n, d, 2), or None."""
    _validate_method(method)
    low, high = (compute_value_range(bounds) if scale is None else scale)[..., None, None].unbind(2)
    values = bounds.fill_missing(low)
    if scale is not None:
        values = values.clamp(low, high)
    # If low == high, every value maps to −1, as in pyts.
    is_constant = high <= low
    radius = torch.where(is_constant, 1, (high - low) / 2)
    # 1 + cos and 1 − cos are computed separately, so that the sine is accurate near both ends.
    above = (values - low) / radius
    below = torch.addcdiv(2 * is_constant.to(values.dtype), high - values, radius)
    cosine, squared_sine = above - 1, above * below
    is_plain = can_bypass_dispatcher(squared_sine)
    sine = squared_sine.sqrt() if is_plain else compute_safe_sqrt(squared_sine)
    columns = [cosine, -sine] if method == "summation" else [-sine, cosine]
    return torch.stack([cosine, sine], 3), torch.stack(columns, 3)


def compute_transition_probabilities(bounds: Bounds, edges: Tensor) -> tuple[Tensor, Tensor]:
    """Return each step's state, (n, d, 2, T), and each state's image row, (n, d, 2, states, T).

    The states are the bins, and a last one for missing steps, whose probabilities are NaN.
    """
    values, missing_state = bounds.values.detach(), edges.shape[2] + 1
    batch_shape, state_count = values.shape[:3], missing_state + 1
    largest_shape = (*batch_shape, state_count, max(state_count, values.shape[3]))
    check_available_memory(largest_shape, values.dtype, values.device)
    states = torch.searchsorted(edges.detach().contiguous(), values.flatten(2)).view(values.shape)
    states = torch.where(bounds.valid_mask, states, missing_state)

    transitions = torch.add(states[..., 1:], states[..., :-1], alpha=state_count)
    counts = values.new_zeros((*batch_shape, state_count * state_count))
    counts = counts.scatter_add(3, transitions, values.new_ones(()).expand(transitions.shape))
    counts = counts.unflatten(3, (state_count, state_count))
    fractions = counts / counts[..., :missing_state].sum(4, keepdim=True).clamp(min=1)
    fractions[..., missing_state] = fractions[..., missing_state, :] = math.nan
    return states, fractions.gather(4, states[..., None, :].expand(-1, -1, -1, state_count, -1))


def _validate_method(method: str) -> None:
    if method not in METHODS:
        raise ValueError(f"method must be 'summation' or 'difference', got {method!r}")


def _validate_output(batch: Tensor, size: Any, dtype: Any, out: Array | None) -> _Output:
    n, d, length, _ = batch.shape
    if length == 0:
        raise ValueError("x must have at least 1 step, got 0 steps")
    shape = (n, d, 2, *((length, length) if size is None else validate_size(size)))
    dtype = get_output_dtype(dtype, out)
    dtype = batch.dtype if dtype is None else validate_dtype(dtype, OutputKind.DISTANCE, size)
    if out is None:
        return _Output(shape, dtype, None)
    out = convert_output(out)
    if (out.shape, out.dtype, out.device) != (shape, dtype, batch.device):
        raise ValueError(
            f"out must be {shape} {dtype} on {batch.device}, got {tuple(out.shape)} {out.dtype} "
            f"on {out.device}"
        )
    return _Output(shape, dtype, out)


def _compute_natively(
    kind: str, batch: Tensor, edges: Tensor | None, edge_count: int, output: _Output
) -> Tensor | None:
    """Return the field in the dtype of `batch`, or None if the native kernel does not apply."""
    tensors = [tensor for tensor in (batch, edges, output.out) if tensor is not None]
    if not (
        native_backend.module
        and batch.is_cpu
        and can_bypass_dispatcher(*tensors)
        and output.shape[3] == output.shape[4] == batch.shape[2]
        and edge_count <= _MAX_NATIVE_EDGE_COUNT
    ):
        return None
    images = output.out
    if (
        images is None
        or images.dtype != batch.dtype
        or not images.is_contiguous()
        or images.is_neg()
        or images.data_ptr() % images.itemsize
    ):
        images = allocate(output.shape, batch.dtype, batch.device)
    else:
        batch = batch.clone()  # `out` may overlap it
        torch.autograd.graph.increment_version(images)
    native_backend.module.compute_field(
        _FIELD_KINDS.index(kind),
        batch.resolve_neg().contiguous(),
        None if edges is None else edges.clone(memory_format=torch.contiguous_format),
        edge_count,
        images,
        torch.get_num_threads(),
    )
    return images


def _convert_result(images: Tensor, output: _Output, x: Array, out: Array | None) -> Array:
    """Return `images` in `out`, or else in the output dtype and the array type of `x`."""
    if output.out is None:
        if images.dtype != output.dtype:
            check_available_memory(output.shape, output.dtype, images.device)
        return convert_to_input_type(images.to(output.dtype), x)
    if torch.is_grad_enabled() and (images.requires_grad or output.out.requires_grad):
        raise ValueError("out cannot be combined with a gradient; omit it, or use torch.no_grad()")
    if images is not output.out:
        output.out.copy_(images)
    return out


def _multiply_factors(rows: Tensor, columns: Tensor, bounds: Bounds, size: Sequence[int]) -> Tensor:
    """Return rowsᵀ·columns pooled to `size`, with NaN in the pixels that cover a missing step."""
    shape = (*rows.shape[:3], *size)

    def pool_missing(side: int) -> Tensor:
        nan_if_missing = torch.where(bounds.valid_mask, rows.new_zeros(()), math.nan)
        return _pool_factor(nan_if_missing[..., None, :], side)

    check_available_memory(shape, rows.dtype, rows.device)
    rows, columns = _pool_factor(rows, size[0]), _pool_factor(columns, size[1])
    if can_bypass_dispatcher(rows, columns):
        if not bounds.is_complete:
            rows, columns = rows + pool_missing(size[0]), columns + pool_missing(size[1])
        return torch.matmul(rows.mT, columns, out=allocate(shape, rows.dtype, rows.device))
    with torch.autocast("cpu" if rows.is_meta else rows.device.type, enabled=False):
        images = rows.mT @ columns
    if bounds.is_complete:
        return images
    # Masked after the product, as a NaN in a factor would propagate to every gradient.
    missing_mask = pool_missing(size[0]).mT.isnan() | pool_missing(size[1]).isnan()
    return images.masked_fill(missing_mask, math.nan)


def _pool_factor(factor: Tensor, side: int) -> Tensor:
    if side == factor.shape[4]:
        return factor
    return adaptive_avg_pool1d(factor.flatten(0, 2), side).unflatten(0, factor.shape[:3])


def _gather_rows(states: Tensor, rows: Tensor) -> Tensor:
    """Return the images whose j-th row is rows[..., states[..., j], :]."""
    state_count, length = rows.shape[3:]
    check_available_memory((*states.shape, length), rows.dtype, rows.device)
    table = rows.reshape(-1, length)
    offsets = torch.arange(0, len(table), state_count, device=table.device)
    index = (states.reshape(-1, length) + offsets[:, None]).flatten()
    is_eager = can_bypass_dispatcher(table)
    out = allocate((len(index), length), table.dtype, table.device) if is_eager else None
    return torch.index_select(table, 0, index, out=out).view(*states.shape, length)
