"""`ivts quantify`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ivts_gpu as iv
from ivts_gpu.cli import main
from ivts_gpu.quantification.measures import MEASURE_NAMES

X = np.random.default_rng(0).normal(size=(2, 2, 40, 2))


@pytest.fixture(autouse=True)
def _write_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start = np.array(["2024-01-01", "2024-03-01"], "datetime64[D]")
    iv.Dataset(X, np.array(["=A1", "Łódź"]), start, variables=np.array(["t", "wind"])).save("d.npz")


def run_quantify(arguments):
    return main(["quantify", *arguments.split()])


def test_quantify_writes_a_labelled_row_for_each_sample():
    assert run_quantify("d.npz -o m.csv --dimension 2 --norm maximum --theiler-window 3") == 0
    table = pd.read_csv("m.csv")
    assert list(table) == ["sample", "start", "label", *MEASURE_NAMES]
    assert table["label"].tolist() == ["'=A1", "Łódź"]
    assert table["start"].tolist() == ["2024-01-01", "2024-03-01"]
    expected = iv.recurrence_quantification(X, dimension=2, norm="maximum", theiler_window=3)
    np.testing.assert_allclose(table[list(MEASURE_NAMES)], expected.to_dataframe(), 1e-6)


def test_quantify_replaces_its_own_table():
    assert run_quantify("d.npz -o m.csv --separate --rate 0.1 0.2") == 0
    assert run_quantify("d.npz -o m.csv") == 0
    assert len(pd.read_csv("m.csv")) == 2


def test_quantify_names_windows_channels_and_variables(capsys):
    assert run_quantify("d.npz --separate --kernel K1 --threshold 0.5 1 --window 20") == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    table = table.set_index(["sample", "window_start", "threshold", "variable"])
    assert len(table) == 16
    expected = iv.recurrence_quantification(X[1:, 1, 20:], kernel="K1", threshold=0.5)
    assert table.loc[(1, 20, 0.5, "wind"), "laminarity"] == pytest.approx(expected.laminarity[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o d.npz", "it is also an input"),
        ("-o notes.csv", "will not replace notes.csv"),
        ("--window 41", "--window must be from 1 steps"),
        ("--stride 2", "--stride requires --window"),
        ("--rate 0.1 --threshold 1", "--threshold and --rate"),
    ],
)
def test_quantify_rejects_invalid_arguments(capsys, arguments, message):
    Path("notes.csv").write_text("sample,value\n")
    assert run_quantify(f"d.npz {arguments}") == 1
    assert message in capsys.readouterr().err
    assert Path("notes.csv").read_text() == "sample,value\n"
