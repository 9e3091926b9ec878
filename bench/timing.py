"""Measures the time and the peak memory of calls."""

import ctypes
import re
import time
import timeit
from pathlib import Path

import ivts_gpu as iv

ROUND_COUNT = 4
ROUND_SECONDS = 0.02  # the minimum length of a round
TIME_BUDGET_SECONDS = 0.6  # an implementation gets no further round after this
SPIN_SECONDS = 0.03  # until the idle threads of the previous implementation sleep


def time_interleaved(implementations):
    """Return the minimum seconds of each. Rounds alternate, so that noise affects all alike."""
    samples = {name: [] for name in implementations}
    for _ in range(ROUND_COUNT):
        for name, function in implementations.items():
            if len(samples[name]) < 2 or sum(samples[name]) < TIME_BUDGET_SECONDS:
                samples[name] += _time_round(function)
    return {name: min(seconds) for name, seconds in samples.items()}


def measure_peak_bytes(function):
    """Return the peak growth of resident memory during `function()`."""
    iv.release_memory()
    ctypes.CDLL(None).malloc_trim(0)  # reused pages would not count as growth
    Path("/proc/self/clear_refs").write_text("5")
    initial_bytes = _read_status_bytes("VmRSS")
    function()
    return _read_status_bytes("VmHWM") - initial_bytes


def _time_round(function):
    time.sleep(SPIN_SECONDS)
    timer, samples, total = timeit.Timer(function), [], 0
    while total < ROUND_SECONDS or (len(samples) < 5 and total < TIME_BUDGET_SECONDS / 4):
        samples.append(timer.timeit(1))
        total += samples[-1]
    return samples


def _read_status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])
