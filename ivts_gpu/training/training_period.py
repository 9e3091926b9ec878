"""The times that a model was trained on, which an evaluation excludes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.spans import TimeSpans, get_time_spans
from ivts_gpu.training.serialization import decode_array, encode_array


@dataclass(frozen=True, eq=False)
class TrainingPeriod:
    """One span for each series, from its first step to its last step or label."""

    spans: TimeSpans
    is_forecast: bool

    @classmethod
    def from_spans(cls, parts: list[TimeSpans], is_forecast: bool) -> Self:
        """Return the period that covers the windows of all `parts`."""
        start, end, series = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        order = np.argsort(series, kind="stable")
        names, offsets = np.unique(series[order], return_index=True)
        first, last = (
            np.minimum.reduceat(start[order], offsets),
            np.maximum.reduceat(end[order], offsets),
        )
        return cls(TimeSpans(first, last, names.astype(str)), is_forecast)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        arrays = (decode_array(*encoded) for encoded in record["spans"])
        return cls(TimeSpans(*arrays), record["is_forecast"])

    def to_json(self) -> dict[str, Any]:
        return {"spans": [*map(encode_array, self.spans)], "is_forecast": self.is_forecast}

    def __repr__(self) -> str:
        return f"{self.spans.start.min()} to {self.spans.end.max()}"

    def can_compare_times(self, data: Dataset) -> bool:
        """Return True if both have dates, or else if both have numbers for the same series."""
        if (spans := self._get_comparable_spans(data)) is None:
            return False
        return spans.has_dates or bool(np.isin(spans.series.astype(str), self.spans.series).all())

    def find_overlaps(self, data: Dataset) -> np.ndarray:
        """Return the mask (n,) of the windows on which the model may have an unfair advantage.

        For a forecast, these are the windows of any series that start before the last training
        label is known. Otherwise they overlap the span of the series with the same name.
        """
        if (spans := self._get_comparable_spans(data)) is None:
            return np.zeros(len(data), bool)
        indices = pd.Index(self.spans.series).get_indexer(spans.series.astype(str))
        # Without dates, times are row numbers, which another series repeats.
        if self.is_forecast:
            return (spans.start <= self.spans.end.max()) & (spans.has_dates | (indices >= 0))
        start, end, _ = self.spans.select_rows(indices)
        return spans.has_dates & (indices >= 0) & (spans.start <= end) & (spans.end >= start)

    def _get_comparable_spans(self, data: Dataset) -> TimeSpans | None:
        spans = get_time_spans(data)
        return spans if spans and spans.has_dates == self.spans.has_dates else None
