"""Conversion of labels between dtypes."""

import numpy as np
from numpy.typing import ArrayLike


def convert_to_storable(labels: ArrayLike) -> np.ndarray:
    """Return 1-D `labels` in a dtype that needs no pickle, with bytes decoded as UTF-8."""
    array = np.asarray(labels)
    if array.dtype.kind not in "OST":
        return array
    items = array.tolist()
    return np.array(
        [item.decode() if isinstance(item, bytes) else str(item) for item in items], str
    )


def match_letter_case(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return `labels`, with each that differs from one of `classes` only in case spelled as it."""
    names = format_labels(classes).tolist()
    spellings = {name.casefold(): name for name in names}
    distinct_labels, indices = np.unique(format_labels(labels), return_inverse=True)
    matches = [
        label if label in names else spellings.get(label.casefold(), label)
        for label in distinct_labels.tolist()
    ]
    return np.array(matches, str)[indices]


def format_labels(labels: ArrayLike) -> np.ndarray:
    """Return `labels` as strings, in which 1, 1.0 and "1" are equal."""
    array = convert_to_storable(labels)
    is_integral = array.dtype.kind == "f" and (array % 1 == 0).all()
    return (array.astype(int) if is_integral else array).astype(str)
