"""Text tables without a header, with aligned columns, or with incomplete rows."""

import numpy as np
import pytest

from ivts_gpu.preparation.readers import content, delimited


@pytest.mark.parametrize("header", ["", "Prices\n", "date,high,low\n", "0,1,2\n"])
@pytest.mark.parametrize("separator", ",;\t| ")
def test_prepare_selects_columns_by_index(header, separator, prepare_text):
    text = f"{header}2024-01-02,2,1\n2024-01-01,5.5,3\n".replace(",", separator)
    text = text.replace(".", ",") if separator == ";" else text
    data, _ = prepare_text(text, lower=2, upper=1)
    assert data.x.reshape(-1, 2).tolist() == [[3, 5.5], [1, 2]]


def test_prepare_detects_unix_times_without_a_header(prepare_text):
    data, _ = prepare_text("1704153600000,2.5\n1704067200000,1.5\n", values=1)
    assert data.start.astype(str).tolist() == ["2024-01-01", "2024-01-02"]


def test_prepare_prefers_integer_names_to_indices(prepare_text):
    data, _ = prepare_text("date,2,1\n2024-01-01,5,6\n", values=1)
    assert data.x.ravel().tolist() == [6, 6]
    assert prepare_text("id,2,1\na,5,6\n", values=1)[0].x.ravel().tolist() == [6, 6]
    assert prepare_text("2019,2020\n5,6\n", values=2020)[0].x.ravel().tolist() == [6, 6]


ALIGNED = """Station notes
   yyyy  mm   tmax    tmin   site
              degC    degC
   2015   1    3.9     2.3   east
   2015   2            3.3   east
   2015   3    8.9     5.4   east   Provisional data
"""


def test_prepare_assigns_aligned_fields_by_position(prepare_text):
    data, summary = prepare_text(ALIGNED, values=["tmin", "tmax"], max_missing=1)
    np.testing.assert_array_equal(data.x[..., 0, 0], [[2.3, 3.9], [3.3, np.nan], [5.4, 8.9]])
    assert (summary.rows.total, summary.rows.kept) == (4, 3)


def test_prepare_does_not_shift_a_row_with_an_empty_cell_and_a_note(prepare_text):
    text = "   a     b     c\n 1.0   2.0   3.0\n 4.0         6.0  Provisional\n 7.0   8.0   9.0\n"
    data, _ = prepare_text(text, values="b", window=3)
    np.testing.assert_array_equal(data.x[0, 0, :, 0], [2, np.nan, 8])


@pytest.mark.parametrize("row", ["2024-01-02 5", "2024-01-02 Site 2 5 ok", "2024-01-02 a 1 013 ok"])
def test_prepare_rejects_unaligned_rows_among_spaces(row, prepare_text):
    with pytest.raises(ValueError, match="row 3: its fields do not line up"):
        prepare_text(f"date site v flag\n2024-01-01 a 4 ok\n{row}\n", values="v")


@pytest.mark.parametrize(
    ("last_row", "expected"),
    [
        ("2024-01-03,10", 2),
        ('2024-01-03,1013,"5', 2),
        ("2024-0", 2),
        ("2024-01-03,10\n", 2),
        ("2024-01-03,1013\n", 3),
        ("2024-01-03,1013,5", 3),
    ],
)
def test_prepare_drops_and_counts_a_truncated_row(last_row, expected, prepare_text):
    text = f"date,v,wind\n2024-01-01,1013,5\n2024-01-02,1013,5\n{last_row}"
    data, summary = prepare_text(text, values="v")
    assert data.x[:, 0, 0, 0].tolist() == [1013] * expected
    assert summary.rows.dropped["truncated"] == 3 - expected


@pytest.mark.parametrize(
    ("cells", "last_cell", "is_truncated"),
    [
        ("1013.2", "10", True),
        ("1013.2", "1013.", True),
        ("1013.2", "998.5", False),
        ("1013.25 1013 998.5", "101", True),
        ("1013 998", "101", True),
        ("1013 1002", "998", False),
        ("23.4 22 19.75", "2", True),
        ("-12.5 -11", "-1", True),
        ("10 12 14.5", "9", False),
        ("120 150", "0", False),
    ],
)
def test_prepare_drops_a_last_number_that_lacks_digits(
    cells, last_cell, is_truncated, prepare_text
):
    rows = "".join(f"2024-01-0{i + 1},1,{v}\n" for i, v in enumerate(np.resize(cells.split(), 6)))
    text = f"date,u,v\n{rows}2024-01-07,1,{last_cell}"
    assert prepare_text(text, values="v")[1].rows.dropped["truncated"] == is_truncated
    assert len(prepare_text(text, values="v")[0]) == 7 - is_truncated
    assert len(prepare_text(text, values="u")[0]) == len(prepare_text(text + "\n", values="v")[0])


@pytest.mark.parametrize(
    ("header", "last_row"),
    [("v,city,date", "7,Oslo,2024-01-1"), ("v,date,city", "7,2024-01-17,Os")],
)
def test_prepare_drops_a_truncated_last_date_or_label(header, last_row, prepare_text):
    row = header.replace("v", "1").replace("city", "Oslo").replace("date", "2024-01-1{}")
    text = "\n".join([header, *map(row.format, range(6)), last_row])
    data, summary = prepare_text(text, values="v", label="city")
    assert (data.y.tolist(), summary.rows.dropped["truncated"]) == (["Oslo"] * 6, 1)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("note", ['"two\nlines, ""quoted"""', '5" of snow', "é€", ""])
def test_prepare_keeps_rows_intact_across_blocks(note, line_end, prepare_text, small_batches):
    rows = [f"{value},{note}".replace("\n", line_end) for value in range(300)]
    data, _ = prepare_text(line_end.join(["v,note", *rows]), values="v")
    assert data.x[:, 0, 0, 0].tolist() == list(range(300))
    with pytest.raises(ValueError, match="row 202: its fields do not line up"):
        prepare_text(line_end.join(["v,note", *rows[:200], "1,2,3", *rows]), values="v")


def test_prepare_reads_only_the_columns_in_use_in_one_pass(prepare_text, monkeypatch):
    passes, read_columns = [], delimited._read_columns

    def record_pass(*arguments):
        passes.append(sorted(arguments[-1]))
        return read_columns(*arguments)

    monkeypatch.setattr(delimited, "_read_columns", record_pass)
    rows = "".join(f"calm,2024-01-{day},{day},{day / 7}\n" for day in range(10, 30))
    assert len(prepare_text(f"note,date,v,w\n,UTC,mm,\n{rows}Source: a", values="v")[0]) == 20
    assert passes == [[1, 2]]


def test_prepare_counts_data_rows_above_the_header(prepare_text):
    _, summary = prepare_text("Title\n2024-01-01,1\ndate,v\n2024-01-02,2\n", values="v")
    assert str(summary.rows) == "2 in all, 1 kept, 1 above the header"


def test_prepare_reads_a_long_header_up_to_the_limits(prepare_text, monkeypatch):
    names = ",".join(f"{'c' * 3000}{index}" for index in range(100))
    text = f"{names},v\n{'1,' * 100}7\n"
    assert prepare_text(text, values="v")[0].x.max() == 7
    monkeypatch.setattr(delimited, "MAX_COLUMN_COUNT", 100)
    with pytest.raises(ValueError, match="has 101 columns; the limit is 100"):
        prepare_text(text, values="v")
    monkeypatch.setattr(content, "MAX_HEAD_BYTES", 1000)
    monkeypatch.setattr(content, "CHUNK_BYTES", 500)
    with pytest.raises(ValueError, match="the header is longer than"):
        prepare_text(text, values="v")
