"""Optimized baseline implementations of the plots, under the kernel K5.

The compiled baselines take contiguous lower and upper bounds, (n, d, T) each, and are compiled for
each shape. Neither step is timed.
"""

import functools
import math
import timeit

import numpy as np
import torch

A, B, C = 2.0, 1.0, 1.0
# Maps [lower, upper] to coordinates in which D_K is Euclidean.
K5_ROOT = np.linalg.cholesky([[C, -B], [-B, A]])


def split_bounds(x):
    return x[..., 0].contiguous(), x[..., 1].contiguous()


def compute_squared_distances(lower, upper, dimension):
    side = lower.shape[-1] - dimension + 1
    dl = lower[..., :, None] - lower[..., None, :]
    du = upper[..., :, None] - upper[..., None, :]
    terms = (A * du - 2 * B * dl) * du + C * dl * dl
    shifted = [terms[..., lag : lag + side, lag : lag + side] for lag in range(dimension)]
    return functools.reduce(torch.add, shifted)


def compute_hard_images(lower, upper, threshold, dimension, dtype):
    is_recurrent = compute_squared_distances(lower, upper, dimension) <= threshold**2
    return functools.reduce(torch.logical_and, is_recurrent.unbind(1)).to(dtype)


def compute_distance_images(lower, upper, dimension):
    return compute_squared_distances(lower, upper, dimension).clamp_min(1e-30).sqrt()


def compute_smooth_images(lower, upper, threshold, sharpness, dimension):
    distances = compute_distance_images(lower, upper, dimension)
    sigmoids = (1 + torch.tanh(sharpness * (threshold - distances))) / 2
    return functools.reduce(torch.mul, sigmoids.unbind(1))


def compute_images_by_rate(lower, upper, rate, dimension):
    squared_distances = compute_squared_distances(lower, upper, dimension)
    side, variable_count = squared_distances.shape[-1], squared_distances.shape[1]
    row, column = torch.triu_indices(side, side, 1, device=squared_distances.device)
    pairs = squared_distances.flatten(2).index_select(2, row * side + column)
    squared_threshold = pairs.kthvalue(math.ceil(rate ** (1 / variable_count) * len(row)), 2).values
    return (
        (squared_distances <= squared_threshold[..., None, None]).all(1).to(squared_distances.dtype)
    )


def compile_static(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False)


@functools.cache
def _compile_numba_loops(variable_count, dimension, real):
    import numba

    a, b2, c = real(A), real(2 * B), real(C)
    jit = numba.njit(parallel=True, fastmath=True, boundscheck=False)

    @jit
    def compute_by_pixel(lower, upper, squared_threshold, out):
        side = out.shape[1]
        for index in numba.prange(len(out) * side):
            i, j = np.int64(index) // side, np.int64(index) % side
            for k in range(side):
                is_recurrent = True
                for v in range(variable_count):
                    total = real(0)
                    for lag in range(dimension):
                        dl = lower[i, v, np.uint64(j + lag)] - lower[i, v, np.uint64(k + lag)]
                        du = upper[i, v, np.uint64(j + lag)] - upper[i, v, np.uint64(k + lag)]
                        total += (a * du - b2 * dl) * du + c * dl * dl
                    is_recurrent &= total <= squared_threshold
                out[i, j, k] = is_recurrent

    @jit
    def compute_by_row(lower, upper, squared_threshold, out):
        side = out.shape[1]
        band_count = (side + 255) // 256
        for index in numba.prange(len(out) * band_count):
            i, top = np.int64(index) // band_count, np.int64(index) % band_count * 256
            for j in range(top, min(top + 256, side)):
                row = out[i, j]
                for v in range(variable_count):
                    low, up = lower[i, v], upper[i, v]
                    for k in range(side):
                        total = real(0)
                        for lag in range(dimension):
                            dl = low[np.uint64(j + lag)] - low[np.uint64(k + lag)]
                            du = up[np.uint64(j + lag)] - up[np.uint64(k + lag)]
                            total += (a * du - b2 * dl) * du + c * dl * dl
                        if v == 0:
                            row[k] = total <= squared_threshold
                        elif total > squared_threshold:
                            row[k] = 0

    return compute_by_pixel, compute_by_row


def make_numba_baseline(lower, upper, threshold, dimension, dtype):
    """Return the faster of two parallel loops. NumPy allocates the result, with huge pages."""
    lower, upper = lower.numpy(), upper.numpy()
    real, (n, variable_count, length) = lower.dtype.type, lower.shape
    shape, numpy_dtype = (
        (n, *[length - dimension + 1] * 2),
        torch.empty(0, dtype=dtype).numpy().dtype,
    )

    def run_loop(loop):
        out = np.empty(shape, numpy_dtype)
        loop(lower, upper, real(threshold**2), out)
        return out

    loops = [
        functools.partial(run_loop, loop)
        for loop in _compile_numba_loops(variable_count, dimension, real)
    ]
    return min(loops, key=lambda loop: min(timeit.repeat(loop, number=1, repeat=4)))


def convert_rate_to_pyts(rate, variable_count, side):
    """Return pyts's `percentage`, which includes the diagonal and applies to each variable."""
    return 100 * (rate ** (1 / variable_count) * (side - 1) + 1) / side


def make_pyts_baseline(x, dimension, **options):
    """Return a call that plots only the centres, as pyts does not support intervals."""
    from pyts.image import RecurrencePlot
    from pyts.multivariate.image import JointRecurrencePlot

    centres = x.double().mean(-1).numpy()
    n, d, length = centres.shape
    plot = (JointRecurrencePlot if d > 1 else RecurrencePlot)(dimension, **options)
    centres = centres if d > 1 else centres[:, 0]
    # Without chunks, its temporary differences could take tens of gigabytes.
    chunk_count = min(n, math.ceil(n * length**2 * dimension / 2**26))
    if chunk_count == 1:
        return functools.partial(plot.transform, centres)
    return lambda: np.concatenate([*map(plot.transform, np.array_split(centres, chunk_count))])
