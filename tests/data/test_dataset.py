"""Dataset files."""

from pathlib import Path

import numpy as np
import pytest

from ivts_gpu.data import dataset
from ivts_gpu.data.dataset import Dataset


def test_load_reads_a_dataset_of_the_first_release():
    data = Dataset.load(Path(__file__).with_name("dataset_0.1.npz"))
    np.testing.assert_array_equal(data.x[:, 0], [[[1, 2], [3, 4]], [[5, 6], [np.nan, np.nan]]])
    assert data.y.tolist() == data.series.tolist() == ["Oslo", "北京"]
    assert data.start.astype(str).tolist() == ["2024-01-01", "2024-01-03"]
    assert data.end.astype(str).tolist() == ["2024-01-02", "2024-01-04"]
    assert data.variables.tolist() == ["TEMP"]


def test_save_writes_no_pickle(tmp_path):
    Dataset(np.ones((2, 3, 2)), np.array(["a", "b"], object)).save(tmp_path / "data")
    with np.load(tmp_path / "data") as archive:
        assert (archive["x"].shape, archive["y"].tolist()) == ((2, 1, 3, 2), ["a", "b"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.ones((2, 3, 2))}, "no array named x"),
        ({"x": np.ones((2, 3, 2)), "format": 2}, "format must be 1, got 2; upgrade"),
        ({"x": np.ones((2, 3))}, r"\(2, 3\); expected"),
        ({"x": np.ones((2, 3, 2)), "y": [1]}, r"y has shape \(1,\)"),
        ({"x": np.ones((1, 3, 2)), "y": np.array([{}])}, "Python objects"),
    ],
)
def test_load_names_invalid_arrays(arrays, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(ValueError, match=f"bad.npz.*{message}"):
        Dataset.load(tmp_path / "bad.npz")


def test_load_rejects_corrupt_files(tmp_path):
    Dataset(np.ones((9, 9, 2))).save(path := tmp_path / "bad.npz")
    original_bytes = path.read_bytes()
    for content in (original_bytes[:-30], original_bytes[:400] + b"x" + original_bytes[401:]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"bad.npz is (corrupt|not a complete)"):
            Dataset.load(path)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.char.encode(["Orléans", "Oslo"]), ["Orléans", "Oslo"]),
        (np.array([b"a", b"b"], object), ["a", "b"]),
        (np.array(["a", "b"], np.dtypes.StringDType()), ["a", "b"]),
        (np.array([1, 2], "M8[ns]"), np.array([1, 2], "M8[ns]")),
    ],
)
def test_load_restores_labels_assigned_before_save(labels, expected, tmp_path):
    data = Dataset(np.ones((2, 3, 2)), preparation={"period": "1D"})
    data.y = labels
    data.save(tmp_path / "data.npz")
    loaded = Dataset.load(tmp_path / "data.npz")
    np.testing.assert_array_equal(loaded.y, expected, strict=True)
    assert loaded[:1].preparation == {"period": "1D"}


def test_load_rejects_arrays_larger_than_the_memory(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "data.npz", x=np.zeros((100, 100, 2)))
    monkeypatch.setattr(dataset, "get_available_bytes", lambda: 100_000)
    with pytest.raises(ValueError, match=r"data.npz: .* more than the available memory"):
        Dataset.load(tmp_path / "data.npz")


def test_repr_summarizes_the_arrays():
    start = (19723 + np.arange(529)).astype("M8[D]")
    data = Dataset(
        np.ones((500, 30, 2)), np.arange(500) % 2, start[:500], start[29:], np.arange(500)
    )
    assert len(repr(data)) < 300
    for text in ("500 of 30 steps", "0 (250), 1 (250)", "492 more", "2024-01-01 to 2025-06-12"):
        assert text in repr(data)
    assert "0 of 30 steps" in repr(data[:0])
