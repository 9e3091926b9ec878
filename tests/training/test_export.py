"""Exported programs, run in a new process that cannot import this package."""

import json
import subprocess
import sys

import numpy as np
import pytest

from ivts_gpu.cli import main

RUNNER = """
import sys
sys.modules["ivts_gpu"] = None
import numpy as np

path, x = sys.argv[1], np.load("x.npy")
if path.endswith(".onnx"):
    from onnx import load
    from onnx.reference import ReferenceEvaluator

    metadata = {item.key: item.value for item in load(path).metadata_props}
    evaluator = ReferenceEvaluator(path)
    predict = lambda batch: evaluator.run(["probabilities"], {"series": batch})[0]
else:
    import torch

    metadata = {"classes": ""}
    module = torch.export.load(path, extra_files=metadata).module()
    predict = lambda batch: module(torch.from_numpy(batch)).numpy()
np.save("probabilities.npy", np.concatenate([predict(x[:1]), predict(x[1:])]))
print(metadata["classes"])
"""


@pytest.mark.filterwarnings("ignore:.*too few values")
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("default.onnx", {"members": 2, "filters": 128, "recency": 4}),
        ("default.pt2", {"members": 2, "filters": 128, "kernel": "K1", "recency": 4}),
        ("markov.onnx", {"views": [["markov"]]}),
        ("paper.onnx", {"preset": "paper", "threshold": 3.0}),
    ],
)
def test_exported_program_matches_predict_proba(
    make_small_classifier, train_data, test_data, tmp_path, monkeypatch, name, settings
):
    monkeypatch.chdir(tmp_path)
    model = make_small_classifier(epochs=2, **settings).fit(*train_data)
    model.save("model")
    assert main(["export", "model", "-o", name, "--length", "20"]) == 0

    x = test_data[0][::15, :, :20].astype(np.float32)
    x[1, 0, 3], x[2, :, 12:], x[3], x[4, 1, 5, 0] = np.nan, np.nan, np.nan, np.inf
    np.save("x.npy", x)
    output = subprocess.check_output([sys.executable, "-W", "ignore", "-c", RUNNER, name])
    assert json.loads(output) == [0, 4]
    np.testing.assert_allclose(np.load("probabilities.npy"), model.predict_proba(x), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options", "error_pattern"),
    [
        ("model.csv", {}, r"end in \.onnx or \.pt2"),
        ("model.pt2", {"length": 0}, "length` must"),
        ("model.pt2", {"dtype": "int8"}, "dtype must"),
        ("model.onnx", {}, r"pip install '\.\[onnx\]'"),
    ],
)
def test_export_rejects_invalid_arguments(
    make_small_classifier, train_data, tmp_path, monkeypatch, name, options, error_pattern
):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    model = make_small_classifier(epochs=1).fit(*train_data)
    with pytest.raises(ValueError, match=error_pattern):
        model.export(tmp_path / name, **options)
    assert not any(tmp_path.iterdir())
