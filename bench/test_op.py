"""Gradients, rates, smooth and distance images, options, and the overhead of a call."""

from functools import partial

import pytest
import torch

import ivts_gpu as iv
from bench import baselines
from bench.conftest import assert_images_close
from bench.report import Target
from bench.shapes import MEDIUM_SHAPES, Shape, sample_shapes

DISTANCE_TARGET = Target(min_speedup=2, max_fill_ratio=1.25, first_call_speedup=1)


def pytest_generate_tests(metafunc):
    if metafunc.function is test_distances:
        random_shapes = sample_shapes(metafunc.config.option.shape_seed + 1, count=3)
        metafunc.parametrize("shape", [*MEDIUM_SHAPES, *random_shapes], ids=str)


@pytest.mark.parametrize("shape", MEDIUM_SHAPES, ids=str)
def test_smooth_forward_and_backward(compare_timings, shape):
    x = shape.make_series().requires_grad_()
    side = shape.length - shape.dimension + 1
    grad_output = torch.randn(shape.n, side, side, generator=torch.Generator().manual_seed(1))
    options = {"threshold": shape.threshold, "sharpness": 2.0, "dimension": shape.dimension}

    def bind_gradient(image):
        return lambda: torch.autograd.grad(image(), x, grad_output)[0]

    def bind_formula(formula):
        return bind_gradient(lambda: formula(*baselines.split_bounds(x), **options))

    alternatives = {
        "torch.compile": bind_formula(baselines.compile_static(baselines.compute_smooth_images)),
        "eager torch": bind_formula(baselines.compute_smooth_images),
    }
    ivts_call = bind_gradient(lambda: iv.recurrence_plot(x, **options))
    compare_timings(
        "Smooth images, forward and backward",
        shape,
        ivts_call,
        alternatives,
        time_fill=False,
        measure_memory=True,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", MEDIUM_SHAPES, ids=str)
def test_by_rate(compare_timings, shape, dtype):
    x = shape.make_series(getattr(torch, dtype))
    percentage = baselines.convert_rate_to_pyts(0.1, shape.d, shape.length - shape.dimension + 1)
    alternatives = {
        "torch kthvalue": partial(
            baselines.compute_images_by_rate, *baselines.split_bounds(x), 0.1, shape.dimension
        ),
        "pyts": baselines.make_pyts_baseline(
            x, shape.dimension, threshold="point", percentage=percentage
        ),
    }

    def assert_rates_close(actual, expected):
        """Compare only the rates, as pyts plots the centres."""
        assert abs(actual.mean() - expected.mean().item()) < 0.01

    checks = {"torch kthvalue": assert_images_close, "pyts": assert_rates_close}
    ivts_call = partial(iv.recurrence_plot, x, dimension=shape.dimension)
    compare_timings("Hard images by rate", f"{shape}, {dtype}", ivts_call, alternatives, checks)


@pytest.mark.parametrize("shape", MEDIUM_SHAPES, ids=str)
def test_smooth(compare_timings, shape):
    x = shape.make_series()
    options = {"threshold": shape.threshold, "sharpness": 2.0, "dimension": shape.dimension}
    formula = partial(
        baselines.compile_static(baselines.compute_smooth_images),
        *baselines.split_bounds(x),
        **options,
    )
    ivts_call = partial(iv.recurrence_plot, x, **options)
    compare_timings("Smooth images", shape, ivts_call, {"torch.compile": formula})


def test_distances(compare_timings, shape):
    x = shape.make_series()
    arguments = (*baselines.split_bounds(x), shape.dimension)
    alternatives = {
        "torch.compile": partial(
            baselines.compile_static(baselines.compute_distance_images), *arguments
        ),
        "eager torch": partial(baselines.compute_distance_images, *arguments),
    }
    ivts_call = partial(iv.distance_plot, x, dimension=shape.dimension)
    compare_timings("Distance images", shape, ivts_call, alternatives, target=DISTANCE_TARGET)


@pytest.mark.parametrize("shape", MEDIUM_SHAPES, ids=str)
@pytest.mark.parametrize("image", ["hard", "distance"])
def test_hausdorff_and_cross_plots(compare_timings, shape, image):
    x = shape.make_series()
    hard = partial(iv.recurrence_plot, threshold=shape.threshold)
    plot = partial(hard if image == "hard" else iv.distance_plot, x, dimension=shape.dimension)
    alternatives = {
        "hausdorff": partial(plot, kernel="hausdorff"),
        "cross": partial(plot, other=x + 1),
    }
    workload = "Hausdorff and cross plots against K5"
    compare_timings(
        workload,
        f"{shape}, {image}",
        plot,
        alternatives,
        check=None,
        time_fill=False,
        is_external=False,
    )


@pytest.mark.parametrize("shape", [MEDIUM_SHAPES[0], MEDIUM_SHAPES[3]], ids=str)
def test_sweep(compare_timings, shape):
    plot = partial(
        iv.recurrence_plot, shape.make_series(), dimension=shape.dimension, dtype=torch.uint8
    )
    thresholds = [shape.threshold * step / 4 for step in range(1, 9)]
    alternatives = {"eight calls": lambda: torch.stack([plot(threshold=t) for t in thresholds], 1)}
    ivts_call = partial(plot, sweep=thresholds)
    compare_timings(
        "Eight thresholds in one call",
        shape,
        ivts_call,
        alternatives,
        time_fill=False,
        is_external=False,
    )


@pytest.mark.parametrize("shape", [MEDIUM_SHAPES[0], Shape(1, 1, 10_000, 1)], ids=str)
def test_size(compare_timings, shape):
    plot = partial(iv.recurrence_plot, shape.make_series(), threshold=shape.threshold)
    alternatives = {
        "pooled afterwards": lambda: torch.nn.functional.adaptive_avg_pool2d(plot(), 64)
    }
    ivts_call = partial(plot, size=64)
    compare_timings(
        "Pooled to 64×64",
        shape,
        ivts_call,
        alternatives,
        time_fill=False,
        measure_memory=True,
        is_external=False,
    )


@pytest.mark.parametrize("image", ["hard", "by rate", "smooth"])
def test_one_short_series(compare_timings, image):
    x = Shape(1, 1, 30, 1).make_series()
    options, formula = {
        "hard": ({"threshold": 1.5}, partial(baselines.compute_hard_images, dtype=x.dtype)),
        "by rate": ({"rate": 0.1}, baselines.compute_images_by_rate),
        "smooth": ({"threshold": 1.5, "sharpness": 2.0}, baselines.compute_smooth_images),
    }[image]
    alternatives = {
        "eager torch": partial(formula, *baselines.split_bounds(x), dimension=1, **options)
    }
    compare_timings(
        "One series of 30 steps",
        image,
        partial(iv.recurrence_plot, x, **options),
        alternatives,
        time_fill=False,
    )


@pytest.mark.parametrize("shape", [Shape(1, 1, 30, 1), MEDIUM_SHAPES[0]], ids=str)
def test_interfaces(compare_timings, shape):
    x = shape.make_series()
    alternatives = {
        "NumPy": partial(iv.recurrence_plot, x.numpy()),
        "layer": partial(iv.RecurrencePlot(), x),
        "transformer": partial(iv.RecurrenceTransformer().transform, x.numpy()),
        'backend="torch"': partial(iv.recurrence_plot, x, backend="torch"),
    }
    ivts_call = partial(iv.recurrence_plot, x)
    compare_timings(
        "Each interface, by rate",
        shape,
        ivts_call,
        alternatives,
        time_fill=False,
        is_external=False,
    )
