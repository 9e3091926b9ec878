"""Conversion of the series, labels and weights that users pass to the estimator."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from sklearn.utils.validation import column_or_1d
from torch import Tensor

from ivts_gpu.ops.array_interop import Array, convert_to_batch, convert_to_floats
from ivts_gpu.training.validation import validate_class_weight


def convert_series(X: Array) -> Tensor:
    """Return a batch (n, d, T, 2). In a list of series, the shorter ones are padded with NaN."""
    is_list = isinstance(X, (list, tuple)) or (isinstance(X, np.ndarray) and X.dtype == object)
    if not is_list or len(X) == 0:
        return convert_to_batch(X, "X").detach()
    series = [
        convert_to_batch(convert_to_floats(item, "X")[None], f"X[{i}][None]")
        for i, item in enumerate(X)
    ]
    if len(counts := {each.shape[1] for each in series}) > 1:
        raise ValueError(f"all series of X must have the same variable count, got {sorted(counts)}")
    length = max(each.shape[2] for each in series)
    padded = [F.pad(each, (0, 0, 0, length - each.shape[2]), value=torch.nan) for each in series]
    return torch.cat(padded).detach()


def convert_labels(y: Any, sample_count: int) -> np.ndarray:
    """Return `y` as an array (n,) of class labels."""
    if y is None:
        raise ValueError("the classifier requires y to be passed, but the target y is None")
    labels = _convert_to_numpy(y)
    if labels.shape == (sample_count, 1):
        labels = column_or_1d(labels, warn=True)
    _validate_length("y", labels, sample_count)
    if labels.dtype.kind == "c" or pd.isna(labels.astype(object)).any():
        raise ValueError("y has missing (NaN) or complex labels; remove those series")
    if labels.dtype.kind == "f" and (np.isinf(labels) | (labels != labels.round())).any():
        raise ValueError("y must hold class labels, got continuous or infinite values")
    return labels


def encode_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each label's index among them."""
    try:
        classes, indices = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"the labels in y must be of one type ({error})") from error
    if len(classes) < 2:
        raise ValueError(
            f"y must have at least 2 classes of positive weight, got {len(classes)} class(es): "
            f"{classes.tolist()}"
        )
    return classes, indices


def find_class_indices(labels: Iterable[Any], classes: np.ndarray, name: str) -> np.ndarray:
    """Return the index in `classes` of each of `labels`, which the parameter `name` holds."""
    indices = {label: index for index, label in enumerate(classes)}
    try:
        return np.array([indices[label] for label in labels], int)
    except KeyError as error:
        label = np.asarray(error.args[0]).tolist()
        raise ValueError(
            f"{name} has the label {label!r}, which is not among the classes {classes.tolist()}"
        ) from None


def compute_weights(labels: np.ndarray, sample_weight: Any, class_weight: Any) -> np.ndarray:
    """Return the product of each series' sample weight and class weight, as (n,)."""
    validate_class_weight(class_weight)
    weights = np.ones(len(labels))
    if sample_weight is not None:
        weights = convert_per_series("sample_weight", sample_weight, len(labels)).astype(float)
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
            raise ValueError("sample_weight must be finite and non-negative, and not all zero")
    if class_weight is None:
        return weights
    classes, indices = encode_labels(labels)
    factors = np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        class_indices = find_class_indices(class_weight, classes, "class_weight")
        factors[class_indices] = list(class_weight.values())
    else:
        np.divide(1, totals := np.bincount(indices, weights), out=factors, where=totals > 0)
    return weights * factors[indices]


def convert_per_series(name: str, values: Any, sample_count: int) -> np.ndarray:
    """Return the parameter `name` as an array with one value for each series."""
    array = _convert_to_numpy(values)
    _validate_length(name, array, sample_count)
    return array


def is_raw_source(X: Any) -> bool:
    """Return True for the sources of `prepare`: paths or DataFrames, alone or in a collection."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    return isinstance(first, str | os.PathLike | pd.DataFrame | Mapping | Iterator)


def check_relative_variables(series: Tensor, variables: list[str]) -> None:
    """Warn if a variable with the transform "relative", which starts around 0, holds raw values."""
    for index, name in enumerate(variables):
        if name.startswith("relative(") and len(series):
            lower = series[:, index, :, 0]
            if not (lower <= 1e-4).any() and lower.isfinite().any():
                warnings.warn(
                    f"the model was trained on {name}, which starts around 0, but X has only "
                    "positive values for it; pass the DataFrame or the file instead",
                    stacklevel=5,
                )


def _convert_to_numpy(values: Any) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)


def _validate_length(name: str, array: np.ndarray, sample_count: int) -> None:
    if array.shape != (sample_count,):
        raise ValueError(
            f"{name} must have shape ({sample_count},), one value for each series, "
            f"got {array.shape}"
        )
