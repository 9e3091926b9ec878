"""Model files, and the migration of earlier formats."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from ivts_gpu import IntervalClassifier

DIRECTORY = Path(__file__).parent


@pytest.fixture
def model_path(make_small_classifier, train_data, tmp_path):
    make_small_classifier(epochs=1).fit(*train_data).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    "settings",
    [
        {"members": 2, "filters": 128, "class_weight": {"Oslo": 2.0}},
        {"preset": "paper", "rate": 0.2},
        {"preset": "adaptive", "threshold": 1.0},
    ],
    ids=str,
)
def test_load_restores_saved_model(make_small_classifier, train_data, tmp_path, settings):
    x, y = train_data[0], np.where(train_data[1], "Oslo", "Rome").astype(object)
    model = make_small_classifier(epochs=1, **settings).fit(x, y, variables=["a", "b", "c"])
    model.save(tmp_path / "model")
    state = torch.get_rng_state()
    loaded = IntervalClassifier.load(tmp_path / "model", device="cpu")
    assert torch.equal(torch.get_rng_state(), state)
    assert np.array_equal(loaded.predict_proba(x), model.predict_proba(x))
    assert loaded.classes_.tolist() == ["Oslo", "Rome"]
    assert loaded.get_params() == model.get_params()
    assert (loaded.variables_, loaded.history_) == (model.variables_, model.history_)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([3, 7]),
        np.array(["2024-01-01", "2024-02-01"], "M8[D]"),
        np.array(["2024-01-01", "2024-02-01"], "M8[ns]"),
        np.array(["a", "b"], np.dtypes.StringDType()),
        np.char.encode(["Orléans", "Oslo"]),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_load_preserves_label_dtype(make_small_classifier, train_data, tmp_path, classes):
    model = make_small_classifier(epochs=1, class_weight={classes[0]: 2.0})
    model.fit(train_data[0], classes[train_data[1] // 4]).save(tmp_path / "model")
    loaded = IntervalClassifier.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.classes_, classes, strict=True)
    assert loaded.class_weight == model.class_weight


def test_save_supports_bfloat16_buffers(make_small_classifier, train_data, tmp_path):
    backbone = nn.Conv2d(3, 4, 1)
    backbone.register_buffer("table", torch.ones(3, dtype=torch.bfloat16))
    model = make_small_classifier(backbone=backbone, image_size=8, epochs=1).fit(*train_data)
    model.save(tmp_path / "model")
    loaded = IntervalClassifier.load(tmp_path / "model", "cpu", backbone)
    assert torch.bfloat16 in {buffer.dtype for buffer in loaded.network_.buffers()}
    assert np.array_equal(loaded.predict_proba(train_data[0]), model.predict_proba(train_data[0]))


@pytest.mark.parametrize(
    "name",
    [
        "format1/default",
        "format1/paper",
        "format1/adaptive",
        "format1/convnet",
        "format1/mambaout",
        "format2/default",
    ],
)
def test_stored_model_matches_stored_predictions(name, tmp_path):
    """Never rewrite these files: they represent the models that users have."""
    path, arrays = DIRECTORY / f"{name}.safetensors", np.load(DIRECTORY / "format1/expected.npz")
    own_path, x = path.with_suffix(".npy"), arrays["x"]
    expected = np.load(own_path) if own_path.exists() else arrays[path.stem]
    IntervalClassifier.load(path).save(tmp_path / "model")
    for source in (path, tmp_path / "model"):
        actual = IntervalClassifier.load(source, "cpu").predict_proba(x)
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("corrupt", "error_pattern"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:100], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "corrupt"),
        (lambda data: data.replace(b'"F32"', b'"I32"'), "corrupt"),
        (lambda data: data.replace(b'"format":"2"', b'"format":"3"'), "format 3.*upgrade"),
    ],
)
def test_load_rejects_corrupt_or_newer_format(model_path, corrupt, error_pattern):
    model_path.write_bytes(corrupt(model_path.read_bytes()))
    with pytest.raises(ValueError, match=error_pattern):
        IntervalClassifier.load(model_path)


def test_load_rejects_format_1_with_edited_dtypes(tmp_path):
    data = (DIRECTORY / "format1/paper.safetensors").read_bytes()
    (tmp_path / "model").write_bytes(data.replace(b'"F32"', b'"I32"'))
    with pytest.raises(ValueError, match=r"must have dtype torch\.float32"):
        IntervalClassifier.load(tmp_path / "model")


def test_load_rejects_other_files(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / "pickle")
    save_file({"weight": torch.ones(1)}, tmp_path / "tensors")
    for name in ("pickle", "tensors"):
        with pytest.raises(ValueError, match="not an ivts model"):
            IntervalClassifier.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        IntervalClassifier.load(tmp_path / "absent")


def test_failed_save_preserves_the_old_file(model_path, monkeypatch):
    def raise_enospc(_):
        raise OSError("No space left on device")

    before, model = model_path.read_bytes(), IntervalClassifier.load(model_path)
    model.variables_ = ["x", "y", "z"]
    monkeypatch.setattr(os, "fsync", raise_enospc)
    with pytest.raises(OSError, match="No space"):
        model.save(model_path)
    assert model_path.read_bytes() == before
    assert list(model_path.parent.iterdir()) == [model_path]
