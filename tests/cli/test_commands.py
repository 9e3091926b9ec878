"""The commands, from raw files to predictions and figures."""

import json
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from ivts_gpu.cli import COMMANDS, main
from ivts_gpu.cli.outputs import check_outputs
from ivts_gpu.data.dataset import Dataset
from ivts_gpu.imaging.recurrence import distance_plot, recurrence_plot
from ivts_gpu.training.classifier import IntervalClassifier

PREPARE = "prepare Oslo.csv Rome.csv --period 1D --window 10"


def run_ivts(line):
    return main(line.split())


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    with chdir(directory := tmp_path_factory.mktemp("commands")):
        rng, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=640, freq="6h")
        for city, level in {"Oslo": 0, "Rome": 20}.items():
            readings = {"time": times, "temp": rng.normal(level, 2, 640), "wind": rng.random(640)}
            pd.DataFrame(readings).to_csv(f"{city}.csv", index=False)
        assert run_ivts(f"{PREPARE} --values temp -o data.npz") == 0
        assert run_ivts(f"{PREPARE} --values wind -o wind.npz") == 0
        assert run_ivts(f"{PREPARE} --values temp --names a b -o renamed.npz") == 0
        assert run_ivts("split data.npz --train train.npz --test test.npz") == 0
        assert run_ivts("train train.npz -o model --members 1 --epochs 20") == 0
        assert run_ivts("prepare Oslo.csv --values temp --window 10 -o rows.npz") == 0
        Dataset(Dataset.load("test.npz").x).save("unlabelled.npz")
        for name in ("model.npz", "model.png", "model.onnx"):
            shutil.copy("model", name)
        shutil.copy("data.npz", "data.png")
        shutil.make_archive("archive", "zip", base_dir="Oslo.csv")
        Path("events.csv").write_text("start,end,label\n1,2,a\n")
    return directory


@pytest.fixture(autouse=True)
def _change_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


def test_predict_writes_starts_labels_and_probabilities(capsys):
    assert run_ivts("predict model test.npz") == 0
    printed = capsys.readouterr().out
    assert run_ivts("predict model test.npz -o predictions.csv") == 0
    assert Path("predictions.csv").read_text() == printed
    table, test = pd.read_csv("predictions.csv"), Dataset.load("test.npz")
    assert table["start"].tolist() == test.start.astype(str).tolist()
    assert table["label"].tolist() == test.y.tolist()
    expected = IntervalClassifier.load("model").predict_proba(test.x)
    np.testing.assert_allclose(table[["p(Oslo)", "p(Rome)"]], expected, rtol=1e-6)


def test_evaluate_reports_as_text_and_json(capsys):
    assert run_ivts("evaluate model test.npz") == 0
    assert "accuracy 100.0% (95% confidence: 63.1% to 100.0%) on 8" in capsys.readouterr().out
    assert run_ivts("evaluate model test.npz --json") == 0
    assert json.loads(capsys.readouterr().out)["confusion"] == [[4, 0], [0, 4]]


@pytest.mark.parametrize(
    ("options", "function", "keywords"),
    [
        ("", recurrence_plot, {"dtype": np.uint8}),
        (
            "--kernel K1 K2 --separate --size 5",
            recurrence_plot,
            {"kernel": ["K1", "K2"], "joint": False, "size": 5, "dtype": np.float32},
        ),
        (
            "--neighbour-count 2 --theiler-window 2 --dimension 3 --norm maximum",
            recurrence_plot,
            {
                "neighbour_count": 2,
                "theiler_window": 2,
                "dimension": 3,
                "norm": "maximum",
                "dtype": np.uint8,
            },
        ),
        ("--kind distance --kernel K3 --dtype float64", distance_plot, {"kernel": "K3"}),
    ],
)
def test_image_forwards_its_options(options, function, keywords):
    assert run_ivts(f"image data.npz -o images.npy {options}") == 0
    expected = function(Dataset.load("data.npz").x, **keywords)
    np.testing.assert_array_equal(np.load("images.npy"), expected, strict=True)


@pytest.mark.parametrize(
    "line",
    [
        "plot intervals unlabelled.npz -o",
        "plot images data.npz --kernel K1 --rate 0.3 --window 1 4 -o",
        "plot attention model test.npz --window 2 -o",
        "plot training model -o",
        "evaluate model test.npz --plot",
    ],
)
def test_plot_writes_a_figure(line, tmp_path):
    assert main([*line.split(), str(tmp_path / "figure.png")]) == 0
    assert np.array(Image.open(tmp_path / "figure.png").convert("L")).std() > 10


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("prepare absent.csv --values temp -o new.npz", "absent.csv: No such file"),
        ("prepare Oslo.csv -o new.npz", "--values"),
        ("prepare Oslo.csv --values temp -o Oslo.csv", "also an input"),
        ("prepare Oslo.csv --values temp -o Rome.csv", "will not replace"),
        ("prepare Oslo.csv --values temp -o no/new.npz", "does not exist"),
        ("split data.npz --train data.npz --test new.npz", "also an input"),
        ("split data.npz --train new.npz --test new.npz", "different files"),
        ("split data.npz --train a.npz --test b.npz --share 25", "between 0 and 1"),
        ("predict model events.csv", "events.csv has no column 'temp'"),
        ("predict model Oslo.csv data.npz", "one dataset"),
        ("predict model data.npz --latest", "--latest applies to raw files"),
        ("split data.npz --train a.npz --test b.npz --at 1/2/2024", "--at must be a date"),
        ("info Oslo.csv", "not an ivts model"),
        ("predict model wind.npz", "['wind']"),
        ("predict data.npz data.npz", "data.npz"),
        ("predict model data.npz -o model", "also an input"),
        ("predict model data.npz -o Oslo.csv", "will not replace"),
        ("predict model data.npz -o events.csv", "will not replace"),
        ("predict model rows.npz", "no period, but the model was trained with period 1D"),
        ("prepare Oslo.csv --values temp -o model.npz", "will not replace"),
        ("prepare Oslo.csv --values temp -o archive.zip", "will not replace"),
        ("prepare Oslo.csv --values temp --max-missing 3 -o new.npz", "--max-missing must be"),
        ("plot intervals data.png -o data.png", "also an input"),
        ("plot training model -o model.png", "will not replace"),
        ("evaluate model.png test.npz --plot model.png", "also an input"),
        ("train train.npz -o new --curves data.png", "will not replace"),
        ("train train.npz -o new.png --curves new.png", "different files"),
        ("export model -o model.onnx", "will not replace"),
        ("demo -o model.png", "will not replace"),
        ("evaluate model unlabelled.npz", "no labels"),
        ("evaluate model renamed.npz", "--names"),
        ("evaluate model test.npz --plot Oslo.csv", ".png"),
        ("image data.npz -o wind.npz", "will not replace"),
        ("image data.npz -o model", "will not replace"),
        ("image data.npz -o new.npy --kernel K9", "K9"),
        ("image data.npz -o new.npy --dimension 11", "11"),
        ("image data.npz -o new.npy --kind distance --rate 0.1", "--rate does not apply"),
        ("image data.npz -o new.npy --sharpness 2 --dtype uint8", "uint8"),
        ("image data.npz -o new.npy --device gpu", "'gpu'"),
        ("image data.npz -o new.npy --png .", "already exists"),
        ("image data.npz -o new --png new", "different"),
        ("plot attention model test.npz --window 8 -o new.png", "0 to 7"),
    ],
)
def test_main_reports_one_error_and_changes_no_file(line, message, directory, capsys):
    before = {path: path.read_bytes() for path in directory.iterdir()}
    assert run_ivts(line) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert {path: path.read_bytes() for path in directory.iterdir()} == before


def test_commands_replace_outputs_of_their_own_kind(tmp_path):
    for line, name in {
        f"{PREPARE} --values TEMP": "data",
        f"predict model {tmp_path / 'data'}": "predictions",  # names are case-insensitive
        "image test.npz": "images",
        "plot training model": "curves.svg",
    }.items():
        assert [run_ivts(f"{line} -o {tmp_path / name}") for _ in range(2)] == [0, 0]
    check_outputs([("model.png", "model")], [])


def test_main_reports_a_failed_allocation_in_one_message(monkeypatch, capsys):
    monkeypatch.setattr(Dataset, "load", lambda _: torch.empty(1 << 60, dtype=torch.uint8))
    assert run_ivts("predict model data.npz") == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert "error: out of memory" in error


def test_help_has_an_example_and_imports_no_numeric_library():
    script = """if True:
        import contextlib, sys
        from ivts_gpu.cli import COMMANDS, main
        for command in [[], *([name] for name in COMMANDS)]:
            with contextlib.suppress(SystemExit):
                main([*command, "--help"])
        assert not {"torch", "numpy", "pandas", "matplotlib"} & set(sys.modules)
    """
    root = Path(__file__).parents[2]
    stdout = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-c", script], cwd=root
    ).decode()
    pages = stdout.split("usage: ")[1:]
    assert ["example" in page for page in pages] == [True] * (1 + len(COMMANDS))
