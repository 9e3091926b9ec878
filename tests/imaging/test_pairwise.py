"""The distance between complete series, against SciPy and a reference loop."""

import math
import signal
from collections import Counter

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsClassifier

import ivts_gpu as iv
from ivts_gpu.imaging import pairwise
from ivts_gpu.ops import native_backend
from tests.backends import (
    DEVICES,
    IMPLICIT_BACKENDS,
    create_implicit_backend,
)
from tests.reference import KERNELS, compute_squared_distance


@pytest.fixture(params=IMPLICIT_BACKENDS)
def compute_distances(request, monkeypatch):
    """Return `pairwise_distance` for NumPy arrays, in each implementation."""
    backend = create_implicit_backend(request, monkeypatch)
    if backend.name == "torch":
        monkeypatch.setattr(pairwise, "distance_plot", backend.distance_plot)

    def run_on_device(*batches, **options):
        tensors = [torch.tensor(x, device=backend.device) for x in batches]
        return iv.pairwise_distance(*tensors, **options).cpu().numpy()

    return run_on_device


def make_series(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2))


def compute_reference(x, y, kernel="K5"):
    x, y = (batch.reshape(len(batch), -1, 2).tolist() for batch in (x, y))
    sums = [[sum(map(compute_squared_distance, a, b, [kernel] * len(a))) for b in y] for a in x]
    return np.sqrt(np.maximum(sums, 0))


@pytest.mark.parametrize(
    "kernel", [*KERNELS, "hausdorff", [[1, -1], [-1, 3]], [[1, 2], [2, 1]], [[0, 0], [0, 0]]]
)
def test_distances_match_reference_for_each_kernel(compute_distances, kernel):
    x, y = make_series(17, 2, 5), make_series(9, 2, 5, seed=1)
    for batches in [(x, y), (y, x), (x,), (x[:1], y[:1])]:
        expected = compute_reference(batches[0], batches[-1], kernel)
        assert_allclose(compute_distances(*batches, kernel=kernel), expected, rtol=1e-11)


def test_large_batches_match_scipy():
    x, y = make_series(700, 3, 20), make_series(450, 3, 20, seed=1)
    actual = iv.pairwise_distance(x, y, kernel="K4")
    assert_allclose(actual, cdist(x.reshape(700, -1), y.reshape(450, -1)), rtol=1e-12)
    flat = x.reshape(700, -1)
    assert_allclose(iv.pairwise_distance(x, kernel="K4"), cdist(flat, flat), rtol=1e-12)


@pytest.mark.skipif(not native_backend.module, reason="the native module is not built")
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-7), (np.float64, 1e-13)])
@pytest.mark.parametrize("length", [255, 256, 257, 100_001])
def test_distances_of_long_series_are_accurate(dtype, tolerance, length):
    x = make_series(9, length).astype(dtype)
    flat = x.reshape(9, -1)
    assert_allclose(iv.pairwise_distance(x, kernel="K4"), cdist(flat, flat), rtol=tolerance)


@pytest.mark.parametrize("kernel", ["K1", "K5", "hausdorff"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-10)])
@pytest.mark.parametrize("cluster_offset", [0, 1e4])
def test_distances_are_accurate_with_large_offset_and_near_duplicates(
    compute_distances, kernel, dtype, tolerance, cluster_offset
):
    x = (1e5 + make_series(60, 6)).astype(dtype)
    x[::2] += cluster_offset  # two tight clusters, far from their common centre
    x[31], x[58] = x[1], x[2]
    x[58, 3, 0] = np.nextafter(x[58, 3, 0], np.inf)
    expected = compute_reference(x, x, kernel)
    for actual in (
        compute_distances(x, kernel=kernel),
        compute_distances(x, x.copy(), kernel=kernel),
    ):
        assert actual.dtype == dtype
        assert_allclose(actual, expected, rtol=tolerance)  # so its zeros are exact


def test_distances_are_accurate_under_singular_kernel(compute_distances):
    x = np.repeat(1e9 * make_series(4, 6)[..., :1], 10, 0) + make_series(40, 6, seed=1)
    same_cluster_mask = np.arange(40)[:, None] // 10 == np.arange(40) // 10
    assert_allclose(
        compute_distances(x, kernel="K2")[same_cluster_mask],
        compute_reference(x, x, "K2")[same_cluster_mask],
        rtol=1e-10,
    )


@pytest.mark.parametrize("kernel", ["K3", "hausdorff"])
def test_self_distances_are_exactly_symmetric(compute_distances, kernel):
    actual = compute_distances(make_series(45, 2, 31), kernel=kernel)
    assert_array_equal(actual, actual.T)
    assert_array_equal(actual.diagonal(), 0)


@pytest.mark.parametrize("kernel", ["K1", "K4", "hausdorff"])
def test_missing_value_affects_only_its_series(compute_distances, kernel):
    x = make_series(20, 2, 4)
    x[0, 0, 1, 0], x[4, 1, 3, 1], x[19] = math.nan, math.inf, -math.inf
    assert_allclose(
        compute_distances(x, kernel=kernel), compute_reference(x, x, kernel), rtol=1e-11
    )
    assert_allclose(
        compute_distances(x[:6], x, kernel=kernel), compute_reference(x[:6], x, kernel), rtol=1e-11
    )


@pytest.mark.parametrize("device", DEVICES)
def test_distances_pass_gradcheck(device):
    x, y, kernel = (
        torch.tensor(values, device=device, requires_grad=True)
        for values in (
            make_series(3, 2, 2),
            make_series(2, 2, 2, seed=1),
            np.array([[2.0, 1], [1, 1]]),
        )
    )
    assert torch.autograd.gradcheck(iv.pairwise_distance, x)
    assert torch.autograd.gradcheck(
        lambda x, y, k: iv.pairwise_distance(x, y, kernel=k), (x, y, kernel)
    )
    padded = torch.cat([x, torch.full_like(x[:1], math.nan)])
    gradients = [torch.autograd.grad(iv.pairwise_distance(z).nansum(), x) for z in (padded, x)]
    torch.testing.assert_close(*gradients)


def test_distances_support_compile():
    x = torch.tensor(make_series(5, 3))
    compiled = torch.compile(iv.pairwise_distance, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(x, x[:2]), iv.pairwise_distance(x, x[:2]))


def test_distances_accept_array_types_and_dtypes(compute_distances):
    x = np.random.default_rng(0).integers(0, 9, (5, 2, 4, 2))
    original = x.astype(float)
    assert_allclose(
        iv.pairwise_distance(x[::-1], x.tolist()), compute_reference(x[::-1], x), strict=True
    )
    assert compute_distances(x.astype(np.float16)).dtype == np.float32
    assert compute_distances(x.astype(np.float32), x).dtype == np.float64
    assert (compute_distances(x[:0], x).shape, compute_distances(x, x[:0]).shape) == (
        (0, 5),
        (5, 0),
    )
    iv.pairwise_distance(original)
    assert_array_equal(original, x)


def test_distances_work_as_sklearn_precomputed_metric():
    y = np.arange(400) % 2
    x = (
        760 + make_series(400, 30) + y[:, None, None] * np.array([-2, 2])
    )  # the classes differ in width
    train = iv.pairwise_distance(x[:300])
    neighbours = KNeighborsClassifier(metric="precomputed").fit(train, y[:300])
    assert neighbours.score(iv.pairwise_distance(x[300:], x[:300]), y[300:]) == 1
    clusters = AgglomerativeClustering(metric="precomputed", linkage="average").fit_predict(train)
    assert len(set(zip(clusters, y[:300], strict=True))) == 2
    assert silhouette_score(train, clusters, metric="precomputed") > 0.3


def test_distances_reject_invalid_arguments():
    with pytest.raises(ValueError, match=r"y must have .*\(3, 1, 5, 2\).*got \(2, 1, 4, 2\)"):
        iv.pairwise_distance(make_series(3, 5), make_series(2, 4))
    with pytest.raises(ValueError, match="2 kernels"):
        iv.pairwise_distance(make_series(3, 5), kernel=["K1", "K2"])
    with pytest.raises(ValueError, match="0 steps"):
        iv.pairwise_distance(make_series(3, 0))
    with pytest.raises(MemoryError, match=r"\(1000000, 1000000\)"):
        iv.pairwise_distance(np.zeros((10**6, 1, 2)))


@pytest.mark.skipif(not native_backend.module, reason="the native module is not built")
def test_distances_are_assembled_from_several_row_bands():
    """1100² pairs of 1024 steps exceed kTermsPerBand in csrc/cpu/bindings.h."""
    x = make_series(1100, 1024).astype(np.float32)
    distances, indices = iv.pairwise_distance(x), [0, 500, 1000, 1099]
    assert_array_equal(distances, distances.T)
    assert_array_equal(distances[indices], iv.pairwise_distance(x[indices], x))
    assert_array_equal(distances[1:], iv.pairwise_distance(x[1:], x))


@pytest.mark.skipif(not native_backend.module, reason="the native module is not built")
def test_signal_interrupts_pairwise_distance():
    """An uninterruptible call would run the handler only once, after it returns."""
    x, call_counts = np.zeros((4000, 2000, 2), np.float32), Counter()

    def raise_on_third_signal(_, frame):
        call_counts[frame.f_code, frame.f_lasti] += 1
        if call_counts[frame.f_code, frame.f_lasti] == 3:
            raise TimeoutError

    previous_handler = signal.signal(signal.SIGALRM, raise_on_third_signal)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        with pytest.raises(TimeoutError):
            iv.pairwise_distance(x)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)
