"""Recurrence quantification of point series, beside AccRQA's CPU code and pyunicorn.

The baselines compute the measures of diagonal and vertical lines, and ivts_gpu all 14.
"""

import numpy as np
import pytest
from scipy.integrate import odeint

import ivts_gpu as iv
from bench.report import Target

accrqa = pytest.importorskip("accrqa")
pyunicorn = pytest.importorskip("pyunicorn.timeseries")

DIMENSION, TIME_DELAY = 3, 6
OPTIONS = {"kernel": "K1", "dimension": DIMENSION, "time_delay": TIME_DELAY}
# The measures that all three libraries define alike.
COMMON_MEASURES = ["recurrence_rate", "laminarity", "trapping_time"]


def make_points(signal, sample_count, length):
    """Return float32 (sample_count, length): white noise, or slices of a Rössler trajectory."""
    rng = np.random.default_rng(0)
    if signal == "noise":
        return rng.normal(size=(sample_count, length)).astype(np.float32)

    def compute_velocity(state, _):
        x, y, z = state
        return -y - z, x + 0.25 * y, 0.25 + (x - 4) * z

    trajectory = odeint(compute_velocity, (1, 1, 0), 0.05 * np.arange(length + 20_000))[:, 0]
    starts = rng.integers(1000, 20_000, (sample_count, 1))
    return trajectory[starts + np.arange(length)].astype(np.float32)


def run_accrqa(points, threshold):
    arguments = (points, TIME_DELAY, DIMENSION, 2, threshold, accrqa.accrqaDistance("euclidean"))
    options = {"comp_platform": accrqa.accrqaCompPlatform("cpu"), "tidy_data": False}
    diagonal = accrqa.DET(*arguments, **options).ravel()
    vertical = accrqa.LAM(*arguments, **options).ravel()
    return diagonal[4], vertical[0], vertical[1]


def run_pyunicorn(points, threshold):
    plot = pyunicorn.RecurrencePlot(
        points, "euclidean", dim=DIMENSION, tau=TIME_DELAY, threshold=threshold, silence_level=2
    )
    for name in ("determinism", "average_diaglength", "diag_entropy", "vert_entropy"):
        getattr(plot, name)()
    return plot.recurrence_rate(), plot.laminarity(), plot.trapping_time()


BASELINES = {"AccRQA": run_accrqa, "pyunicorn": run_pyunicorn}


@pytest.fixture
def compare_quantification(compare_timings):
    def compare(workload, baseline_names, min_speedup, signal, rate, shape):
        points = make_points(signal, *shape)
        x = np.stack([points, points], -1)
        threshold = float(iv.thresholds(x[:100, :3000], rate=rate, **OPTIONS).mean())
        results = {}  # the baselines are too slow for a separate call to check them

        def quantify():
            return iv.recurrence_quantification(x, threshold=threshold, **OPTIONS)

        def bind_loop(name):
            return lambda: results.update({name: [BASELINES[name](p, threshold) for p in points]})

        compare_timings(
            workload,
            f"n={shape[0]}, T={shape[1]}, {signal}, rate {rate}",
            quantify,
            {name: bind_loop(name) for name in baseline_names},
            check=None,
            target=Target(min_speedup),
            time_fill=False,
        )
        expected = quantify().to_dataframe()[COMMON_MEASURES].to_numpy()
        for name in baseline_names:
            # Rounding may flip a pixel at the threshold, which shows in a short series.
            assert np.isclose(np.nan_to_num(results[name]), expected, 1e-3).mean() > 0.99

    return compare


@pytest.mark.parametrize(("baseline", "min_speedup"), [("AccRQA", 4), ("pyunicorn", 50)])
@pytest.mark.parametrize("rate", [0.01, 0.5])
@pytest.mark.parametrize("signal", ["smooth", "noise"])
def test_long_series(compare_quantification, signal, rate, baseline, min_speedup):
    workload = f"Quantification of 10,000 steps, {baseline}"
    compare_quantification(workload, [baseline], min_speedup, signal, rate, (1, 10_000))


def test_very_long_series(compare_quantification):
    """pyunicorn would store a distance matrix of 20 GB."""
    workload = "Quantification of 50,000 steps"
    compare_quantification(workload, ["AccRQA"], 4, "smooth", 0.1, (1, 50_000))


@pytest.mark.parametrize("signal", ["smooth", "noise"])
def test_short_series(compare_quantification, signal):
    workload = "Quantification of 10,000 short series"
    compare_quantification(workload, list(BASELINES), 20, signal, 0.1, (10_000, 150))
