"""Preparing files, and whole programs from their start."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

import ivts_gpu as iv
from bench.conftest import assert_images_close
from bench.report import Target

# The options of `DataFrame.to_csv`, by name.
LAYOUTS = {
    "ISO dates": {},
    "day first, decimal commas": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"},
    "NA cells": {"na_rep": "NA"},
    "UTC suffix": {"date_format": "%Y-%m-%dT%H:%M:%SZ"},
}
VALUES = ["temp", "pressure"]
NUMPY_SCRIPT = """
import sys, numpy as np
centres = np.load(sys.argv[1])["x"][:, 0].mean(-1)
images = np.empty((*centres.shape, centres.shape[1]), bool)
for series, image in zip(centres, images):
    np.less_equal(abs(series[:, None] - series), 0.5, out=image)
np.save(sys.argv[2], images.view(np.uint8))
"""
IVTS_SCRIPT = """
import sys, numpy as np, ivts_gpu as iv
x = np.load(sys.argv[1])["x"]
np.save(sys.argv[2], iv.recurrence_plot(x, kernel="K1", threshold=0.5, dtype=np.uint8))
"""


def make_readings(row_count):
    frame = pd.DataFrame({"time": pd.date_range("2000", periods=row_count, freq="min", unit="s")})
    frame[VALUES] = np.random.default_rng(0).normal([10, 1000], 8, (row_count, 2)).round(1)
    return frame


def prepare_hours(path, **options):
    return iv.prepare(path, values=VALUES, period="1h", window=24, **options)[0].x


@pytest.mark.parametrize(
    ("row_count", "layout"), [(14_400, "ISO dates"), *[(1_008_000, name) for name in LAYOUTS]]
)
def test_prepare(compare_timings, tmp_path, row_count, layout):
    """pandas is given the layout, and validates nothing."""
    frame, options = make_readings(row_count), LAYOUTS[layout]
    if "na_rep" in options:
        frame.loc[np.random.default_rng(1).random(row_count) < 0.02, VALUES] = np.nan
    frame.to_csv(path := tmp_path / "readings.csv", index=False, **options)
    options = {name: value for name, value in options.items() if name != "na_rep"}
    read_csv = partial(pd.read_csv, path, parse_dates=["time"], **options)

    def resample_csv():
        bounds = read_csv().resample("1h", on="time").agg(["min", "max"]).to_numpy()
        return bounds.reshape(-1, 24, len(VALUES), 2).transpose(0, 2, 1, 3).copy()

    compare_timings(
        "Preparing a CSV file",
        f"{row_count:,} rows, {layout}",
        partial(prepare_hours, path),
        {"read_csv alone": read_csv, "read_csv and resample": resample_csv},
        {"read_csv and resample": assert_images_close},
        time_fill=False,
    )


def write_large_file(path, row_count, layout):
    """Write with Arrow, as pandas takes half a minute for 10 million rows."""
    frame, indices = make_readings(row_count), np.arange(row_count)
    if layout == "10 stations":
        frame["time"] = frame["time"].to_numpy()[indices // 10]
        frame["station"] = pd.Categorical.from_codes(indices % 10, list("ABCDEFGHIJ"))
    elif layout == "unused text":
        frame["sky"] = pd.Categorical.from_codes(indices // 99 % 2, ["clear and calm", "overcast"])
        frame["reference"] = indices + 10**11
    elif layout == "Unix times":
        frame["time"] = frame["time"].astype("int64")
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame), path, options)
    return path


@pytest.mark.parametrize("layout", ["ISO dates", "Unix times", "10 stations", "unused text"])
def test_prepare_ten_times_the_rows(compare_timings, tmp_path, layout):
    """The peak memory should be at most 3 times the size of the larger file."""
    row_count = 1_008_000
    small_path = write_large_file(tmp_path / "small.csv", row_count, layout)
    large_path = write_large_file(tmp_path / "large.csv", 10 * row_count, layout)
    options = {"series": "station"} if layout == "10 stations" else {}
    compare_timings(
        "Preparing ten times the rows",
        f"{row_count:,} rows ({small_path.stat().st_size / 1e6:.1f} MB), {layout}",
        partial(prepare_hours, small_path, **options),
        {"ten times the rows": partial(prepare_hours, large_path, **options)},
        check=None,
        target=Target(max_time_ratio=12),
        time_fill=False,
        measure_memory=True,
        is_external=False,
    )
    large_path.unlink()  # pytest keeps its temporary directories


def run_python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize("interface", ["ivts image", "a script"])
@pytest.mark.parametrize("n", [1, 50_000])
def test_image_file(compare_timings, tmp_path, n, interface):
    """The baseline is plain NumPy, as pyts takes longer to import than any of these to finish."""
    input_path, output_path = tmp_path / "data.npz", tmp_path / "images.npy"
    np.savez(input_path, x=np.random.default_rng(0).normal(size=(n, 1, 150, 2)))

    def write_images(*arguments):
        output_path.unlink(missing_ok=True)
        run_python(*arguments)
        return np.load(output_path, mmap_mode="c")

    command = ["-m", "ivts_gpu", "image", input_path, "-o", output_path]
    command += ["--kernel=K1", "--threshold=0.5"]
    script = ["-c", IVTS_SCRIPT, input_path, output_path]
    compare_timings(
        "A whole program",
        f"{interface}, n={n:,}, T=150",
        partial(write_images, *(command if interface == "ivts image" else script)),
        {"a NumPy script": partial(write_images, "-c", NUMPY_SCRIPT, input_path, output_path)},
        time_fill=False,
    )


def test_help(compare_timings):
    compare_timings(
        "Start-up",
        "ivts train --help",
        partial(run_python, "-m", "ivts_gpu", "train", "--help"),
        {code: partial(run_python, "-c", code) for code in ("pass", "import torch")},
        check=None,
        time_fill=False,
        is_external=False,
    )
