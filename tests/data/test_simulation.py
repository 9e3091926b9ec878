import numpy as np
import pytest

from ivts_gpu.data.ceiling import compute_bounds_covariance, optimal_predict
from ivts_gpu.data.simulation import build_processes, simulate

# The paper's constants, duplicated to detect errors in the package's.
RHOS = (-0.9, -0.5, 0, 0.3, 0.7)
PHI = np.array([[0.2, -0.1], [0.1, 0.2]])
GAMMA = np.array([[-0.6, 0.3], [0.3, 0.6]])


def simulate_reference_series(dgp, rho, count, length, rng):
    """The paper's equations term by term, with a long burn-in; (count, length, 2) bounds."""

    def sample_noise():
        return rng.multivariate_normal([0, 0], [[1, rho / 2], [rho / 2, 1 / 4]], count)

    state, previous, steps = np.zeros((count, 2)), sample_noise(), []
    for t in range(-15, length):
        error = sample_noise()
        if dgp == 1 and t >= 0:
            terms = [np.ones(2), *(sample_noise() for _ in range(10))]
            state = error + sum(z @ PHI.T / (n**2 * 3**0.5) for n, z in enumerate(terms, start=1))
        else:
            state = (dgp == 2) * state @ PHI.T + error - previous @ GAMMA.T
        previous = error
        steps.append(state)
    centre, half = np.stack(steps[-length:], axis=1).transpose(2, 0, 1)
    return np.stack([centre - half, centre + half], axis=-1)


@pytest.mark.parametrize("dgp", [1, 2, 3])
def test_simulate_matches_the_moments_of_the_papers_equations(dgp):
    count, length = 40_000, 4
    x, y = simulate(f"DGP{dgp}", per_class=count, length=length)
    for label, rho in enumerate(RHOS):
        reference = simulate_reference_series(dgp, rho, count, length, np.random.default_rng(1))
        reference, simulated = reference.reshape(count, -1), x[y == label].reshape(count, -1)
        exact = compute_bounds_covariance(build_processes(f"DGP{dgp}")[label][0], length)
        np.testing.assert_allclose(simulated.mean(0), reference.mean(0), atol=0.04)
        np.testing.assert_allclose(np.cov(reference.T), exact, atol=0.04, rtol=0.02)
        np.testing.assert_allclose(np.cov(simulated.T), exact, atol=0.04, rtol=0.02)


def test_simulate_combines_univariate_processes():
    def compute_variances(scenario, classes):
        x, _ = simulate(scenario, per_class=300)
        return x.reshape(classes, 300, -1, 150, 2).var(axis=(1, 3))

    by_dgp = np.stack([compute_variances(f"DGP{dgp}", 5)[:, 0] for dgp in (1, 2, 3)])
    np.testing.assert_allclose(compute_variances("C1", 3), by_dgp, rtol=0.06)
    np.testing.assert_allclose(compute_variances("C2", 5), by_dgp.swapaxes(0, 1), rtol=0.06)


@pytest.mark.parametrize(
    ("scenario", "bayes_accuracy"),
    [("DGP1", 0.988), ("DGP2", 0.988), ("DGP3", 0.989), ("C1", 1), ("C2", 1)],
)
def test_optimal_predict_reaches_the_bayes_accuracy(scenario, bayes_accuracy):
    x, y = simulate(scenario, per_class=1000)
    assert np.mean(optimal_predict(scenario, x) == y) == pytest.approx(bayes_accuracy, abs=0.005)


def test_simulate_is_determined_by_the_seed():
    first, same_seed, other = (simulate("C2", per_class=2, seed=seed)[0] for seed in (0, 0, 1))
    assert first.shape == (10, 3, 150, 2)
    assert np.array_equal(first, same_seed)
    assert not np.array_equal(first, other)


def test_simulate_names_invalid_arguments():
    with pytest.raises(ValueError, match=r"'DGP4'.*DGP1"):
        simulate("DGP4")
    with pytest.raises(ValueError, match=r"per_class.*0"):
        simulate("DGP1", per_class=0)
    with pytest.raises(ValueError, match=r"\(n, 5, T, 2\)"):
        optimal_predict("C1", simulate("C2", per_class=1)[0])
