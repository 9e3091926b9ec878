"""Writes the results of one run as JSON, a Markdown summary and a plot."""

import json
import platform
import re
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch

from ivts_gpu.ops import native_backend

IVTS, FIRST_CALL, MEMSET_BASELINE = "ivts_gpu", "first call", "fill"


@dataclass(frozen=True)
class Target:
    """Bounds on a workload's speedups over its fastest baseline. None means no bound."""

    min_speedup: float | None = None  # of each case
    max_fill_ratio: float | None = None  # a case within this multiple of a fill also passes
    mean_speedup: float | None = None  # the geometric mean
    first_call_speedup: float | None = None  # of each case; adds a row to the summary
    max_time_ratio: float | None = None  # for scaling, where the baseline is a larger input

    def __str__(self):
        parts = [
            self.mean_speedup and f"mean {self.mean_speedup:g}×",
            self.min_speedup and f"each {self.min_speedup:g}×",
            self.max_time_ratio and f"at most {self.max_time_ratio:g}×",
        ]
        alternative = f" or {self.max_fill_ratio:g} fills" if self.max_fill_ratio else ""
        return ", ".join(filter(None, parts)) + alternative


@dataclass
class BenchmarkResult:
    workload: str
    case: str
    seconds: dict[str, float]
    peak_bytes: dict[str, int]
    is_external: bool  # False if the baselines are other calls to ivts_gpu
    target: Target | None

    @property
    def fastest_baseline(self):
        return min(self.seconds.keys() - {IVTS, FIRST_CALL, MEMSET_BASELINE}, key=self.seconds.get)

    @property
    def speedup(self):
        return self.seconds[self.fastest_baseline] / self.seconds[IVTS]

    @property
    def fill_ratio(self):
        return self.seconds[IVTS] / self.seconds[MEMSET_BASELINE]

    @property
    def meets_target(self):
        target = self.target or Target()
        if target.max_fill_ratio and self.fill_ratio <= target.max_fill_ratio:
            return True
        return (target.min_speedup or 0) <= self.speedup <= (target.max_time_ratio or np.inf)


def describe_machine():
    cpu_model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": cpu_model[1] if cpu_model else platform.machine(),
        "thread_count": torch.get_num_threads(),
        "instruction_set": native_backend.module and native_backend.module.get_instruction_set(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("torch", "numpy", "numba", "pyts")},
    }


def write_report(results, output_directory, metadata):
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = [asdict(result) | {"speedup": result.speedup} for result in results]
    document = json.dumps(metadata | {"benchmarks": rows}, indent=1)
    (output_directory / "speed.json").write_text(document + "\n")
    (output_directory / "speed.md").write_text(format_summary(results))
    if external_results := [result for result in results if result.is_external]:
        plot_speedups(external_results).savefig(output_directory / "speed.png", dpi=90)


def format_result(result):
    """Return one line with the times of `result`."""
    times = ", ".join(f"{name} {_format_milliseconds(s)}" for name, s in result.seconds.items())
    return f"{result.workload} [{result.case}]: {result.speedup:.2f}×; {times} ms"


def format_summary(results):
    """Return a Markdown table with a row for each workload, and the cases under their target."""
    table = [
        "| Work | Fastest baseline | Cases | Geometric mean | Minimum | Target | Met |",
        "|---|---|--:|--:|--:|---|---|",
    ]
    misses = []
    reported = [result for result in results if result.is_external or result.target]
    for workload, group in _group_by_workload(reported).items():
        speedups = [result.speedup for result in group]
        mean, target = geometric_mean(speedups), group[0].target
        failures = [result for result in group if not result.meets_target]
        is_met = target and not failures and mean >= (target.mean_speedup or 0)
        cells = [
            workload,
            ", ".join(dict.fromkeys(result.fastest_baseline for result in group)),
            len(group),
            f"{mean:.3g}×",
            f"{min(speedups):.3g}×",
            target or "",
            ("yes" if is_met else "no") if target else "",
        ]
        table.append(f"| {' | '.join(map(str, cells))} |")
        if failures:
            misses.append(f"- {workload}: {'; '.join(map(_format_miss, failures))}")
    return (
        "\n".join(table + (["", "Cases under their target:", "", *misses] if misses else [])) + "\n"
    )


def plot_speedups(results):
    """Return a figure with each case's speedup, and each workload's geometric mean."""
    from matplotlib.figure import Figure

    groups = _group_by_workload(results)
    figure = Figure(figsize=(9, 1 + 0.27 * len(groups)), layout="constrained")
    ax = figure.subplots()
    for row, group in enumerate(groups.values()):
        speedups = [result.speedup for result in group]
        ax.plot(speedups, [row] * len(speedups), "o", color="C0", alpha=0.45)
        ax.plot(geometric_mean(speedups), row, "|", color="black", markersize=14)
    ax.axvline(1, color="C3", linewidth=1)
    ax.set(xscale="log", yticks=range(len(groups)), yticklabels=groups, ylim=(len(groups), -1))
    ax.set_xlabel("Speedup over the fastest baseline: each case, and the geometric mean")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.grid(axis="x", which="both", alpha=0.25)
    return figure


def _group_by_workload(results):
    """Group `results`. First calls form a workload of their own if they have a target."""
    groups = {}
    for result in results:
        groups.setdefault(result.workload, []).append(result)
        if result.target and result.target.first_call_speedup:
            first_call = replace(
                result,
                workload=f"{result.workload}, first call",
                seconds=result.seconds | {IVTS: result.seconds[FIRST_CALL]},
                target=Target(result.target.first_call_speedup),
            )
            groups.setdefault(first_call.workload, []).append(first_call)
    return groups


def _format_miss(result):
    fills = f", {result.fill_ratio:.2f} fills" if MEMSET_BASELINE in result.seconds else ""
    return f"`{result.case}` ({result.speedup:.2f}×{fills})"


def _format_milliseconds(seconds):
    return np.format_float_positional(1e3 * seconds, 3, fractional=False, trim="-")
