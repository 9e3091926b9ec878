"""The public imaging functions."""

from collections.abc import Sequence
from typing import Any

from ivts_gpu.ops import dispatch
from ivts_gpu.ops.array_interop import Array
from ivts_gpu.ops.operands import Kernel
from ivts_gpu.ops.params import OutputKind
from ivts_gpu.ops.validation import Norm, get_recurrence_kind


@dispatch.use_cupy_current_stream
def distance_plot(
    x: Array,
    *,
    other: Array | None = None,
    kernel: Kernel = "K5",
    dimension: int = 1,
    time_delay: int = 1,
    norm: Norm = "euclidean",
    size: int | Sequence[int] | None = None,
    dtype: Any = None,
    out: Array | None = None,
    backend: dispatch.Backend = "auto",
) -> Array:
    """Compute the distance between every two trajectories of each series.

    Args:
        x: (n, d, T, 2) or (n, T, 2) intervals, as in `recurrence_plot`.
        other: A second batch, of any length, that gives the columns.
        kernel: "K1" to "K5", "hausdorff" or a symmetric 2×2 matrix. A list gives one channel each.
        dimension: The intervals in a trajectory. There are N = T − (dimension − 1)·time_delay.
        time_delay: The steps between them.
        norm: Combines the distances of a trajectory's intervals.
        size: Average the images down to this side, or (height, width).
        dtype: The result's floating type; by default that of `x`.
        out: An array to write into.
        backend: "auto", "native" or "torch".

    Returns:
        (n, d, N, N) distances, as the kind of array that `x` is. Channels add an axis after n. A
        trajectory that holds a missing value has NaN distances.

    Raises:
        ValueError: A shape or an option is invalid.
        TypeError: A dtype is unsupported.
        MemoryError: The result exceeds the available memory.

    Examples:
        >>> import ivts_gpu as iv
        >>> iv.distance_plot([[[0.0, 1.0], [3.0, 5.0]]], kernel="K4")
        array([[[[0., 5.],
                 [5., 0.]]]])
    """
    dtype = dispatch.get_output_dtype(dtype, out)
    options = (kernel, dimension, time_delay, norm, 0, size, dtype)
    return dispatch.dispatch_plot(OutputKind.DISTANCE, x, other, out, backend, *options)


@dispatch.use_cupy_current_stream
def thresholds(
    x: Array,
    *,
    rate: float | Sequence[float],
    other: Array | None = None,
    kernel: Kernel = "K5",
    dimension: int = 1,
    time_delay: int = 1,
    norm: Norm = "euclidean",
    theiler_window: int = 0,
    backend: dispatch.Backend = "auto",
) -> Array:
    """Select the ceil(rate·P)-th smallest of the P distances above each image's diagonal.

    Args:
        x: (n, d, T, 2) or (n, T, 2) intervals, as in `recurrence_plot`.
        rate: The fraction of pairs, in (0, 1]. A list gives one channel each.
        other: A second batch, of any length. Every pair of the two batches then counts.
        kernel: "K1" to "K5", "hausdorff" or a symmetric 2×2 matrix. A list gives one channel each.
        dimension: The intervals in a trajectory.
        time_delay: The steps between them.
        norm: Combines the distances of a trajectory's intervals.
        theiler_window: Pairs with |row − column| < theiler_window do not count.
        backend: "auto", "native" or "torch".

    Returns:
        (n, d) thresholds, with the dtype and kind of `x`. Channels add an axis after n. A series
        that has no pair gives 0.

    Raises:
        ValueError: A shape or an option is invalid.
        TypeError: A dtype is unsupported.

    Examples:
        >>> import ivts_gpu as iv
        >>> iv.thresholds([[[0, 0], [1, 1], [5, 5]]], rate=0.5, kernel="K1")
        array([[4.]])
    """
    options = (kernel, dimension, time_delay, norm, theiler_window, None, None, rate)
    return dispatch.dispatch_plot(OutputKind.THRESHOLD, x, other, None, backend, *options)


@dispatch.use_cupy_current_stream
def recurrence_plot(
    x: Array,
    *,
    threshold: Array | None = None,
    rate: float | Sequence[float] | None = None,
    sweep: Array | None = None,
    neighbour_count: int | None = None,
    other: Array | None = None,
    kernel: Kernel = "K5",
    dimension: int = 1,
    time_delay: int = 1,
    norm: Norm = "euclidean",
    theiler_window: int = 0,
    joint: bool = True,
    sharpness: Array | None = None,
    straight_through: bool = False,
    size: int | Sequence[int] | None = None,
    dtype: Any = None,
    out: Array | None = None,
    backend: dispatch.Backend = "auto",
) -> Array:
    """Compute images that are 1 where two trajectories lie within a threshold of each other.

    Args:
        x: (n, d, T, 2) or (n, T, 2), with [lower, upper] last: a torch, NumPy or CuPy array, or a
            `Dataset`. float64 and integers are computed in float64, and other types in float32. A
            bound that is not finite is missing, and its trajectories recur with nothing.
        threshold: A number, or an array that broadcasts to (n, d), or (n, channels, d).
        rate: The fraction of pairs that recur, to take thresholds from the data; 0.1 by default.
            In a joint image each variable takes `rate ** (1/d)`. A list gives one channel each.
        sweep: A list of thresholds, one channel each.
        neighbour_count: Each row's threshold is the distance to this many nearest other
            trajectories. Ties recur too, and the image is not symmetric.
        other: A second batch, of any length, that gives the columns of a cross plot.
        kernel: "K1" to "K5", "hausdorff" or a symmetric 2×2 matrix. A list gives one channel each.
        dimension: The intervals in a trajectory. There are N = T − (dimension − 1)·time_delay.
        time_delay: The steps between them.
        norm: Combines the distances of a trajectory's intervals: the root of the sum of their
            squares, their maximum or their sum.
        theiler_window: Pixels with |row − column| < theiler_window are 0, and count in neither
            `rate` nor `neighbour_count`.
        joint: Multiply the variables' images into one.
        sharpness: ν of the differentiable image (1 + tanh(ν·(threshold − D))) / 2.
        straight_through: Return the hard image, with the smooth one's gradient.
        size: Average the images down to this side, or (height, width).
        dtype: The result's: a floating type or, for a hard image, uint8 or bool.
        out: An array to write into.
        backend: "auto", "native" or "torch".

    Returns:
        (n, N, N), or (n, d, N, N) if not joint, as the kind of array that `x` is. Channels add an
        axis after n.

    Raises:
        ValueError: A shape or an option is invalid, or several options set the thresholds.
        TypeError: A dtype is unsupported.
        MemoryError: The result exceeds the available memory.

    Examples:
        >>> import ivts_gpu as iv
        >>> iv.recurrence_plot([[[0, 1], [0, 2], [8, 9]]], threshold=2, dtype="uint8")
        array([[[1, 1, 0],
                [1, 1, 0],
                [0, 0, 1]]], dtype=uint8)
    """
    if neighbour_count is not None:
        if not (threshold is None and rate is None and sweep is None):
            raise ValueError("neighbour_count sets the thresholds; omit threshold, rate and sweep")
        threshold = 0
    output = get_recurrence_kind(sharpness, straight_through)
    dtype = dispatch.get_output_dtype(dtype, out)
    trajectory_options = (kernel, dimension, time_delay, norm, theiler_window)
    options = (*trajectory_options, size, dtype, rate, threshold, sweep, sharpness, joint)
    return dispatch.dispatch_plot(
        output, x, other, out, backend, *options, neighbour_count=neighbour_count
    )
