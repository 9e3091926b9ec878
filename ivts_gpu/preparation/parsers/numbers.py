"""Numbers with any decimal separator, thousands separators, units and flags."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivts_gpu.preparation.batches import map_batches
from ivts_gpu.preparation.readers.columns import Column
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.readers.text import (
    SAMPLE_ROW_COUNT,
    cast_or_none,
    encode_distinct_text,
    match_pattern,
)

BLANKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "missing", r"\n"]
BLANKS += ["-", "--", "---", "–", "—", ".", "..", "?", ":"]
BLANKS += ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF"
_DECORATED = (
    rf"^'?(?P<sign>[-+(]?) *(?P<prefix>{_CURRENCY})? *"
    r"(?P<number>[-+(]? *[\d.,](?:[\d.,' \x{2019}]*\d)?\.?(?:[eE][-+]?\d+)?)(?P<inner>[-)]?) *"
    r"(?P<suffix>\p{Sc}|[\pL°%‰][\pL°/·]*(?: [CF])?(?:\^?[23])?)?(?P<outer>[-)]?)"
    r" *(?:[*#†‡]*|[(\[]\pL{1,2}[)\]])$"
)
_MULTIPLIER = re.compile(r"(?i)[kmbt%‰]|[bm]n|mio|mrd")
_GROUPED = r"^[-+]?([1-9]\d{0,2}(%s\d{3})+|[1-9]\d?(%s\d\d)+%s\d{3})($|%s)"
# Cells in which D must be the decimal separator, and T cannot be. 1.234 and 1,234 prove nothing.
_UNAMBIGUOUS_PATTERNS = (
    r"\dT[\dT]*D\d+",  # T comes first
    r"\d(T\d{3}){2,}",  # T comes twice
    r"D(\d{1,2}|\d{4,})",  # D is not followed by three digits
    r"(\d{4}|\b0|\d[ '\x{a0}\x{202f}]\d{3})D\d+",  # D does not follow a first group of thousands
)
_UNAMBIGUOUS_PATTERN = f"({'|'.join(_UNAMBIGUOUS_PATTERNS)})"


def parse_numbers(
    table: Table,
    column: Column,
    decimal: str | None,
    missing: Sequence[str] = (),
    out: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers in `column`, NaN elsewhere, and the mask of the cells with other text."""
    values = column.values
    if pd.api.types.is_numeric_dtype(values) and values.dtype.kind != "c":
        numbers, invalid_mask = values.to_numpy(float, na_value=np.nan), np.zeros(1, bool)
        out = np.empty(len(column)) if out is None else out  # `numbers` may be the caller's memory
    elif values.dtype == object:
        # The numeric cells of a spreadsheet have no decimal separator to infer.
        number_mask = values.map(pd.api.types.is_number).to_numpy(bool)
        text_column = replace(column, values=values.mask(number_mask, ""))
        numbers, invalid_mask = _parse_text(table, text_column, decimal, missing)
        numbers[number_mask] = values[number_mask].to_numpy(float)
    else:
        numbers, invalid_mask = _parse_text(table, column, decimal, missing)
    numbers = column.expand_to_rows(numbers, out)
    numbers[np.isinf(numbers)] = np.nan
    for value in _parse_plain(pa.array([cell.replace(",", ".") for cell in missing], "str")):
        is_float32 = str(values.dtype).lower() in ("float32", "float[pyarrow]")
        numbers[numbers == (np.float32(value) if is_float32 else value)] = np.nan
    no_rows = np.broadcast_to(False, len(numbers))
    return numbers, column.expand_to_rows(invalid_mask) if invalid_mask.any() else no_rows


def find_blank_cells(text: pa.Array, missing: Sequence[str]) -> np.ndarray:
    """Return the mask of the cells that mean no value."""
    words = [*BLANKS, *(word.strip().lower() for word in missing)]
    return np.asarray(pc.is_in(pc.utf8_lower(text), pa.array(words)))


def _parse_text(
    table: Table, column: Column, decimal: str | None, missing: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a number for each of `column.values`, and the mask of the invalid ones."""
    text = column.text
    decimal = decimal or _infer_decimal_separator(table, column, text)
    numbers = map_batches(
        lambda each: _parse_plain(_convert_decimal_separator(each, decimal)), text
    )
    if (mask := np.isnan(numbers)).any():
        distinct_text, indices = encode_distinct_text(text.filter(mask))
        is_blank = find_blank_cells(distinct_text, missing)
        is_blank |= match_pattern(distinct_text, "(?i)^[-+]?inf(inity)?$")
        values = np.full(len(is_blank), np.nan)
        if not is_blank.all():
            values, units = _parse_decorated(distinct_text, decimal)
            values[is_blank] = np.nan
            row_counts = column.count_rows()
            cell_counts = np.bincount(indices, row_counts[mask]) * ~np.isnan(values)
            values[~_find_valid_units(units, cell_counts, row_counts.sum(where=~mask))] = np.nan
        numbers[mask] = values[indices]
        mask[mask] = (np.isnan(values) & ~is_blank)[indices]
    return numbers, mask


def _parse_plain(text: pa.Array) -> np.ndarray:
    """Return the cells that are numbers in a programming language's format; NaN for the rest."""
    if (numbers := cast_or_none(text, pa.float64())) is not None:
        return numbers
    # Excluding empty cells and words is often enough, and much faster than a pattern.
    is_numeric = pc.and_(pc.greater(text, "+"), pc.less(text, ":"))
    if (numbers := cast_or_none(pc.if_else(is_numeric, text, None), pa.float64())) is not None:
        return numbers
    return np.array(pc.cast(pc.if_else(match_pattern(text, _PLAIN), text, None), pa.float64()))


def _parse_decorated(text: pa.Array, decimal: str) -> tuple[np.ndarray, pa.Array]:
    """Return the number and the unit of each cell, such as `($1,234.5)` or `74 mmHg*`."""
    if not np.all(pc.string_is_ascii(text)):
        text = pc.replace_substring_regex(text, r"(\d)\p{No}", r"\1?")  # or 1.5² would be 1.52
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[−–]", "-")
    parts = pc.extract_regex(text, _DECORATED)

    def join_groups(*names: str) -> pa.Array:
        groups = [pc.struct_field(parts, name).cast(pa.string()).fill_null("") for name in names]
        return pc.binary_join_element_wise(*groups, "")

    text = join_groups("sign", "number", "inner", "outer")
    text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*\d)-$|^- +(.*)", r"-\1\2\3")
    thousands = "[ '\u2019" + {".": ",]", ",": ".]"}[decimal]
    is_grouped = match_pattern(text, _GROUPED % (*[thousands] * 3, re.escape(decimal)))
    text = pc.if_else(is_grouped, pc.replace_substring_regex(text, thousands, ""), text)
    return _parse_plain(_convert_decimal_separator(text, decimal)), join_groups("prefix", "suffix")


def _find_valid_units(units: pa.Array, cell_counts: np.ndarray, plain_count: int) -> np.ndarray:
    """Return the mask of the `units` that are empty, or are the one unit of the column.

    Letters are a unit only on most cells, as on a few they are typing errors or qualifiers.
    """
    encoded = units.dictionary_encode()
    names, indices = np.array(encoded.dictionary.to_pylist()), np.asarray(encoded.indices)
    counts = np.bincount(indices, cell_counts)
    index = (counts * (names != "")).argmax()
    fraction = counts[index] / max(1, counts.sum() + plain_count)
    is_word = names[index][:1].isalpha() and not re.fullmatch(r"USD|EUR|GBP|CHF", names[index])
    is_unit = fraction == 1 if _MULTIPLIER.fullmatch(names[index]) else fraction > is_word / 2
    return (names == "")[indices] | ((indices == index) & is_unit)


def _infer_decimal_separator(table: Table, column: Column, text: pa.ChunkedArray) -> str:
    """Return the separator that `column`, or else the rest of `table`, proves."""
    if decimal := _find_unambiguous_separator(text[:SAMPLE_ROW_COUNT]):
        return decimal
    if not (_may_contain(text, ".") or _may_contain(text, ",")):
        return "."
    if decimal := _find_unambiguous_separator(text):
        return decimal
    if not (ambiguous_mask := match_pattern(text, r"\d[.,]\d{3}\D*$")).any():
        return "."
    head = [cell for name in table.indices for cell in table.iterate_head(name)]
    if decimal := _find_unambiguous_separator(pa.array(head, pa.string())):
        return decimal
    # A point groups thousands where commas are decimal: among semicolons, or possibly wherever
    # the smaller numbers have no decimals.
    has_integers = table.separator != "," and match_pattern(text, r"^\W*[1-9]\d*[^\d.,]*$").any()
    has_commas = match_pattern(text.filter(ambiguous_mask), ",").any()
    if table.separator == ";" or has_integers or has_commas:
        problem = "may be in thousands or have three decimals; set `decimal='.'` or `decimal=','`"
        raise table.make_error(column.name, column.expand_to_rows(ambiguous_mask), problem)
    return "."


def _may_contain(text: pa.ChunkedArray, character: str) -> bool:
    """Search the raw buffers, which is much faster than a search of each cell."""
    return any(character.encode() in bytes(chunk.buffers()[2] or b"") for chunk in text.chunks)


def _find_unambiguous_separator(text: pa.Array) -> str | None:
    def count_unambiguous_cells(decimal: str, thousands: str) -> int:
        number = (
            _UNAMBIGUOUS_PATTERN.replace("D", decimal).replace("T", thousands) + r"([eE][-+]?\d+)?"
        )
        pattern = rf"^({_CURRENCY})?[^A-Za-z.,]*?{number}[^\d.,]*(m\^?[23])?$"
        return int(match_pattern(text, pattern).sum())

    point_count, comma_count = (
        count_unambiguous_cells(r"\.", ","),
        count_unambiguous_cells(",", r"\."),
    )
    return None if point_count == comma_count == 0 else "." if point_count >= comma_count else ","


def _convert_decimal_separator(text: pa.Array, decimal: str) -> pa.Array:
    """Convert `decimal` to ".". If it is ",", a remaining "." makes the value invalid."""
    if decimal == ".":
        return text
    return pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
