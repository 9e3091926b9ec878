"""The native line counters against the torch counter, on plots of several bands."""

import signal

import numpy as np
import pytest
import torch

import ivts_gpu as iv
from tests.quantification.series import make_series

HISTOGRAM_NAMES = [
    "diagonal_histogram",
    "vertical_histogram",
    "recurrence_time_histogram",
    "recurrence_rate_by_lag",
]
# The shape of x, the length of `other`, and the keywords.
CASES = {
    "dense noise": ((1, 1, 1100), None, {"threshold": 2.1}),
    "joint sweep": ((2, 2, 700), None, {"sweep": [1.1, 4.1], "dimension": 2, "theiler_window": 70}),
    "kernels": (
        (1, 2, 512),
        None,
        {"kernel": ["K4", "hausdorff"], "threshold": 1.1, "joint": False},
    ),
    "shared lags": ((1, 1, 800), None, {"threshold": 8.1, "dimension": 12, "time_delay": 2}),
    "thresholds": ((13, 2, 70), None, {"threshold": np.arange(26).reshape(13, 2) / 4 + 0.1}),
    "tall cross": ((1, 2, 1100), 90, {"threshold": 3.1, "dimension": 2, "theiler_window": 40}),
    "wide cross": ((1, 1, 300), 1100, {"threshold": 8.1, "dimension": 12}),
}


def assert_counts_equal(actual, expected):
    for name in HISTOGRAM_NAMES:
        torch.testing.assert_close(
            getattr(actual, name), getattr(expected, name), rtol=0, atol=0, equal_nan=True
        )


@pytest.fixture
def set_thread_count():
    previous_count = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(previous_count)


@pytest.mark.parametrize("is_smooth", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_native_counts_equal_torch_counts(native_backend, set_thread_count, case, is_smooth):
    shape, other_length, options = CASES[case]

    def make_tensor(*shape, seed):
        series = make_series(*shape, seed=seed, is_smooth=is_smooth, missing_fraction=0.002)
        return native_backend.make_tensor(series, torch.float32)

    x = make_tensor(*shape, seed=0)
    other = other_length and make_tensor(*shape[:2], other_length, seed=1)
    options = options | {"other": other, "histograms": True}
    expected = iv.recurrence_quantification(x, backend="torch", **options)
    for thread_count in (1, 3):
        set_thread_count(thread_count)
        actual = iv.recurrence_quantification(x, backend="native", **options)
        assert_counts_equal(actual, expected)


@pytest.mark.parametrize("is_cross", [False, True])
def test_counts_do_not_depend_on_the_thread_count(native_backend, set_thread_count, is_cross):
    """The threads scan a series of this length in several rounds."""
    x = native_backend.make_tensor(make_series(1, 1, 12_000, is_smooth=True, missing_fraction=1e-3))
    options = {"sweep": [1.1, 5.1], "other": x.flip(2) if is_cross else None, "histograms": True}
    results = []
    for thread_count in (1, 2):
        set_thread_count(thread_count)
        results.append(iv.recurrence_quantification(x, backend="native", **options))
    assert_counts_equal(*results)


def test_counts_of_a_long_periodic_series_exceed_32_bits(native_backend):
    """Steps of equal parity recur, so every vertical line and white line has length 1."""
    length = 100_000
    points = native_backend.make_tensor(np.arange(length) % 2, torch.float32)
    x = torch.stack([points, points], -1)[None]
    result = iv.recurrence_quantification(x, threshold=0.1, histograms=True, backend="native")
    assert result.vertical_histogram[0, 1] == result.recurrence_time_histogram[0, 1] == 5 * 10**9
    assert result.diagonal_histogram[0].tolist() == [0, 0] + [2, 0] * (length // 2 - 1) + [0]


def test_signal_interrupts_a_long_call(native_backend):
    """The call has 4 × 10¹² pairs, which would take minutes."""
    if native_backend.device != "cpu":
        pytest.skip("a CUDA launch returns at once")
    x = native_backend.make_series(1, 1, 2 * 10**6, dtype=torch.float32)

    def raise_timeout(*_):
        raise TimeoutError

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(TimeoutError):
            iv.recurrence_quantification(x, threshold=1, backend="native")
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
