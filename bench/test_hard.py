"""Hard images at a fixed threshold, against every baseline."""

from functools import partial

import torch

import ivts_gpu as iv
from bench import baselines
from bench.conftest import assert_images_close
from bench.report import Target
from bench.shapes import EDGE_SHAPES, MEDIUM_SHAPES, TYPICAL_SHAPES, Shape, sample_shapes

TARGET = Target(min_speedup=2, max_fill_ratio=1.25, mean_speedup=4, first_call_speedup=1)


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    if option.shape:
        shapes = [Shape(*map(int, text.split(","))) for text in option.shape]
    else:
        shapes = [*TYPICAL_SHAPES, *EDGE_SHAPES, *sample_shapes(option.shape_seed)]
    cases = [(shape, dtype_name) for shape in shapes for dtype_name in ("uint8", "float32")]
    if not option.shape:
        cases += [(shape, "float64") for shape in MEDIUM_SHAPES]
    metafunc.parametrize(("shape", "dtype_name"), cases, ids=str)


def test_hard(compare_timings, shape, dtype_name):
    dtype = getattr(torch, dtype_name)
    x = shape.make_series(torch.promote_types(dtype, torch.float32))
    options = {"threshold": shape.threshold, "dimension": shape.dimension}
    arguments = (*baselines.split_bounds(x), shape.threshold, shape.dimension, dtype)
    compiled_formula = baselines.compile_static(baselines.compute_hard_images)
    alternatives = {
        "numba": baselines.make_numba_baseline(*arguments),
        "torch.compile": partial(compiled_formula, *arguments),
    }
    checks = dict.fromkeys(alternatives, assert_images_close)
    if dtype is not torch.uint8:  # pyts has only float64 output, so one timing per shape suffices
        alternatives["pyts"] = baselines.make_pyts_baseline(x, **options)
        plot_centres = partial(iv.recurrence_plot, x, kernel="K1", **options)
        checks["pyts"] = lambda actual, _: assert_images_close(actual, plot_centres())
    compare_timings(
        "Hard images",
        f"{shape}, {dtype_name}",
        partial(iv.recurrence_plot, x, dtype=dtype, **options),
        alternatives,
        checks,
        target=TARGET,
        measure_memory=True,
    )
