"""Recurrence quantification as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import product
from typing import Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.ops.array_interop import Array, convert_to_batch
from ivts_gpu.ops.dispatch import Backend
from ivts_gpu.ops.operands import Kernel
from ivts_gpu.ops.validation import Norm
from ivts_gpu.utils.names import check_variable_names
from ivts_gpu.utils.point_tables import convert_point_table

from .measures import MEASURE_NAMES, RecurrenceMeasures
from .recurrence import recurrence_quantification


@dataclass(kw_only=True, repr=False, eq=False)
class QuantificationTransformer(TransformerMixin, BaseEstimator):
    """Compute `recurrence_quantification` in a `Pipeline`. It learns nothing from the data.

    `X` is a `Dataset`, series of shape (n, d, T, 2) or (n, T, 2), or a table (n, T) of points. Each
    sample becomes one row of float64 features in a NumPy array. Estimators reject infinite values,
    so the divergence of a plot without diagonal lines is 1, its maximum otherwise. All parameters
    but `measures` are those of `recurrence_quantification`.

    Args:
        measures: The names of the measures to return, in order; all 14 by default.

    Raises:
        ValueError: If a measure is unknown, or a `Dataset` has other variables than in `fit`.

    Example:
        >>> transformer = QuantificationTransformer(measures=["determinism"], rate=[0.1, 0.2])
        >>> transformer.fit_transform(np.random.default_rng(0).normal(size=(5, 40))).shape
        (5, 2)
        >>> transformer.get_feature_names_out().tolist()
        ['determinism_channel_0', 'determinism_channel_1']
    """

    measures: Sequence[str] | None = None
    threshold: Array | None = None
    rate: float | Sequence[float] | None = None
    sweep: Array | None = None
    kernel: Kernel = "K5"
    dimension: int = 1
    time_delay: int = 1
    norm: Norm = "euclidean"
    joint: bool = True
    theiler_window: int = 0
    min_diagonal_length: int = 2
    min_vertical_length: int = 2
    window: int | None = None
    stride: int | None = None
    backend: Backend = "auto"

    def fit(self, X: Array, y: object = None) -> Self:
        """Validate `measures`, and record the variable count and the length of the series `X`."""
        self._validate_measures()
        batch = convert_to_batch(convert_point_table(self, X, reset=True), "X")
        self.shape_, self.n_features_in_ = tuple(batch.shape[1:3]), batch.shape[2]
        self.variables_ = X.variables if isinstance(X, Dataset) else None
        return self

    def transform(self, X: Array) -> np.ndarray:
        """Return the features of `X` as (n, feature_count), grouped by measure."""
        names = self._validate_measures()
        if isinstance(X, Dataset):
            check_variable_names(X.variables, getattr(self, "variables_", None))
        result = self._quantify(convert_to_batch(convert_point_table(self, X, reset=False), "X"))
        result.divergence.clamp_(max=1)
        features = torch.stack([getattr(result, name).double() for name in names], 1)
        return features.flatten(1).numpy(force=True)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return a name for each feature, such as "determinism" or "trend_variable_1"."""
        if not hasattr(self, "shape_"):
            raise NotFittedError("call fit before get_feature_names_out")
        _, *axes = self._quantify(torch.zeros(0, *self.shape_, 2)).axes.items()
        suffixes = [[f"{axis}_{label}" for label in labels] for axis, labels in axes]
        return np.array(list(map("_".join, product(self._validate_measures(), *suffixes))), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    def _quantify(self, batch: torch.Tensor) -> RecurrenceMeasures:
        return recurrence_quantification(batch, **{name: getattr(self, name) for name in _OPTIONS})

    def _validate_measures(self) -> Sequence[str]:
        names = MEASURE_NAMES if self.measures is None else self.measures
        if len(names) == 0 or not set(names) <= set(MEASURE_NAMES):
            raise ValueError(
                f"measures must be a list of names from {', '.join(MEASURE_NAMES)}, got {names!r}"
            )
        return names


_OPTIONS = {field.name for field in fields(QuantificationTransformer)} - {"measures"}
