"""Column types of pandas and Parquet, compression and encodings."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ivts_gpu.preparation.pipeline import prepare
from ivts_gpu.preparation.readers import content, delimited

VALUES = np.arange(8.0)
WKB_POINT = b"\x01\x01\0\0\0\x9a\x99\xb9\xff"


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.binary())])
def test_prepare_ignores_an_unused_binary_column(dtype, tmp_path):
    frame = pd.DataFrame(
        {"v": VALUES, "geometry": pd.Series([WKB_POINT] * 7 + [None], dtype=dtype)}
    )
    frame.to_parquet(path := tmp_path / "points.parquet")
    for source in (frame, path):
        assert prepare(source, values="v", window=8)[0].x[0, 0, :, 0].tolist() == VALUES.tolist()
    with pytest.raises(ValueError, match=r"column 'geometry', row 1.*not readable"):
        prepare(path, values="v", label="geometry", window=4)


def test_prepare_reads_a_csv_that_starts_with_the_parquet_magic_number(tmp_path):
    (path := tmp_path / "light.csv").write_text("PAR1,PAR2\n1,2\n3,4\n")
    assert prepare(path, lower="PAR1", upper="PAR2", window=2)[0].x.tolist() == [[[[1, 2], [3, 4]]]]


@pytest.mark.parametrize("options", [{}, {"time": "index"}])
@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.period_range("2020Q1", periods=8, freq="Q"), ["2020-01-01", "2021-01-01"]),
        (pd.period_range("2020-01-06", periods=8, freq="W"), ["2020-01-06", "2020-02-03"]),
        (pd.timedelta_range(0, periods=8, freq="12h"), ["1970-01-01", "1970-01-03"]),
    ],
    ids=["quarters", "weeks", "timedeltas"],
)
def test_prepare_reads_time_from_a_pandas_index(index, expected, options):
    data, _ = prepare(pd.DataFrame({"v": VALUES}, index)[::-1], values="v", window=4, **options)
    np.testing.assert_array_equal(data.start, np.array(expected, "M8[D]"))
    assert data.x[:, 0, :, 0].ravel().tolist() == VALUES.tolist()


def test_prepare_adds_a_timedelta_column_to_the_date():
    frame = pd.DataFrame({"date": pd.Timestamp("2024-03-01"), "time": pd.to_timedelta(VALUES, "h")})
    data, _ = prepare(frame.assign(v=VALUES), values="v", window=4)
    assert data.start.astype(str).tolist() == ["2024-03-01T00:00:00", "2024-03-01T04:00:00"]


def test_prepare_does_not_sort_rows_by_an_unrelated_duration():
    frame = pd.DataFrame({"v": VALUES, "latency": pd.to_timedelta(VALUES % 3, "s")})
    assert prepare(frame, values="v", window=8)[0].x[0, 0, :, 0].tolist() == VALUES.tolist()


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "category"])
def test_prepare_keeps_the_steps_of_missing_values_in_a_frame(dtype):
    frame = pd.DataFrame({"v": pd.Series([1, None, -99.9, 4]).astype(dtype)})
    data, _ = prepare(frame, values="v", missing=-99.9, window=4)
    np.testing.assert_array_equal(data.x[0, 0, :, 0], [1, np.nan, np.nan, 4])


@pytest.mark.parametrize("index", [[], ["year"], ["site", "year"]])
def test_prepare_reads_the_index_of_a_parquet_file(index, tmp_path):
    frame = pd.DataFrame({"site": "a", "year": range(2023, 1423, -1), "v": range(600), "u": 0})
    (frame.set_index(index) if index else frame).to_parquet(path := tmp_path / "a.parquet")
    data, _ = prepare(path, values="v", series="site", window=600)
    assert (data.start.tolist(), data.x[0, 0, :, 0].tolist()) == ([1424], [*range(599, -1, -1)])


def test_prepare_rejects_a_source_without_rows_or_of_another_type():
    with pytest.raises(ValueError, match="the DataFrame has no rows"):
        prepare(pd.DataFrame({"v": []}), values="v")
    with pytest.raises(TypeError, match="must be paths or DataFrames, got ndarray"):
        prepare(np.ones((3, 2)), values=0)


def compress_zip(raw, names=("data/a.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._a.csv", b"metadata")
        for name in names:
            archive.writestr(name, raw)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("extension", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", compress_zip)],
)
def test_prepare_decompresses_within_the_memory_limit(extension, compress, tmp_path, monkeypatch):
    (path := tmp_path / f"oslo.csv.{extension}").write_bytes(compress(b"v\n" + b"1\n2\n" * 5000))
    data, _ = prepare(path, values="v", window=10_000)
    assert (data.y.tolist(), data.x.sum()) == (["oslo"], 30_000)
    monkeypatch.setattr(content, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(content, "MAX_HEAD_BYTES", 1000)
    monkeypatch.setattr(delimited, "get_available_bytes", lambda: 10_000)
    with pytest.raises(ValueError, match=r"oslo\.csv.* is too large for the available memory"):
        prepare(path, values="v")


def test_prepare_rejects_a_zip_of_several_files(tmp_path):
    (path := tmp_path / "all.zip").write_bytes(compress_zip(b"v\n1\n", ["a.csv", "b.csv"]))
    with pytest.raises(ValueError, match=r"one file, but has \['a.csv', 'b.csv'\]"):
        prepare(path, values="v")


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp932", "気温"), ("cp850", "Höhe"), ("cp949", "기온"), ("gbk", "气温"), ("utf-32", "v")],
)
def test_prepare_accepts_the_names_of_python_codecs(encoding, name, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"{name}\n7\n", encoding)
    assert prepare(path, values=name, encoding=encoding, window=1)[0].x.max() == 7


@pytest.mark.parametrize("encoding", ["klingon", "hex", "rot13"])
def test_prepare_rejects_an_unknown_encoding(encoding, tmp_path):
    (path := tmp_path / "a.csv").write_text("v\n7\n")
    with pytest.raises(ValueError, match=f"`encoding` must be .* got '{encoding}'"):
        prepare(path, values="v", encoding=encoding)


@pytest.mark.parametrize("swap_levels", [False, True])
@pytest.mark.parametrize("writer", [None, "to_csv", "to_excel", "to_parquet"])
def test_prepare_reads_labels_from_a_header_row(writer, swap_levels, tmp_path):
    columns = pd.MultiIndex.from_product([["High", "Low"], ["A", "B"]], names=["Price", "Ticker"])
    dates = pd.date_range("2024-01-01", periods=2, name="Date")
    source = pd.DataFrame([[5, 7, 1, 3], [6, 8, 2, 4]], dates, columns)
    source = source.swaplevel(axis=1).sort_index(axis=1) if swap_levels else source
    if writer:
        getattr(source, writer)(source := tmp_path / "prices.xlsx")
    data, _ = prepare(source, lower="Low", upper="High", label="Ticker", period="1D", window=2)
    assert data.y.tolist() == ["A", "B"]
    assert data.x[:, 0].tolist() == [[[1, 5], [2, 6]], [[3, 7], [4, 8]]]
