"""A column of a table, with dictionary encoding of the batches of rows that repeat their text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ivts_gpu.preparation.readers.text import (
    encode_distinct_text,
    get_raw_text,
    get_trimmed_text,
)

_SAMPLE_CELL_COUNT = 2048  # more than the minutes of a day
_MAX_DISTINCT_FRACTION = 0.9  # in the sample of a batch that is worth encoding


@dataclass(frozen=True)
class TextBatch:
    """The cells `values[codes]` or, without `codes`, the cells `values`."""

    values: pa.Array
    codes: np.ndarray | None = None

    @classmethod
    def from_text(cls, text: pa.Array) -> "TextBatch":
        sample = text[:_SAMPLE_CELL_COUNT]
        if len(sample.unique()) >= _MAX_DISTINCT_FRACTION * len(sample):
            return cls(text)
        encoded = text.dictionary_encode()
        dtype = np.min_scalar_type(len(encoded.dictionary))
        return cls(encoded.dictionary, np.asarray(encoded.indices).astype(dtype))

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)


@dataclass(frozen=True)
class Column:
    """Parsers convert each of `values` once, and `expand_to_rows` repeats the results."""

    values: pd.Series
    batches: Sequence[TextBatch] = ()  # empty if `values` has one element for each row
    name: str = ""

    @classmethod
    def from_batches(cls, batches: Sequence[TextBatch]) -> "Column":
        text = pa.chunked_array([batch.values for batch in batches])
        is_encoded = any(batch.codes is not None for batch in batches)
        return cls(pd.Series(pd.arrays.ArrowExtensionArray(text)), batches if is_encoded else ())

    @property
    def text(self) -> pa.ChunkedArray:
        return get_raw_text(self.values)

    def __len__(self) -> int:
        return sum(map(len, self.batches)) or len(self.values)

    def expand_to_rows(self, results: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Convert an array with an element for each value to one with an element for each row."""
        if not self.batches:
            return results if out is None else np.positive(results, out=out)
        out = np.empty(len(self), results.dtype) if out is None else out
        start = 0
        for batch in self.batches:
            part, results = results[: len(batch.values)], results[len(batch.values) :]
            rows = out[start : start + len(batch)]
            if batch.codes is None:
                rows[:] = part
            else:
                part.take(batch.codes, out=rows, mode="wrap")  # which is unbuffered
            start += len(batch)
        return out

    def count_rows(self) -> np.ndarray:
        """Return the number of rows that have each of `values`."""
        counts = [
            np.ones(len(batch), int) if batch.codes is None else np.bincount(batch.codes)
            for batch in self.batches
        ]
        return np.concatenate(counts) if counts else np.broadcast_to(1, len(self))

    def to_series(self) -> pd.Series:
        """Return the value of each row."""
        return self.values.take(self.expand_to_rows(np.arange(len(self.values)))).reset_index(
            drop=True
        )

    def encode_cells(self) -> tuple[pa.Array, np.ndarray]:
        """Return the distinct cells as trimmed text, and each row's index among them."""
        distinct_text, codes = encode_distinct_text(self.text)
        return distinct_text, self.expand_to_rows(
            codes.astype(np.min_scalar_type(len(distinct_text)))
        )

    def get_cells(self, row_indices: np.ndarray) -> pa.Array:
        """Return the cells of the rows as trimmed text."""
        if self.batches:
            row_indices = self.expand_to_rows(np.arange(len(self.values), dtype=np.uint32))[
                row_indices
            ]
        value_indices, inverse = np.unique(row_indices, return_inverse=True)
        mask = np.zeros(len(self.values), bool)  # indices would make Arrow copy all chunks
        mask[value_indices] = True
        return get_trimmed_text(self.values[mask]).take(inverse)
