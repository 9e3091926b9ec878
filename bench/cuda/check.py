"""Builds, tests and times the CUDA kernels on this machine's GPU, with the installed packages."""

import argparse
import datetime
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import metadata, util
from pathlib import Path

import torch

from bench.cuda import targets
from bench.cuda.stages import Stage, run_stages

ROOT = Path(__file__).resolve().parents[2]
DEADLINES = (170, 335, 460)  # seconds by which building, testing and timing end
SANITIZERS = ("memcheck", "racecheck", "synccheck")
COMPILED_BASELINES = {"compile-torch": targets.COMPILED, "compile-cupy": targets.CUPY}
STAGES = ("build", *COMPILED_BASELINES, "op-suite", "gpu-tests", *SANITIZERS, "benchmarks")
PACKAGES = r"torch|triton|cupy.*|numpy|pybind11"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
BENCHMARKS = [sys.executable, "-m", "bench.cuda.benchmarks"]
CORE_COUNT = os.cpu_count() or 1
# Compilers and torch would each use every core, in each of many processes.
SINGLE_THREAD_ENV = {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}


def make_build_stage(build_directory, architecture):
    """Build in place, as setup.py does, but with any setuptools and without its fallback."""
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CUDA_COMPILER": shutil.which("nvcc") or "nvcc",  # naming it makes it required
        "CMAKE_LIBRARY_OUTPUT_DIRECTORY": ROOT / "ivts_gpu",
        "IVTS_CUDA_ARCHITECTURES": architecture,
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": read_last_line(sys.executable, "-m", "pybind11", "--cmakedir"),
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    configure = ["cmake", "-S.", f"-B{build_directory}", "-GNinja", *definitions]
    return Stage("build", [configure, ["cmake", "--build", build_directory]])


def make_test_stages(is_smoke_test):
    def add_workers(count):
        can_distribute = count > 1 and util.find_spec("xdist")
        return [f"--numprocesses={count}", "--dist=worksteal"] if can_distribute else []

    directories = ["tests/ops", "tests/imaging", "tests/streaming", "tests/quantification"]
    suite = [*PYTEST, "--continue-on-collection-errors", *directories]
    suite += ["-k", "native-cpu and constant_series_recurs" if is_smoke_test else "cuda"]
    # If the CUDA kernels do not load, the suite would pass on the fallback alone.
    load_kernels = (
        "import torch, ivts_gpu; ivts_gpu.distance_plot(torch.zeros(1, 2, 2, "
        f"device='{'cpu' if is_smoke_test else 'cuda'}'), backend='native')"
    )
    commands = [[*suite, *add_workers(CORE_COUNT // 2)], [sys.executable, "-c", load_kernels]]
    return [
        Stage("op-suite", commands, SINGLE_THREAD_ENV),
        Stage(
            "gpu-tests", [[*PYTEST, "tests/gpu", *add_workers(CORE_COUNT // 4)]], SINGLE_THREAD_ENV
        ),
        *[make_sanitizer_stage(tool) for tool in SANITIZERS if not is_smoke_test],
    ]


def make_sanitizer_stage(tool):
    options = ["--tool", tool, "--kernel-name", "kns=ivts", "--error-exitcode", "1"]
    # torch probes for features with calls that fail, and starts slowly.
    options += ["--report-api-errors", "no", "--launch-timeout", "0", "--print-limit", "10"]
    command = ["compute-sanitizer", *options, *PYTEST, "tests/gpu/test_variants.py"]
    # With one allocation for each tensor, an overrun cannot land in another tensor undetected.
    return Stage(tool, [command], SINGLE_THREAD_ENV | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"})


def make_phases(directory, is_smoke_test):
    """Return three lists of stages. The stages of one list run concurrently.

    The baselines fill their compilers' caches during the build. The benchmarks have the GPU alone.
    """
    benchmarks = [*BENCHMARKS, *["--smoke-test"] * is_smoke_test]
    shard_count = max(CORE_COUNT // 4, 1)
    preparation = [
        Stage(
            name,
            [
                [*benchmarks, "--only", baseline, "--shard", i, shard_count]
                for i in range(shard_count)
            ],
            SINGLE_THREAD_ENV,
            is_concurrent=True,
        )
        for name, baseline in COMPILED_BASELINES.items()
    ]
    if not is_smoke_test:
        architecture = "".join(map(str, torch.cuda.get_device_capability()))
        preparation.append(make_build_stage(directory / "native", architecture))
    timing = Stage(
        "benchmarks", [[*benchmarks, "-o", directory / "benchmarks.json"]], SINGLE_THREAD_ENV
    )
    return preparation, make_test_stages(is_smoke_test), [timing]


def describe_machine(is_smoke_test):
    gpu = None if is_smoke_test else torch.cuda.get_device_properties(0)
    packages = {d.name for d in metadata.distributions() if re.fullmatch(PACKAGES, d.name or "")}
    driver_query = ("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    return {
        "gpu": gpu
        and {
            "name": gpu.name,
            "capability": f"{gpu.major}.{gpu.minor}",
            "multiprocessors": gpu.multi_processor_count,
            "memory_bytes": gpu.total_memory,
            "l2_bytes": gpu.L2_cache_size,
        },
        "cores": CORE_COUNT,
        "versions": {
            "driver": read_last_line(*driver_query),
            "nvcc": read_last_line("nvcc", "--version"),
            "torch's CUDA": torch.version.cuda,
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in sorted(packages)},
        },
    }


def read_last_line(*command):
    """Return the last line that a command prints, or None if it fails."""
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return result.stdout.strip().rpartition("\n")[2]


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, help="the JSON; by default bench/results/gpu-NAME.json")
    add("--logs", type=Path, default=ROOT / "build" / "gpu-check", help="the log directory")
    add(
        "--only",
        nargs="+",
        choices=STAGES,
        metavar="STAGE",
        help=f"run these stages, and keep the JSON's other results: {' '.join(STAGES)}",
    )
    add("--timeout-scale", type=float, default=1, help="multiplies the deadlines")
    add("--smoke-test", action="store_true", help="on the CPU, with tiny shapes and no build")
    arguments = parser.parse_args()
    if not (arguments.smoke_test or torch.cuda.is_available()):
        parser.error(f"torch {torch.__version__} finds no CUDA device; --smoke-test needs none")
    return arguments


def print_summary(results, stage_names, log_directory):
    for name in stage_names:
        if results["stages"][name]["status"] != "passed":
            log = log_directory / f"{name}.log"
            print(
                f"\nThe end of {log}:",
                *log.read_text(errors="replace").splitlines()[-20:],
                sep="\n",
            )
    if "benchmarks" in stage_names:
        print("", *map(targets.format_benchmark, results["benchmarks"]), "", sep="\n")
    for name, stage in results["stages"].items():
        print(f"{name:14}{stage['status']:10}{stage['seconds']:6} s  {stage['tests']}")


def main():
    start, arguments = time.monotonic(), parse_arguments()
    log_directory, output = (
        arguments.logs.resolve(),
        arguments.output and arguments.output.resolve(),
    )
    os.chdir(ROOT)
    search_path = [Path(sys.executable).parent, os.environ["PATH"], "/usr/local/cuda/bin"]
    os.environ |= {"PATH": os.pathsep.join(map(str, search_path)), "PYTHONUNBUFFERED": "1"}
    if arguments.smoke_test:
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "IVTS_SMOKE_TEST": "1"}

    machine = describe_machine(arguments.smoke_test)
    if arguments.smoke_test:
        output = output or log_directory / "smoke-test.json"
    elif not output:
        gpu_name = re.sub(r"\W+", "-", machine["gpu"]["name"].lower())
        output = ROOT / "bench" / "results" / f"gpu-{gpu_name}.json"
    for directory in (log_directory, output.parent):
        directory.mkdir(parents=True, exist_ok=True)
    results = {"stages": {}, "benchmarks": []}
    if arguments.only and output.exists():
        results = json.loads(output.read_text())
    results |= machine
    provenance = {
        "date": datetime.date.today().isoformat(),
        "commit": read_last_line("git", "describe", "--always", "--dirty"),
    }

    stage_names = []
    with tempfile.TemporaryDirectory() as directory:
        phases = make_phases(Path(directory), arguments.smoke_test)
        for stages, deadline in zip(phases, DEADLINES, strict=True):
            selected = [stage for stage in stages if stage.name in (arguments.only or STAGES)]
            outcomes = run_stages(
                selected, start + deadline * arguments.timeout_scale, log_directory
            )
            results["stages"] |= {name: item | provenance for name, item in outcomes.items()}
            stage_names += outcomes
            if (benchmarks := Path(directory, "benchmarks.json")).exists():
                results["benchmarks"] = json.loads(benchmarks.read_text())
            output.write_text(json.dumps(results, indent=1) + "\n")

    print_summary(results, stage_names, log_directory)
    print(f"Wrote {output}")
    return any(results["stages"][name]["status"] != "passed" for name in stage_names)


if __name__ == "__main__":
    sys.exit(main())
