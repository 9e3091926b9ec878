"""`norm`, `theiler_window` and `neighbour_count`, against the float64 reference."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import adaptive_avg_pool2d
from torch.testing import assert_close

import ivts_gpu as iv
from ivts_gpu.ops import torch_backend
from tests import reference

NORMS = ["maximum", "manhattan"]


def make_band_mask(images, theiler_window):
    rows, columns = np.indices(images.shape[-2:])
    return abs(rows - columns) < theiler_window


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("sample_count", "length", "dimension"), [(17, 12, 2), (1, 50, 9)])
def test_norm_matches_reference(backend_with_isa, norm, sample_count, length, dimension):
    x = backend_with_isa.make_series(sample_count, 1, length)
    x[0, 0, 3, 0] = math.nan
    options = {"dimension": dimension, "norm": norm}
    expected = reference.compute_distances(x.cpu().numpy(), **options)
    distances = backend_with_isa.distance_plot(x, **options)
    assert_close(distances.cpu().numpy(), expected, equal_nan=True)
    thresholds = backend_with_isa.thresholds(x, rate=0.3, **options)
    assert_close(thresholds.cpu().numpy(), reference.compute_thresholds(expected, 0.3))
    image = backend_with_isa.recurrence_plot(x, rate=0.3, joint=False, dtype=bool, **options)
    assert torch.equal(image, distances <= thresholds[..., None, None])


@pytest.mark.parametrize(("dimension", "theiler_window"), [(1, 1), (1, 20), (8, 3), (2, 500)])
@pytest.mark.parametrize("is_cross", [False, True])
def test_theiler_window_matches_reference(backend, dimension, theiler_window, is_cross):
    x = backend.make_series(1, 1, 100)
    other = backend.make_series(1, 1, 45, seed=1) if is_cross else None
    distances = reference.compute_distances(x, dimension=dimension, other=other)
    distances[..., make_band_mask(distances, theiler_window)] = math.nan
    options = {"dimension": dimension, "theiler_window": theiler_window, "other": other}
    thresholds = reference.compute_thresholds(distances, 0.2, is_cross)
    assert_close(backend.thresholds(x, rate=0.2, **options).cpu().numpy(), thresholds)

    hard = backend.recurrence_plot(x, rate=0.2, joint=False, **options).cpu()
    assert np.array_equal(hard, distances <= thresholds * (1 + 1e-12))
    pooled = backend.recurrence_plot(x, rate=0.2, joint=False, size=7, **options).cpu()
    assert_close(pooled, adaptive_avg_pool2d(hard, 7))
    smooth = backend.recurrence_plot(x, threshold=3, sharpness=2, joint=False, **options)
    assert_close(smooth.cpu().numpy(), reference.compute_smooth_image(distances, 3, 2))


@pytest.mark.parametrize(
    "options",
    [
        {"norm": "maximum", "dimension": 3},
        {"norm": "manhattan", "dimension": 3, "size": 3},
        {"theiler_window": 3},
        {"theiler_window": 2, "norm": "maximum", "dimension": 2, "size": 3},
        {"neighbour_count": 2, "theiler_window": 2},
    ],
    ids=str,
)
def test_trajectory_options_pass_gradcheck(backend, options):
    x = backend.make_series(1, 2, 8, grad=True)
    factor = backend.make_tensor([[1.0, 0.3], [0.2, 0.8]], torch.float64).requires_grad_()

    def compute_image(x, factor):
        return backend.recurrence_plot(x, kernel=factor @ factor.T, sharpness=1.0, **options)

    assert torch.autograd.gradcheck(compute_image, (x, factor), fast_mode=True)


@pytest.mark.parametrize("norm", NORMS)
def test_norm_gradients_with_ties_and_missing_values_match_torch_backend(native_backend, norm):
    x = native_backend.make_series(2, 1, 20).round()
    x[0, 0, 5] = math.nan
    x.requires_grad_()
    options = {"threshold": 2, "sharpness": 1, "dimension": 3, "norm": norm, "kernel": "K4"}
    actual, expected = (
        torch.autograd.grad(iv.recurrence_plot(x, backend=name, **options).sum(), x)
        for name in ("native", "torch")
    )
    assert_close(actual, expected)


@pytest.mark.parametrize("theiler_window", [0, 4])
def test_neighbour_count_selects_nearest_of_each_row(backend, theiler_window, monkeypatch):
    monkeypatch.setattr(torch_backend, "CPU_CHUNK_SIZE", 300)
    x = backend.make_series(2, 2, 30)
    x[0, 0, 7] = math.nan
    distances = reference.compute_distances(x, dimension=2)
    candidates = np.where(make_band_mask(distances, max(theiler_window, 1)), math.nan, distances)
    expected = distances <= np.sort(candidates)[..., 4:5]
    expected &= ~make_band_mask(distances, theiler_window)
    options = {"dimension": 2, "neighbour_count": 5, "theiler_window": theiler_window}
    assert np.array_equal(backend.recurrence_plot(x, joint=False, **options).cpu(), expected)
    assert np.array_equal(backend.recurrence_plot(x, **options).cpu(), expected.all(1))


def test_neighbour_count_above_column_count_selects_all_valid_pairs(backend):
    x, other = backend.make_series(1, 1, 6), backend.make_series(1, 1, 3, seed=1)
    other[0, 0, 1] = math.nan
    image = backend.recurrence_plot(x, other=other, neighbour_count=10)
    assert image.tolist() == [[[1, 0, 1]] * 6]


def test_recurrence_plot_accepts_a_dataset():
    x, y = iv.simulate("DGP1", per_class=2, length=9)
    assert np.array_equal(iv.recurrence_plot(iv.Dataset(x, y)), iv.recurrence_plot(x))
