import pytest

from ivts_gpu.preparation import batches
from ivts_gpu.preparation.pipeline import prepare
from ivts_gpu.preparation.readers import content


@pytest.fixture
def small_batches(monkeypatch):
    """Read files in many blocks, and parse columns in many batches, as for a large file."""
    monkeypatch.setattr(content, "CHUNK_BYTES", 256)
    monkeypatch.setattr(content, "MAX_HEAD_BYTES", 512)
    monkeypatch.setattr(batches, "BATCH_ROW_COUNT", 7)


@pytest.fixture
def prepare_text(tmp_path):
    """A function that prepares a file with the given text, by default in windows of one step."""

    def write_and_prepare(text, **options):
        (path := tmp_path / "table.csv").write_text(text, "utf-8")
        return prepare(path, **{"window": 1} | options)

    return write_and_prepare
