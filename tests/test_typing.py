"""The errors that mypy and pyright report in a user's program."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import ivts_gpu as iv

ROOT = Path(__file__).parents[1]
# Both fail on an ignore comment that suppresses no error.
PROGRAM = """
from typing import assert_type

import numpy as np
import torch

import ivts_gpu as iv

tensor, array = torch.zeros(2, 9, 2), np.zeros((2, 9, 2))
assert_type(iv.recurrence_plot(tensor, rate=0.2, backend="torch"), torch.Tensor)
assert_type(iv.pairwise_distance(array, array), np.ndarray)
iv.recurrence_plot(array, **iv.suggest_embedding(array))
iv.RecurrencePlot(sharpness=2.0, dimension=3, joint=False)
iv.IntervalClassifier(epochs=3)
assert_type(iv.mutual_information(iv.Dataset(array)), np.ndarray)
assert_type(iv.MarkovTransitionTransformer(n_bins=4).fit(array).transform(array), np.ndarray)
assert_type(iv.RecurrenceTransformer().transform(tensor), torch.Tensor)
iv.plots.plot_images(array, window=[0, 1], kernel="K1", rate=0.2).savefig("images.png")

iv.recurence_plot(tensor)  # type: ignore[attr-defined]
iv.recurrence_plot(tensor, dimensions=3)  # type: ignore[call-overload]
iv.distance_plot(tensor, backend="gpu")  # type: ignore[call-overload]
iv.RecurrencePlot(dimensions=3)  # type: ignore[call-arg]
iv.prepare("station.csv", low="Low")  # type: ignore[call-arg]
iv.IntervalClassifier(epochs="many")  # type: ignore[arg-type]
iv.plots.plot_images(array, kernels=["K1"])  # type: ignore[call-arg]
iv.GramianAngularTransformer(method="sum")  # type: ignore[arg-type]
text: str = iv.thresholds(tensor, rate=0.1)  # type: ignore[assignment]
"""


def test_mypy_accepts_valid_calls_and_rejects_invalid_ones(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_pyright_accepts_valid_calls_and_rejects_invalid_ones(tmp_path):
    pytest.importorskip("pyright")
    (tmp_path / "program.py").write_text(PROGRAM)
    config = {"extraPaths": [str(ROOT)], "reportUnnecessaryTypeIgnoreComment": "error"}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(config))
    # With --outputjson, the launcher does not query PyPI for a newer release.
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_static_imports_match_the_lazy_names():
    tree = ast.parse(Path(iv.__file__).read_text())
    names = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)}
    assert names - {None} == {"plots", *iv.__all__}
