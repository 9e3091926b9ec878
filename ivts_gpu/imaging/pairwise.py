"""The D_K distance between complete series."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from ivts_gpu.ops import native_backend
from ivts_gpu.ops.allocator import allocate, check_available_memory
from ivts_gpu.ops.array_interop import Array, convert_to_batch, convert_to_input_type
from ivts_gpu.ops.dispatch import use_cupy_current_stream
from ivts_gpu.ops.operands import Kernel, parse_kernel
from ivts_gpu.ops.params import MetricKind
from ivts_gpu.ops.torch_internals import can_bypass_dispatcher

from .recurrence import distance_plot


@use_cupy_current_stream
def pairwise_distance(x: Array, y: Array | None = None, *, kernel: Kernel = "K5") -> Array:
    """Compute the distance of each pair of series: the root of D² summed over time and variables.

    Args:
        x: Series of shape (n_x, d, T, 2) or (n_x, T, 2), with [lower, upper] last, as a torch,
            NumPy or CuPy array, or a `Dataset`.
        y: n_y series with the same d, T and device. By default `x`, and the result is then exactly
            symmetric, with a zero diagonal.
        kernel: "K1" to "K5", "hausdorff", or a symmetric 2×2 matrix.

    Returns:
        The distances as (n_x, n_y), in the array type of `x` and the common floating dtype of `x`
        and `y`. They are differentiable in `x`, `y` and `kernel`. A series with a non-finite value
        has NaN distances.

    Raises:
        ValueError: If the shapes or devices do not match, or `kernel` is invalid.
        TypeError: If `x` or `y` is not real.
        MemoryError: If the result exceeds the available memory.

    Examples:
        >>> import numpy as np
        >>> import ivts_gpu as iv
        >>> x = np.array([[[0.0, 1.0]], [[3.0, 5.0]]])
        >>> iv.pairwise_distance(x, kernel="K4")
        array([[0., 5.],
               [5., 0.]])
    """
    rows, columns = _validate_batches(x, y)
    matrix, is_quadratic = parse_single_kernel(kernel, rows)
    shape = (rows.shape[0], columns.shape[0])
    if 0 in shape:
        distances = rows[:, None, 0, 0, 0] - columns[:, 0, 0, 0]
    elif native_backend.module and rows.is_cpu and can_bypass_dispatcher(rows, columns, matrix):
        distances = allocate(shape, rows.dtype, rows.device)
        native_backend.module.compute_pairwise(
            rows,
            columns,
            matrix.resolve_neg().contiguous(),
            MetricKind.QUADRATIC if is_quadratic else MetricKind.HAUSDORFF,
            distances,
            torch.get_num_threads(),
        )
    else:
        distances = _compute_as_plot(rows, columns, kernel)
    return convert_to_input_type(distances, x)


def parse_single_kernel(kernel: Kernel, x: Tensor) -> tuple[Tensor, bool]:
    """Return the 2×2 matrix of `kernel`, and True if the distance is its quadratic form."""
    matrices, metric_kinds, channel_count = parse_kernel(kernel, x)
    if channel_count:
        raise ValueError(f"kernel must be a single kernel, got a list of {channel_count} kernels")
    return matrices[0, 0], metric_kinds == (MetricKind.QUADRATIC,)


def _validate_batches(x: Array, y: Array | None) -> tuple[Tensor, Tensor]:
    """Return contiguous batches in their common dtype: the same tensor twice if `y` is `x`."""
    rows = convert_to_batch(x).resolve_neg().contiguous()
    if rows.shape[2] == 0:
        raise ValueError("x must have at least 1 step, got 0 steps")
    if y is None or y is x:
        return rows, rows
    columns = convert_to_batch(y, "y").resolve_neg().contiguous()
    if columns.shape[1:] != rows.shape[1:] or columns.device != rows.device:
        raise ValueError(
            f"y must have the d, T and device of x, which is {tuple(rows.shape)} on {rows.device}; "
            f"got {tuple(columns.shape)} on {columns.device}"
        )
    return (rows, columns) if rows.dtype == columns.dtype else (rows.double(), columns.double())


def _compute_as_plot(rows: Tensor, columns: Tensor, kernel: Kernel) -> Tensor:
    """Interleave the samples into one series, whose trajectories they are, and plot that."""
    shape = (len(rows), len(columns))
    check_available_memory(shape, rows.dtype, rows.device)
    length = rows.shape[1] * rows.shape[2]
    # A stride that is a power of two would cause cache conflict misses.
    time_delay = max(shape) // 16 * 16 + 24

    def interleave_samples(batch: Tensor) -> Tensor:
        padded = pad(batch.flatten(1, 2).transpose(0, 1), (0, 0, 0, time_delay - len(batch)))
        return padded.flatten(0, 1)[None, : (length - 1) * time_delay + len(batch)]

    return distance_plot(
        interleave_samples(rows),
        other=None if columns is rows else interleave_samples(columns),
        kernel=kernel,
        dimension=length,
        time_delay=time_delay,
    )[0, 0]
