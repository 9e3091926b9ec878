"""Time streamed imaging against a plain file write. It needs 5 GB of free disk space."""

import argparse
import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from pathlib import Path

import numpy as np
import psutil

from ivts_gpu.imaging.recurrence import recurrence_plot
from ivts_gpu.streaming.stream import ImageStream
from ivts_gpu.streaming.writer import write_images


def measure_command(command):
    """Run `command`, and return its seconds and its peak bytes of anonymous memory."""
    start, peak, done = time.perf_counter(), [0], threading.Event()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def poll_memory():
        while not done.wait(0.05) and process.status() != psutil.STATUS_ZOMBIE:
            memory = process.memory_info()
            peak[0] = max(peak[0], memory.rss - memory.shared)

    polling_thread = threading.Thread(target=poll_memory)
    polling_thread.start()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    elapsed = time.perf_counter() - start
    done.set()
    polling_thread.join()
    assert process.wait() == 0
    return elapsed, peak[0]


def benchmark_streaming(directory, args):
    data, output = directory / "data.npz", directory / "images.npy"
    x = np.random.default_rng(0).standard_normal((args.series, 1, 150, 2), args.input)
    np.savez(data, x=x)
    total_bytes, chunk = (
        args.series * 150 * 150,
        memoryview(mmap.mmap(-1, 16 << 20)),
    )  # page-aligned
    chunk[:] = np.random.default_rng(0).bytes(len(chunk))

    def write_bytes(flags=0):
        descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | flags)
        for offset in range(0, total_bytes, len(chunk)):
            os.write(descriptor, chunk[: (total_bytes - offset) // 4096 * 4096])
        os.fsync(descriptor)
        os.close(descriptor)

    def write_streamed(**options):
        images = write_images(ImageStream(data, dtype=np.uint8, **options), output)
        assert np.array_equal(images[-3:], recurrence_plot(x[-3:], **options))

    implementations = {
        "buffered write": write_bytes,
        "direct write": lambda: write_bytes(os.O_DIRECT),
        "threshold=0.5": lambda: write_streamed(threshold=0.5),
        "rate=0.1": lambda: write_streamed(rate=0.1),
    }
    times = {name: [] for name in implementations}
    for _ in range(args.repeats):
        for name, function in implementations.items():
            os.sync()
            times[name].append(timeit.timeit(function, number=1))
            output.unlink()
    baseline = min(statistics.median(times[name]) for name in ("buffered write", "direct write"))
    print(f"{args.series:,} {args.input} series of 150 steps, {total_bytes / 1e9:.1f} GB")
    for name, runs in times.items():
        median = statistics.median(runs)
        time_range = f"({min(runs):.2f} to {max(runs):.2f})"
        print(
            f"{name:22} {median:5.2f} s {time_range} {baseline / median:5.0%} of the faster write"
        )
    elapsed, heap = measure_command([sys.executable, "-m", "ivts_gpu", "image", data, "-o", output])
    print(f"ivts image, with start-up: {elapsed:.2f} s, peak heap {heap / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", help="for temporary files")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--series", type=int, default=200_000)
    parser.add_argument("--input", choices=("float32", "float64"), default="float32")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.directory) as directory:
        benchmark_streaming(Path(directory), args)
