"""The simulated scenarios of the paper's section 4: Gaussian processes in (centre, range)."""

from dataclasses import dataclass

import numpy as np

from ivts_gpu.utils.validation import validate_integer

CORRELATIONS = (-0.9, -0.5, 0.0, 0.3, 0.7)
PHI = np.array([[0.2, -0.1], [0.1, 0.2]])
GAMMA = np.array([[-0.6, 0.3], [0.3, 0.6]])
ZERO = np.zeros((2, 2))
TO_BOUNDS = np.array([[1.0, -1.0], [1.0, 1.0]])  # (centre, range) -> (lower, upper)


@dataclass(frozen=True)
class Process:
    """X[t] = mean + ar·(X[t−1] − mean) + e[t] − ma·e[t−1], with e[t] ~ N(0, noise)."""

    mean: np.ndarray
    ar: np.ndarray
    ma: np.ndarray
    noise: np.ndarray

    def compute_forecast_covariance(self) -> np.ndarray:
        """Return the stationary covariance of X[t] − e[t], the part that the past determines."""
        gain = self.ar - self.ma
        shock = gain @ self.noise @ gain.T
        return np.linalg.solve(np.eye(4) - np.kron(self.ar, self.ar), shock.ravel()).reshape(2, 2)

    def sample(self, count: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` stationary series of intervals, of shape (count, length, 2)."""
        errors = rng.multivariate_normal(np.zeros(2), self.noise, (length, count))
        forecast = rng.multivariate_normal(np.zeros(2), self.compute_forecast_covariance(), count)
        series = errors.reshape(-1, 2)
        if self.ma.any():
            series[count:] -= series[:-count] @ self.ma.T
        series[:count] += forecast
        # Each pass doubles the steps that the autoregression has carried forward.
        lag, power = 1, self.ar
        while lag < length and abs(power).max() > np.finfo(float).eps:
            series[lag * count :] += series[: -lag * count] @ power.T
            lag, power = 2 * lag, power @ power
        bounds = (series @ TO_BOUNDS.T).reshape(length, count, 2) + TO_BOUNDS @ self.mean
        return bounds.swapaxes(0, 1)


def _build_process(dgp: int, correlation: float) -> Process:
    noise = np.array([[1, correlation / 2], [correlation / 2, 1 / 4]])
    if dgp == 1:
        # The terms after the first are independent Gaussians, so their infinite sum is one
        # Gaussian, and the squares of their weights l⁻²/√3 add up to (ζ(4) − 1)/3.
        tail = (np.pi**4 / 90 - 1) / 3
        return Process(PHI.sum(axis=1) / np.sqrt(3), ZERO, ZERO, noise + tail * PHI @ noise @ PHI.T)
    return Process(np.zeros(2), PHI if dgp == 2 else ZERO, GAMMA, noise)


def build_processes(scenario: str) -> list[list[Process]]:
    """Return the independent processes of a scenario, indexed by class and then by variable."""
    grid = [[_build_process(dgp, correlation) for correlation in CORRELATIONS] for dgp in (1, 2, 3)]
    scenarios = {f"DGP{dgp}": [[each] for each in row] for dgp, row in enumerate(grid, start=1)}
    scenarios |= {"C1": grid, "C2": [list(column) for column in zip(*grid, strict=True)]}
    if scenario not in scenarios:
        raise ValueError(f"`scenario` is {scenario!r}; expected one of {', '.join(scenarios)}")
    return scenarios[scenario]


def simulate(
    scenario: str, *, per_class: int = 500, length: int = 150, seed: int | None = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Sample labelled series from one of the paper's scenarios.

    The range is Gaussian, so a lower bound can exceed its upper bound.

    Args:
        scenario: "DGP1", "DGP2" and "DGP3" have one variable, and a class for each correlation of
            −0.9, −0.5, 0, 0.3 and 0.7. "C1" has the three processes as classes and the five
            correlations as variables, and "C2" is its transpose.
        per_class: The number of series in each class.
        length: The number of steps in each series.
        seed: The seed of the random generator; None gives different series in each call.

    Returns:
        `x`, float64 of shape (n, d, length, 2), and its class indices `y`, sorted, of shape (n,).

    Raises:
        ValueError: If `scenario` is unknown, or `per_class` or `length` is not a positive integer.

    Example:
        >>> x, y = simulate("C1", per_class=2, length=40)
        >>> x.shape, y.tolist()
        ((6, 5, 40, 2), [0, 0, 1, 1, 2, 2])
    """
    per_class = validate_integer("per_class", per_class)
    length = validate_integer("length", length)
    rng = np.random.default_rng(seed)
    classes = [
        np.stack([process.sample(per_class, length, rng) for process in variables], axis=1)
        for variables in build_processes(scenario)
    ]
    return np.concatenate(classes), np.repeat(np.arange(len(classes)), per_class)
