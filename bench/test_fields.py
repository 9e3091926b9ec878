"""The fields against pyts, and pairwise distances against SciPy."""

import random
from functools import partial

import numpy as np
import pytest
from pyts.image import GramianAngularField, MarkovTransitionField
from scipy.spatial.distance import cdist, pdist, squareform

import ivts_gpu as iv
from bench.baselines import K5_ROOT
from bench.report import Target
from bench.shapes import sample_log_uniform

FIELDS = {
    "summation": (iv.gramian_angular_field, GramianAngularField, {"method": "summation"}),
    "difference": (iv.gramian_angular_field, GramianAngularField, {"method": "difference"}),
    "Markov": (iv.markov_transition_field, MarkovTransitionField, {"n_bins": 8}),
}
DTYPES = ["float64", "float32"]
FIELD_SHAPES = [(16, 30), (2000, 30), (200, 150), (5, 1000)]  # n, T
PAIRWISE_SHAPES = [  # n_x, n_y, d, T
    (100, 100, 1, 30),
    (300, 200, 2, 77),
    (1000, 1000, 1, 30),
    (1000, 1000, 1, 150),
    (500, 700, 5, 150),
    (300, 300, 1, 2000),
    (10, 5000, 1, 150),
    (1000, None, 1, 150),
]


def pytest_generate_tests(metafunc):
    """Add random shapes to the fixed ones."""
    sample = partial(sample_log_uniform, random.Random(metafunc.config.option.shape_seed))
    if metafunc.function is test_field:
        metafunc.parametrize(("n", "length"), [*FIELD_SHAPES, (sample(1, 100), sample(10, 300))])
    else:
        shapes = [(sample(1, 300), sample(100, 3000), 1, sample(10, 300)) for _ in range(3)]
        metafunc.parametrize(("n_x", "n_y", "d", "length"), PAIRWISE_SHAPES + shapes)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", FIELDS)
def test_field(compare_timings, kind, n, length, dtype):
    """Both compute 2n images, into a new array. pyts computes in float64 for any input."""
    field, transformer, options = FIELDS[kind]
    points = np.random.default_rng(0).normal(size=(n, length)).astype(dtype)
    x, both_bounds = np.stack([points, points], -1), points.repeat(2, 0)
    compare_timings(
        "Markov fields" if kind == "Markov" else "Angular fields",
        f"{kind}, n={n}, T={length}, {dtype}",
        lambda: field(x, **options),
        {"pyts": lambda: transformer(**options).transform(both_bounds)},
        target=Target(min_speedup=4, max_fill_ratio=1.25),
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_pairwise_distance(compare_timings, n_x, n_y, d, length, dtype):
    """Give SciPy coordinates in which D_K is Euclidean. The projection is not timed."""
    rng = np.random.default_rng(0)
    batches = [760 + rng.normal(size=(n, d, length, 2)).astype(dtype) for n in (n_x, n_y) if n]
    projected = [(batch @ K5_ROOT).reshape(len(batch), -1) for batch in batches]
    compare_timings(
        "Pairwise distances",
        f"{n_x} by {n_y or 'itself'}, d={d}, T={length}, {dtype}",
        lambda: iv.pairwise_distance(*batches),
        {"SciPy": lambda: cdist(*projected) if n_y else squareform(pdist(*projected))},
        target=Target(min_speedup=2),
        time_fill=False,
    )
