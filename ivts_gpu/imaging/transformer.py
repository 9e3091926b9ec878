"""The images as scikit-learn transformers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, overload

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.ops.array_interop import Array, convert_to_batch
from ivts_gpu.ops.dispatch import Backend, CupyArray
from ivts_gpu.ops.operands import Kernel
from ivts_gpu.ops.validation import Norm
from ivts_gpu.utils.names import check_variable_names
from ivts_gpu.utils.point_tables import convert_point_table

from .fields import gramian_angular_field, markov_transition_field
from .normalization import DEFAULT_BIN_COUNT, BinStrategy, fit_bins, fit_scale
from .recurrence import recurrence_plot


@dataclass(kw_only=True, repr=False, eq=False)
class _ImageTransformer(TransformerMixin, BaseEstimator):
    """Input conversion, flattening and feature names. Subclasses implement `_compute_images`."""

    size: int | Sequence[int] | None = None
    dtype: Any = None
    flatten: bool = False

    def fit(self, X: Array, y: object = None) -> Self:
        """Record the shape of the series `X`, and any scale or bins that they determine."""
        batch = convert_to_batch(convert_point_table(self, X, reset=True), "X")
        self.shape_, self.n_features_in_ = tuple(batch.shape[1:3]), batch.shape[2]
        self.variables_ = X.variables if isinstance(X, Dataset) else None
        self._fit_normalization(batch)
        return self

    @overload
    def transform(self, X: torch.Tensor) -> torch.Tensor: ...  # type: ignore[overload-overlap]
    @overload
    def transform(self, X: CupyArray) -> Any: ...
    @overload
    def transform(self, X: object) -> np.ndarray: ...
    def transform(self, X: Array) -> Array:
        """Return the images of `X`, in its array type; NumPy for a `Dataset`."""
        series = convert_point_table(self, X, reset=False)
        check_is_fitted(self)
        if isinstance(X, Dataset):
            check_variable_names(X.variables, getattr(self, "variables_", None))
        if self._requires_fit() and (d := convert_to_batch(series, "X").shape[1]) != self.shape_[0]:
            raise ValueError(f"X must have {self.shape_[0]} variables, as in fit, got {d}")
        images = self._compute_images(series)
        return images.reshape(len(images), math.prod(images.shape[1:])) if self.flatten else images

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return a name for each pixel, such as "pixel_3_7", in the order of `flatten=True`."""
        if not hasattr(self, "shape_"):  # check_is_fitted passes if the images need no fit
            raise NotFittedError("call fit before get_feature_names_out")
        image_shape = self._compute_images(torch.zeros(1, *self.shape_, 2)).shape[1:]
        names = ["_".join(map(str, ["pixel", *index])) for index in np.ndindex(image_shape)]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self._requires_fit()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags

    def _requires_fit(self) -> bool:
        return not getattr(self, "per_series", True)

    def _fit_normalization(self, batch: torch.Tensor) -> None:
        pass

    def _compute_images(self, X: Array) -> Array:
        raise NotImplementedError


@dataclass(kw_only=True, repr=False, eq=False)
class RecurrenceTransformer(_ImageTransformer):
    """Compute `recurrence_plot` in a scikit-learn pipeline. It learns nothing from the data.

    `X` is a `Dataset`, series of shape (n, d, T, 2) or (n, T, 2), or a table (n, T) of points.
    The images have shape (n, N, N) by default. All other parameters, and the errors of
    `transform`, are those of `recurrence_plot`.

    Args:
        flatten: Return each sample's images as one row, as most estimators expect.

    Examples:
        >>> transformer = iv.RecurrenceTransformer(rate=0.2, size=4, flatten=True)
        >>> transformer.fit_transform(np.zeros((5, 30, 2))).shape
        (5, 16)
    """

    threshold: Array | None = None
    rate: float | Sequence[float] | None = None
    sweep: Array | None = None
    neighbour_count: int | None = None
    kernel: Kernel = "K5"
    dimension: int = 1
    time_delay: int = 1
    norm: Norm = "euclidean"
    theiler_window: int = 0
    joint: bool = True
    sharpness: float | None = None
    backend: Backend = "auto"

    def _compute_images(self, X: Array) -> Array:
        options = {field.name: getattr(self, field.name) for field in fields(RecurrenceTransformer)}
        del options["flatten"]
        return recurrence_plot(X, **options)


@dataclass(kw_only=True, repr=False, eq=False)
class GramianAngularTransformer(_ImageTransformer):
    """Compute `gramian_angular_field` in a scikit-learn pipeline, as (n, d, 2, T, T).

    `X` is a `Dataset`, series of shape (n, d, T, 2) or (n, T, 2), or a table (n, T) of points.

    Args:
        method: "summation" or "difference".
        per_series: Scale each series by its own range, as pyts does. If False, `fit` stores each
            variable's range in the training set as `scale_`, so that levels are preserved.
        size: Average the images down to this side, or (height, width).
        dtype: The result's floating type; by default that of `X`.
        flatten: Return each sample's images as one row, as most estimators expect.

    Raises:
        ValueError: In `fit` or `transform`, if an option or the shape of `X` is invalid.

    Examples:
        >>> x = np.arange(24.0).reshape(2, 6, 2)
        >>> transformer = iv.GramianAngularTransformer(per_series=False).fit(x)
        >>> transformer.scale_, transformer.transform(x).shape
        (array([[ 0., 23.]]), (2, 1, 2, 6, 6))
    """

    method: Literal["summation", "difference"] = "summation"
    per_series: bool = True

    def _fit_normalization(self, batch: torch.Tensor) -> None:
        self.scale_ = None if self.per_series else fit_scale(batch).numpy(force=True)

    def _compute_images(self, X: Array) -> Array:
        scale = None if self.per_series else self.scale_
        return gramian_angular_field(
            X, method=self.method, scale=scale, size=self.size, dtype=self.dtype
        )


@dataclass(kw_only=True, repr=False, eq=False)
class MarkovTransitionTransformer(_ImageTransformer):
    """Compute `markov_transition_field` in a scikit-learn pipeline, as (n, d, 2, T, T).

    `X` is a `Dataset`, series of shape (n, d, T, 2) or (n, T, 2), or a table (n, T) of points.

    Args:
        n_bins: The number of bins, from 2 to 4096.
        strategy: "quantile" for bins of equal counts, or "uniform" for bins of equal widths.
        per_series: Bin each series by its own values, as pyts does. If False, `fit` stores each
            variable's edges in the training set as `bins_`, so that levels are preserved.
        size: Average the images down to this side, or (height, width).
        dtype: The result's floating type; by default that of `X`.
        flatten: Return each sample's images as one row, as most estimators expect.

    Raises:
        ValueError: In `fit` or `transform`, if an option or the shape of `X` is invalid.

    Examples:
        >>> transformer = iv.MarkovTransitionTransformer(n_bins=2, strategy="uniform")
        >>> transformer.fit_transform([[0.0, 1.0, 9.0]])[0, 0, 0]
        array([[0.5, 0.5, 0.5],
               [0.5, 0.5, 0.5],
               [0. , 0. , 0. ]])
    """

    n_bins: int = DEFAULT_BIN_COUNT
    strategy: BinStrategy = "quantile"
    per_series: bool = True

    def _fit_normalization(self, batch: torch.Tensor) -> None:
        self.bins_ = None if self.per_series else self._compute_bins(batch).numpy(force=True)

    def _compute_images(self, X: Array) -> Array:
        bins = self._compute_bins(X) if self.per_series else self.bins_
        return markov_transition_field(X, bins=bins, size=self.size, dtype=self.dtype)

    def _compute_bins(self, X: Array) -> Array:
        return fit_bins(X, n_bins=self.n_bins, strategy=self.strategy, per_series=self.per_series)
