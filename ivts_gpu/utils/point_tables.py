"""Two-dimensional input of the scikit-learn estimators: one point-valued series in each row."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data


def convert_point_table(estimator: BaseEstimator, X: Any, reset: bool) -> Any:
    """Return a table `X` (n, T) as intervals (n, T, 2) of zero width, and other input unchanged.

    scikit-learn validates a table: `reset` records its columns in `estimator`, and otherwise they
    must match. That also rejects a single series (T, 2), which is not a batch.
    """
    if not _is_table(X):
        return X
    points = validate_data(
        estimator,
        X,
        reset=reset,
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
        ensure_min_features=2 if reset else 1,
    )
    return np.stack([points, points], -1)


def _is_table(X: Any) -> bool:
    if isinstance(X, (list, tuple)) or (isinstance(X, np.ndarray) and X.ndim == 1):
        # The items may be series of unequal lengths, each with at least two axes.
        return len(X) > 0 and _count_axes(X[0]) < 2
    return _count_axes(X) <= 2


def _count_axes(values: Any) -> int:
    if isinstance(values, (list, tuple)):
        return 1 + (_count_axes(values[0]) if values else 0)
    return len(values.shape) if hasattr(values, "shape") else np.asarray(values).ndim
