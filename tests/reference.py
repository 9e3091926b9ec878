"""The paper's equations 3 to 7 as float64 loops that share no code with the package."""

import math
from fractions import Fraction

import numpy as np

KERNELS = {
    "K1": [[1 / 4, -1 / 4], [-1 / 4, 1 / 4]],
    "K2": [[1, 1], [1, 1]],
    "K3": [[1 / 2, 1 / 4], [1 / 4, 1 / 2]],
    "K4": [[1, 0], [0, 1]],
    "K5": [[2, 1], [1, 1]],
}


def compute_root(value):
    return 0 if value < 0 else math.sqrt(value)


NORMS = {
    "euclidean": lambda terms: compute_root(sum(terms)),
    "maximum": lambda terms: compute_root(np.max(terms)),
    "manhattan": lambda terms: sum(map(compute_root, terms)),
}


def compute_squared_distance(first, second, kernel):
    if not all(map(math.isfinite, first + second)):
        return math.nan
    dl, du = first[0] - second[0], first[1] - second[1]
    if kernel == "hausdorff":
        return max(abs(dl), abs(du)) ** 2
    (a, b), (_, c) = KERNELS[kernel] if isinstance(kernel, str) else kernel
    return a * du * du - 2 * b * du * dl + c * dl * dl


def compute_distances(x, kernel="K5", dimension=1, time_delay=1, other=None, norm="euclidean"):
    other = x if other is None else other
    lags = range(0, dimension * time_delay, time_delay)
    result = np.empty((*x.shape[:2], x.shape[2] - lags[-1], other.shape[2] - lags[-1]))
    rows, columns = x.tolist(), other.tolist()
    for i, v, j, k in np.ndindex(result.shape):
        terms = [
            compute_squared_distance(rows[i][v][j + s], columns[i][v][k + s], kernel) for s in lags
        ]
        result[i, v, j, k] = NORMS[norm](terms)
    return result


def compute_thresholds(distance, rate, cross=False):
    result = np.zeros(distance.shape[:2])
    for index in np.ndindex(result.shape):
        image = distance[index]
        pairs = image.ravel() if cross else image[np.triu_indices(len(image), 1)]
        pairs = np.sort(pairs[~np.isnan(pairs)])
        if len(pairs):
            result[index] = pairs[math.ceil(Fraction(str(rate)) * len(pairs)) - 1]
    return result


def compute_smooth_image(distance, threshold, sharpness):
    return np.nan_to_num((1 + np.tanh(sharpness * (threshold - distance))) / 2, nan=0)
