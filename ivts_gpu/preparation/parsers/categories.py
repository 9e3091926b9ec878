"""Columns of labels and of series names."""

import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from ivts_gpu.preparation.batches import count_codes, map_batches
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.readers.text import (
    REPLACEMENT_CHARACTER,
    match_pattern,
)

_MAX_VARIANT_FRACTION = 0.1  # a more frequent variant is a category of its own, like a beside A


def parse_categories(
    table: Table, name: str | None, row_mask: np.ndarray
) -> tuple[np.ndarray, list[str], list[str]]:
    """Return each row's index into the categories (-1 if empty), the categories, and notes."""
    if name is None:
        return np.zeros(len(row_mask), np.int8), [""], []
    column = table.get_column(name)
    distinct_text, indices = column.encode_cells()
    is_undecodable = match_pattern(distinct_text, REPLACEMENT_CHARACTER)
    if is_undecodable.any() and (invalid_mask := is_undecodable[indices] & row_mask).any():
        raise table.make_error(name, invalid_mask, "is not readable")
    texts = [unicodedata.normalize("NFC", text) for text in distinct_text.to_pylist()]
    if pd.api.types.is_float_dtype(column.values):  # integers become floats beside an empty cell
        texts = [text.removesuffix(".0") for text in texts]
    variants = _find_rare_variants(texts, count_codes(indices, len(texts)))
    codes, categories = pd.factorize(np.array([variants.get(t, t) or None for t in texts], object))
    # NumPy sorts narrow integers in linear time.
    codes = codes.astype(np.min_scalar_type(-1 - len(categories)))
    notes = [f"{table.source}: {rare!r} is read as {usual!r}" for rare, usual in variants.items()]
    return map_batches(codes.take, indices), list(categories) or [""], notes


def _find_rare_variants(texts: list[str], row_counts: np.ndarray) -> dict[str, str]:
    """Map rare texts to a frequent one that differs only in case, width or a final period."""
    counts = Counter[str]()
    for text, row_count in zip(texts, row_counts, strict=True):
        counts[text] += row_count
    canonical_texts: dict[str, str] = {}
    variants = {}
    for text, row_count in counts.most_common():
        key = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
        usual_text = canonical_texts.setdefault(key, text)
        if row_count <= _MAX_VARIANT_FRACTION * counts[usual_text]:
            variants[text] = usual_text
    return variants
