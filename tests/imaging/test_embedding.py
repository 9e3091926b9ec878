"""Delay and dimension estimates, against reference loops and systems with known answers."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from sklearn.metrics import mutual_info_score

import ivts_gpu as iv
from ivts_gpu.imaging import embedding, lag_statistics
from tests.backends import DEVICES
from tests.reference import compute_distances, compute_squared_distance


def make_random_walks(length=24):
    x = np.random.default_rng(0).normal(size=(2, 2, length, 2)).cumsum(2) + 760
    x[0, 0, 5, 0], x[1, 1, -4:] = math.inf, math.nan
    return x


def convert_to_intervals(centres):
    return np.asarray(centres)[None, :, None] + np.array([-0.5, 0.5])


def simulate_henon(length):
    values = [0.1, 0.1]
    for _ in range(length + 100):
        values.append(1 - 1.4 * values[-1] ** 2 + 0.3 * values[-2])
    return convert_to_intervals(values[-length:])


def compute_covariance(series, lag, kernel):
    """Return the inner product at `lag`, by the polarization identity."""
    valid_mask = np.isfinite(series).all(1)
    centred = np.where(valid_mask[:, None], series - series[valid_mask].mean(0), 0)
    pairs = zip(centred.tolist(), centred[lag:].tolist(), strict=False)
    products = [
        compute_squared_distance(a, [-b[0], -b[1]], kernel) - compute_squared_distance(a, b, kernel)
        for a, b in pairs
    ]
    return sum(products) / 4 / valid_mask.sum()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kernel", ["K1", "K2", "K5"])
def test_autocorrelation_matches_the_reference(device, kernel):
    x = make_random_walks()
    actual = iv.autocorrelation(torch.tensor(x, device=device), kernel=kernel).cpu()
    for index in np.ndindex(2, 2):
        expected = np.array([compute_covariance(x[index], lag, kernel) for lag in range(13)])
        assert_allclose(actual[index], expected / expected[0], atol=1e-10)


def test_autocorrelation_of_points_matches_numpy():
    points = make_random_walks()[1, 0, :, 0]
    centred = points - points.mean()
    expected = np.correlate(centred, centred, "full")[23:] / (centred @ centred)
    for kernel in ("K5", "hausdorff"):
        actual = iv.autocorrelation(convert_to_intervals(points), max_lag=23, kernel=kernel)
        assert_allclose(actual[0, 0], expected, atol=1e-10)


def test_autocorrelation_passes_gradcheck():
    x = torch.tensor(make_random_walks(8), requires_grad=True)
    assert torch.autograd.gradcheck(iv.autocorrelation, x)


def test_embedding_of_constant_or_missing_series():
    x = np.stack([np.full((12, 2), 0.1), np.full((12, 2), math.nan)])
    assert np.isnan(iv.autocorrelation(x)).all()
    assert_allclose(iv.false_neighbours(x, max_dimension=1).ravel(), [0, math.nan])
    assert_allclose(iv.mutual_information(x, max_lag=1)[:, 0], [[0, 0], [math.nan] * 2], atol=1e-14)
    assert iv.mutual_information(x[:0]).shape == (0, 1, 7)
    assert iv.autocorrelation(x[:0]).shape == (0, 1, 7)
    assert iv.false_neighbours(x[:0]).shape == (0, 1, 8)
    with pytest.raises(ValueError, match="constant"):
        iv.suggest_embedding(x)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("kernel", "time_delay", "chunk_size"), [("K5", 1, 2**18), ("K1", 3, 100)])
def test_false_neighbours_match_the_reference(device, kernel, time_delay, chunk_size, monkeypatch):
    monkeypatch.setattr(embedding, "_PAIR_CHUNK_SIZE", chunk_size)
    x = make_random_walks()
    options = {"kernel": kernel, "time_delay": time_delay}
    actual = iv.false_neighbours(torch.tensor(x, device=device), max_dimension=3, **options).cpu()
    plots = [compute_distances(x, dimension=m, **options) ** 2 for m in range(1, 5)]
    for i, v, m in np.ndindex(actual.shape):
        before, after, false_flags = plots[m][i, v], plots[m + 1][i, v], []
        for j, row in enumerate(after):
            if others := [
                k for k, d in enumerate(row) if abs(j - k) > time_delay and not math.isnan(d)
            ]:
                k = min(others, key=before[j].__getitem__)
                is_distant = row[k] - before[j, k] > 100 * before[j, k]
                false_flags.append(
                    is_distant or row[k] > 4 * compute_covariance(x[i, v], 0, kernel)
                )
        assert actual[i, v, m] == pytest.approx(np.mean(false_flags))
    assert actual.max() > 0.1


@pytest.mark.parametrize("kernel", ["K5", "hausdorff"])
def test_suggest_embedding_finds_two_dimensions_for_the_henon_map(kernel):
    x = simulate_henon(1200)
    fractions = iv.false_neighbours(x, max_dimension=2, kernel=kernel)[0, 0]
    assert fractions[0] > 0.5
    assert fractions[1] < 0.01
    assert iv.suggest_embedding(x[:, :400], kernel=kernel) == {"dimension": 2, "time_delay": 1}


def test_suggest_embedding_finds_a_fifth_of_the_period_for_a_sine():
    x = convert_to_intervals(np.sin(2 * np.pi * np.arange(400) / (10 * math.pi)))
    options = iv.suggest_embedding(x)
    assert options == {"dimension": 2, "time_delay": 6}  # cos(6/5) < 1/e < cos(5/5)
    assert iv.recurrence_plot(x, **options).shape == (1, 394, 394)


def test_false_neighbours_treat_exact_repeats_as_true():
    x = convert_to_intervals(np.sin(2 * np.pi * np.arange(200) / 20))
    assert (iv.false_neighbours(x, time_delay=5, max_dimension=3)[0, 0, 1:] == 0).all()


def test_suggest_embedding_warns_on_noise():
    with pytest.warns(UserWarning, match="noise"):
        options = iv.suggest_embedding(np.random.default_rng(0).normal(size=(5, 200, 2)))
    assert options["time_delay"] == 1


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (iv.autocorrelation, {"max_lag": 24}, "24 steps"),
        (iv.autocorrelation, {"kernel": ["K1", "K2"]}, "2 kernels"),
        (iv.false_neighbours, {"time_delay": 12}, "requires 26"),
        (iv.suggest_embedding, {"max_dimension": 0}, "max_dimension.* 0"),
        (iv.suggest_embedding, {"delay_method": "ami"}, "mutual_information.*'ami'"),
        (iv.mutual_information, {"max_lag": 24}, "24 steps"),
        (iv.mutual_information, {"n_bins": 257}, "at most 256"),
    ],
)
def test_embedding_functions_reject_invalid_options(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(make_random_walks(), **options)


def compute_information(points, bin_count, max_lag):
    valid_mask = np.isfinite(points)
    bins = np.digitize(points, np.histogram_bin_edges(points[valid_mask], bin_count)[1:-1])
    for lag in range(max_lag + 1):
        indices = np.flatnonzero(valid_mask[: len(points) - lag] & valid_mask[lag:])
        yield mutual_info_score(bins[indices], bins[indices + lag])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("kernel", "chunk_size"), [("K1", 2**17), ("K2", 200), ("K5", 1000)])
def test_mutual_information_matches_sklearn_on_the_principal_axis(
    device, kernel, chunk_size, monkeypatch
):
    monkeypatch.setattr(lag_statistics, "_PAIR_CHUNK_SIZE", chunk_size)
    x = make_random_walks()
    actual = iv.mutual_information(torch.tensor(x, device=device), max_lag=9, kernel=kernel).cpu()
    squared_distances = compute_distances(x, kernel) ** 2
    for index in np.ndindex(2, 2):
        # The first coordinate of classical multidimensional scaling.
        valid_mask, points = np.isfinite(x[index]).all(1), np.full(24, math.nan)
        centring = np.eye(valid_mask.sum()) - 1 / valid_mask.sum()
        gram = -centring @ squared_distances[index][valid_mask][:, valid_mask] @ centring
        points[valid_mask] = np.linalg.eigh(gram).eigenvectors[:, -1]
        assert_allclose(actual[index], list(compute_information(points, 6, 9)), atol=1e-12)


@pytest.mark.parametrize("kernel", ["K1", "K5", "hausdorff"])
def test_mutual_information_bins_points_on_edges_as_numpy_does(kernel):
    points = np.random.default_rng(0).integers(0, 9, 200).astype(np.float32)
    x = iv.Dataset(np.stack([points, points], -1)[None])
    actual = iv.mutual_information(x, max_lag=2, n_bins=4, kernel=kernel)[0, 0]
    assert actual.dtype == np.float32
    assert_allclose(actual, list(compute_information(points, 4, 2)), rtol=1e-6)


def test_mutual_information_ignores_the_rounding_errors_of_constant_widths():
    x = np.sin(np.arange(100))[None, :, None] + [-0.3, 0.1]
    assert np.diff(x).std() > 0
    assert_allclose(iv.mutual_information(x, kernel="K2"), 0, atol=1e-14)


def test_suggest_embedding_finds_the_information_minimum_of_the_lorenz_system():
    def compute_derivative(_, state):
        x, y, z = state
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    times = 10 + 0.02 * np.arange(4000)
    points = solve_ivp(compute_derivative, (0, 90), [1, 1, 1], t_eval=times).y[0]
    options = iv.suggest_embedding(convert_to_intervals(points), delay_method="mutual_information")
    assert options["dimension"] == 3
    assert 7 <= options["time_delay"] <= 12  # the accepted value is about 0.17 time units


def test_suggest_embedding_skips_the_binning_minima_of_a_slow_sine():
    x = convert_to_intervals(np.sin(np.arange(2000) / 20))
    options = iv.suggest_embedding(x, delay_method="mutual_information", max_dimension=2)
    assert np.diff(iv.mutual_information(x, max_lag=10)).max() > 0
    assert 1 / 8 < options["time_delay"] / (40 * math.pi) < 3 / 8  # of the period
