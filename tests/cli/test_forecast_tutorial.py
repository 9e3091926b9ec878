"""The commands of docs/forecasting.md, on the files that the page generates."""

import json
import re
import shlex
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from ivts_gpu import Dataset
from ivts_gpu.cli import main

PAGE = Path(__file__).parents[2] / "docs" / "forecasting.md"


def run_command(line):
    return main(shlex.split(line.removeprefix("ivts ")))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    generator, commands = re.findall(r"```(?:python|sh)\n(.*?)```", PAGE.read_text(), re.DOTALL)[:2]
    with chdir(directory := tmp_path_factory.mktemp("forecasting")):
        exec(generator, {})
        for line in commands.replace("\\\n", "").splitlines():
            assert run_command(line) == 0
    return directory


@pytest.fixture(autouse=True)
def _change_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


def test_evaluate_beats_the_baselines_on_raw_files_as_on_the_test_part(capsys):
    results = []
    for files in ("test.npz", "AAA.csv BBB.csv"):
        assert run_command(f"evaluate model {files} --json") == 0
        results.append(json.loads(capsys.readouterr().out))
    assert results[0] == results[1]
    assert [each["verdict"] for each in results[0]["baselines"].values()] == ["better"] * 3


@pytest.mark.filterwarnings("ignore:the data has the target")
def test_evaluate_takes_another_name_for_the_target(capsys):
    pd.read_csv("AAA.csv").rename(columns={"Close": "Last"})[-100:].to_csv("new.csv", index=False)
    assert run_command("evaluate model new.csv --target Last --json") == 0
    assert json.loads(capsys.readouterr().out)["windows"] == 38


def test_predict_latest_ends_at_the_last_row():
    table, last_date = pd.read_csv("latest.csv"), pd.read_csv("AAA.csv")["Date"].iloc[-1]
    assert table[["series", "end"]].to_numpy().tolist() == [["AAA", last_date], ["BBB", last_date]]


@pytest.mark.parametrize(
    ("row_count", "columns", "message"),
    [
        (19, ["Date", "Low", "High"], "new.csv is too short"),
        (30, ["Date", "Low"], "new.csv has no column 'High'"),
    ],
)
def test_predict_names_an_unusable_file(row_count, columns, message, capsys):
    pd.read_csv("AAA.csv")[columns][:row_count].to_csv("new.csv", index=False)
    assert run_command("predict model AAA.csv new.csv --latest") == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("file", ["model", "train.npz"])
def test_info_shows_options_that_make_the_same_dataset(file, capsys):
    assert run_command(f"info {file}") == 0
    fields = dict(line.split(":", 1) for line in capsys.readouterr().out.splitlines())
    assert fields["variables"].strip() == "relative(Low..High)"
    assert "down or flat" in fields["classes"]
    assert "2018-01-01 to 2022-" in fields["trained on" if file == "model" else "times"]
    assert run_command(f"prepare AAA.csv BBB.csv -o again.npz {fields['prepare']}") == 0
    assert Dataset.load("again.npz").preparation == Dataset.load("data.npz").preparation
