"""The `compare_timings` fixture, which checks implementations against each other and times them."""

import math
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import ivts_gpu as iv
from bench import report
from bench.report import FIRST_CALL, IVTS, MEMSET_BASELINE
from bench.timing import measure_peak_bytes, time_interleaved

_results = []


def pytest_addoption(parser):
    add = parser.addoption
    add("--shape", action="append", help="n,d,T,dimension of hard images, instead of the defaults")
    add("--report", type=Path, help="the directory for speed.json, speed.md and speed.png")
    add("--shape-seed", type=int, default=time.time_ns() % 10**6, help="for the random shapes")


def pytest_report_header(config):
    return f"threads: {torch.get_num_threads()}, --shape-seed {config.option.shape_seed}"


def assert_images_close(actual, expected):
    """Assert equality up to rounding, which may flip the hard pixels at the threshold."""
    actual, expected = [
        (array.detach() if torch.is_tensor(array) else torch.from_numpy(array)).flatten()
        for array in (actual, expected)
    ]
    assert len(actual) == len(expected)
    step = max(1, len(actual) // 10**6) | 1
    actual, expected = actual[::step].double(), expected[::step].double()
    tolerance = 1e-3 * expected.abs().mean().item()
    mismatch_mask = ~torch.isclose(actual, expected, rtol=1e-3, atol=tolerance)
    assert mismatch_mask.double().mean() < 1e-4


def _compare_timings(
    workload,
    case,
    function,
    baselines,
    check=assert_images_close,
    *,
    target=None,
    time_fill=True,
    measure_memory=False,
    is_external=True,
):
    """Check and time `function` beside `baselines`, and return the recorded `BenchmarkResult`.

    Args:
        workload: The row of the summary table.
        case: The input, for display.
        function: The call to ivts_gpu. It takes no arguments.
        baselines: Such functions, by name.
        check: Called as `check(baseline_result, ivts_result)`. A dict by name may omit baselines.
        target: The workload's `report.Target`.
        time_fill: Also time `function` with no cached output buffer, as in a first call, and a
            fill of a new array of its result's size.
        measure_memory: Record the peak memory of `function` and of each baseline.
        is_external: False if the baselines are other calls to ivts_gpu.
    """
    expected = function()
    for name, baseline in baselines.items():
        if compare := check.get(name) if isinstance(check, dict) else check:
            compare(baseline(), expected)
    implementations = {IVTS: function} | baselines
    references = {}
    if time_fill:
        word_count = math.ceil(expected.nbytes / 4)
        references = {
            FIRST_CALL: lambda: (iv.release_memory(), function()),
            # NumPy requests huge pages, and torch fills with every core.
            MEMSET_BASELINE: lambda: torch.from_numpy(np.empty(word_count, np.float32)).fill_(1),
        }
    del expected

    seconds = time_interleaved(implementations | references)
    peak_bytes = {
        name: measure_peak_bytes(call) for name, call in implementations.items() if measure_memory
    }
    result = report.BenchmarkResult(workload, str(case), seconds, peak_bytes, is_external, target)
    _results.append(result)
    return result


@pytest.fixture
def compare_timings():
    return _compare_timings


def pytest_terminal_summary(terminalreporter, config):
    for result in _results:
        terminalreporter.write_line(report.format_result(result))
    terminalreporter.write_line("\n" + report.format_summary(_results))
    if output_directory := config.option.report:
        metadata = report.describe_machine() | {"shape_seed": config.option.shape_seed}
        report.write_report(_results, output_directory, metadata)
        terminalreporter.write_line(
            f"Wrote speed.json, speed.md and speed.png in {output_directory}"
        )
