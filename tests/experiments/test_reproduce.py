"""`ivts reproduce` with tiny sizes."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ivts_gpu.cli import main
from ivts_gpu.cli.reproduce import FAMILIES, METHODS
from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.simulation import CORRELATIONS
from ivts_gpu.experiments import baselines, config, grid, risk
from ivts_gpu.experiments.networks import IMAGE_METHODS
from ivts_gpu.experiments.tasks import Task

needs_baselines = pytest.mark.skipif(
    not baselines.are_libraries_installed(), reason="needs the extra `reproduce`"
)
ONE_KERNEL = ("--scenarios", "--methods", "K4")


@pytest.fixture(autouse=True)
def _use_tiny_sizes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sizes = {"per_class": 5, "ceiling_per_class": 100, "risk_pool": 100, "default_epochs": 1}
    monkeypatch.setattr(config, "QUICK_SETTINGS", config.QUICK_SETTINGS | sizes)
    monkeypatch.setattr(risk, "STEP_COUNT", 50)


def run_reproduce(*options):
    return main(["reproduce", "-o", "out", "--quick", "--quiet", "--device", "cpu", *options])


def read_results():
    return pd.read_csv("out/results.csv").set_index(["table", "task", "row"])


def read_report():
    return Path("out/report.md").read_text("utf-8")


def save_waves(path="waves.npz", seed=0, count=40, length=16):
    """Save a slow and a fast class, which differ in every point of the intervals."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 2
    wave = np.sin(np.outer(0.3 + 1.7 * y, np.arange(length))) + rng.normal(0, 0.05, (count, length))
    data = Dataset(np.stack([wave, 3 * wave + 4], -1), np.array(["slow", "fast"])[y])
    data.preparation = {"window": length}  # as `ivts prepare` stores it
    data.save(path)
    return data


def test_report_compares_measured_published_and_bayes_accuracies(monkeypatch, capsys):
    monkeypatch.setattr(baselines, "are_libraries_installed", lambda: False)
    assert run_reproduce("--scenarios", "DGP1") == 0
    assert ".[reproduce]" in capsys.readouterr().err

    table = read_results()
    assert list(table.loc["images"].loc["DGP1"].index) == list(IMAGE_METHODS)
    k1, k5 = (table.loc["images", "DGP1", f"{kernel} at π/18"] for kernel in ("K1", "K5"))
    assert (k1.paper, k5.paper) == (85.83, 99.8)
    assert k1.ceiling < 30 < 96 < k5.ceiling
    assert k5.low <= k5.accuracy <= k5.high
    # The area of a small ellipse times the density of a difference at 0.
    expected = np.mean((np.pi / 18) ** 2 / (4 * np.sqrt(1 - np.square(CORRELATIONS))))
    assert k5.pixels_set == pytest.approx(100 * expected, abs=0.1)
    measured = f"{k1.accuracy:.1f} ({k1.low:.1f}–{k1.high:.1f})"
    assert f"| K1 at π/18 | {measured} | 85.83 † | {k1.ceiling:.1f} |" in read_report()
    assert "| 96.35 |" in read_report()  # K3's, below the ceiling
    for figure_name in ("figure-2.png", "excess-risk.png"):
        assert f"({figure_name})" in read_report()
        assert Path("out", figure_name).read_bytes().startswith(b"\x89PNG")


def test_joint_images_are_blank_at_the_paper_threshold_but_not_by_rate():
    assert run_reproduce("--scenarios", "C1", "--methods", "K4") == 0
    table = read_results().loc["images"].loc["C1"]
    assert list(table.blank_images) == [100, 0]
    assert table.pixels_set["K4 by rate"] == pytest.approx(10, abs=1)
    assert "## Table 3" in read_report()


def test_reproduce_scores_a_prepared_dataset_on_its_test_file():
    save_waves("waves_train.npz")
    test = save_waves("other.npz", seed=1, count=20)
    options = "--data", "waves_train.npz", "other.npz", "--data-epochs", "20", *ONE_KERNEL
    assert run_reproduce(*options) == 0
    assert read_results().accuracy["images", "waves", "K4 by rate"] == 100
    assert "replace the paper's" in read_report()

    test.y = np.roll(test.y, 1)
    test.save("other.npz")
    assert run_reproduce(*options) == 0
    assert read_results().accuracy["images", "waves", "K4 by rate"] == 0


def test_reproduce_resumes_and_reuses_only_identical_experiments(monkeypatch):
    fits, score_network = [], grid.score_network

    def count_and_score(*arguments):
        fits.append(arguments)
        if len(fits) == 2:
            raise KeyboardInterrupt
        return score_network(*arguments)

    def count_new_fits(*options):
        previous_count = len(fits)
        assert run_reproduce("--data", "waves.npz", *ONE_KERNEL, *options) == 0
        return len(fits) - previous_count

    monkeypatch.setattr(grid, "score_network", count_and_score)
    save_waves()
    assert run_reproduce("--data", "waves.npz", *ONE_KERNEL) == 130
    assert count_new_fits() == 1
    first = read_report()
    for options in (["--seed", "1"], ["--data-epochs", "1"], ["--full-size"]):
        assert count_new_fits(*options) == 2
    assert count_new_fits() == 0
    assert read_report() == first
    for path in Path("out/ivts-cells").iterdir():
        path.write_bytes(path.read_bytes()[:40])
    assert count_new_fits() == 2
    save_waves(seed=1)
    assert count_new_fits() == 2


@pytest.mark.skipif(os.name == "nt", reason="no such file name on Windows")
def test_report_escapes_the_dataset_name():
    save_waves("=A1|<b>*x*.npz")
    assert run_reproduce("--data", "=A1|<b>*x*.npz", *ONE_KERNEL) == 0
    assert set(read_results().index.get_level_values("task")) == {"'=A1|<b>*x*"}
    assert r"| =A1\|\<b\>\*x\* |" in read_report()
    assert "<b>" not in read_report()


@pytest.mark.baseline
@needs_baselines
@pytest.mark.parametrize("family", FAMILIES)
def test_baseline_learns_from_each_point(family):
    if family == "shapelet" and not os.environ.get("CI"):
        pytest.skip("aeon compiles its shapelets for half a minute; set CI=1")
    save_waves(length=30)
    assert run_reproduce("--data", "waves.npz", "--scenarios", "--methods", family) == 0
    assert len(read_results()) == 4
    assert read_results().accuracy.min() == 100


@pytest.mark.baseline
@needs_baselines
def test_fcn_baseline_learns_from_a_file_sorted_by_class():
    """The classes differ only in level, which batch normalization removes from sorted batches."""
    y = np.arange(192) // 64
    x = np.random.default_rng(0).normal(3 * y[:, None, None, None], 1, (2, 192, 1, 12, 2))
    task = Task("sorted", Dataset(x[0], y), Dataset(x[1], y))
    assert (
        baselines.score_baseline(baselines.build_baselines(192, 0.2, 0)["deep"], task, "centre")[
            "accuracy"
        ]
        > 0.95
    )


def test_reproduce_skips_baselines_on_missing_values(monkeypatch):
    monkeypatch.setattr(baselines, "are_libraries_installed", lambda: True)
    data = save_waves()
    data.x[0, 0, 3] = np.nan
    data.save("waves.npz")
    assert run_reproduce("--data", "waves.npz", *ONE_KERNEL, "deep") == 0
    assert set(read_results().index.get_level_values("table")) == {"images"}
    assert "waves has missing values" in read_report()


def test_methods_option_covers_the_grid():
    assert set(METHODS) == {method.name for method in IMAGE_METHODS.values()} | {
        *baselines.build_baselines(1, 1, 0),
        "risk",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--per-class 2", "--per-class must be finite and at least 5, got 2"),
        ("--epochs 0", "--epochs must be"),
        ("--peer-effort nan", "--peer-effort must be"),
        ("--backbone nonesuch", "got 'nonesuch'"),
        ("--scenarios", "nothing to run"),
        ("--methods deep", ".[reproduce]"),
        ("--data absent.npz", "absent.npz: No such file"),
        ("--data bare.npz", "bare.npz has no labelled windows"),
        ("--data waves.npz waves.npz", "every test window is a training window"),
        ("--data waves.npz short.npz", "(1, 16, 2) and (1, 8, 2)"),
        ("--data waves.npz short.npz bare.npz", "one file or two"),
        ("--data waves.npz --data waves.npz", "two tasks are named 'waves'"),
    ],
)
def test_reproduce_rejects_invalid_options_before_writing(options, message, monkeypatch, capsys):
    monkeypatch.setattr(baselines, "are_libraries_installed", lambda: False)
    Dataset(save_waves().x).save("bare.npz")
    save_waves("short.npz", length=8)
    assert run_reproduce(*options.split()) == 1
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_reproduce_rejects_a_directory_with_other_files(capsys):
    Path("out").mkdir()
    Path("out/report.md").write_text("mine")
    assert run_reproduce() == 1
    assert "holds other files" in capsys.readouterr().err
    assert read_report() == "mine"
