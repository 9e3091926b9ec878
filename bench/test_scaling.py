"""Scaling with the batch size, the dimension and the thread count, and one long series."""

from functools import partial

import numpy as np
import pytest
import torch

import ivts_gpu as iv
from bench import baselines
from bench.shapes import Shape

LONG_SHAPE = Shape(1, 1, 10_000, 1)
THRESHOLD_OPTIONS = {"threshold": {"threshold": 1.5}, "rate": {"rate": 0.1}}


def bind_plot(shape, mode):
    options = THRESHOLD_OPTIONS[mode] | {"dimension": shape.dimension, "dtype": torch.uint8}
    return partial(iv.recurrence_plot, shape.make_series(), **options)


@pytest.mark.parametrize("mode", THRESHOLD_OPTIONS)
@pytest.mark.parametrize("shape", [Shape(250, 1, 150, 1), Shape(2500, 1, 150, 1)], ids=str)
def test_batch_size(compare_timings, shape, mode):
    alternatives = {"ten times the batch": bind_plot(shape._replace(n=10 * shape.n), mode)}
    options = {"check": None, "time_fill": False, "is_external": False}
    compare_timings(
        "Batch size scaling", f"{shape}, {mode}", bind_plot(shape, mode), alternatives, **options
    )


@pytest.mark.parametrize("mode", THRESHOLD_OPTIONS)
@pytest.mark.parametrize("shape", [Shape(40, 1, 1001, 2), Shape(1000, 1, 151, 2)], ids=str)
def test_dimension(compare_timings, shape, mode):
    """Lengthen the series too, so that the image size is constant."""
    alternatives = {
        "dimension 32": bind_plot(shape._replace(length=shape.length + 30, dimension=32), mode)
    }
    options = {"check": None, "time_fill": False, "is_external": False}
    compare_timings(
        "Dimension scaling", f"{shape}, {mode}", bind_plot(shape, mode), alternatives, **options
    )


@pytest.mark.parametrize("mode", THRESHOLD_OPTIONS)
def test_thread_count(compare_timings, mode):
    ivts_call, thread_count = (
        bind_plot(LONG_SHAPE._replace(dimension=3), mode),
        torch.get_num_threads(),
    )

    def run_single_threaded():
        torch.set_num_threads(1)
        try:
            return ivts_call()
        finally:
            torch.set_num_threads(thread_count)

    workload = "Thread scaling"
    compare_timings(
        workload,
        mode,
        ivts_call,
        {"one thread": run_single_threaded},
        time_fill=False,
        is_external=False,
    )


@pytest.mark.parametrize("mode", THRESHOLD_OPTIONS)
def test_one_long_series(compare_timings, mode):
    """Give pyunicorn coordinates in which D_K is Euclidean. The projection is not timed."""
    plot_class = pytest.importorskip("pyunicorn.timeseries").RecurrencePlot
    points = LONG_SHAPE.make_series().numpy()[0, 0] @ baselines.K5_ROOT
    options = {"threshold": {"threshold": 1.5}, "rate": {"recurrence_rate": 0.1}}[mode]

    def run_pyunicorn():
        return plot_class(
            points, metric="euclidean", silence_level=2, **options
        ).recurrence_matrix()

    def assert_images_agree(actual, expected):
        """Allow for pyunicorn's rate, which includes the diagonal."""
        assert np.mean(actual != expected[0].numpy()) < 2 / LONG_SHAPE.length

    alternatives = {"pyunicorn": run_pyunicorn}
    compare_timings(
        "One series of 10,000 steps",
        mode,
        bind_plot(LONG_SHAPE, mode),
        alternatives,
        assert_images_agree,
        measure_memory=True,
    )
