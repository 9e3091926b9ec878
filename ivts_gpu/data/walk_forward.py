"""Walk-forward validation for scikit-learn."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.spans import split_times
from ivts_gpu.data.split import Gap, get_split_spans
from ivts_gpu.utils.validation import validate_integer


class WalkForwardSplit(BaseCrossValidator):
    """Split `data` into consecutive test periods, each of which trains on all earlier windows.

    The windows form `n_splits + 1` periods of about equal size, with common cutoffs for all series.
    A window trains only if it ends, and its label is known, before the test period starts.

    Args:
        data: The dataset whose rows are split. Pass it as `X` too, rather than `data.x`, so that
            the classifier's own folds know the times.
        n_splits: The number of test periods.
        gap: An additional time before each test period, as in `split_by_time`.

    Raises:
        ValueError: If a split would have no training or no test window.

    Example:
        >>> start = np.arange(9)
        >>> data = Dataset(np.zeros((9, 2, 2)), start=start, end=start + 1, label_time=start + 2)
        >>> [(a.tolist(), b.tolist()) for a, b in WalkForwardSplit(data, n_splits=2).split()]
        [([0], [3, 4, 5]), ([0, 1, 2, 3], [6, 7, 8])]
    """

    def __init__(self, data: Dataset, n_splits: int = 3, *, gap: Gap = None) -> None:
        self.n_splits, self.gap = validate_integer("n_splits", n_splits), gap
        # Only the times are kept, because `clone` copies a splitter.
        self._start, self._end, _ = get_split_spans(data, gap)
        self._blocks = split_times(self._start, min(self.n_splits, len(data)) + 1)
        if len(np.unique(self._blocks)) <= self.n_splits or not len(next(self.split())[0]):
            raise ValueError(
                f"{len(data):,} windows are too few, or overlap too much, for {n_splits} "
                "walk-forward splits; use fewer splits, shorter windows or more data"
            )

    def __repr__(self) -> str:
        return f"WalkForwardSplit(n_splits={self.n_splits}, gap={self.gap!r})"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `n_splits`."""
        return self.n_splits

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and the test indices of each split. `X` has the rows of `data`."""
        if X is not None and np.shape(X)[0] != len(self._start):
            raise ValueError(
                f"X must have the {len(self._start):,} rows of `data`, got {np.shape(X)[0]:,}"
            )
        for block in range(1, self.n_splits + 1):
            test_indices = np.flatnonzero(self._blocks == block)
            yield np.flatnonzero(self._end < self._start[test_indices].min()), test_indices
