"""Whether a dataset was prepared like the one that a model was trained on."""

import warnings
from collections.abc import Mapping
from typing import Any

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.utils.names import normalize_name

_MAX_STEP_RATIO = 3  # trading days and calendar days differ by less
_LABEL_KEYS = ("horizon", "target_change", "target_aggregate", "target_event", "bins")


def check_preparation(actual: Mapping[str, Any] | None, expected: Mapping[str, Any] | None) -> None:
    """Raise ValueError if two `Dataset.preparation` records have steps of different lengths."""
    if not actual or not expected:
        return
    if actual["period"] != expected["period"]:
        data_period, model_period = (
            f"period {record['period']}" if record["period"] else "no period"
            for record in (actual, expected)
        )
        raise ValueError(
            f"the data was prepared with {data_period}, but the model was trained with "
            f"{model_period}; prepare it again"
        )
    steps = actual["step_seconds"], expected["step_seconds"]
    if all(steps) and max(steps) > _MAX_STEP_RATIO * min(steps):
        raise ValueError(
            f"the data has a step every {steps[0]:,.0f} s, but the model was trained on a step "
            f"every {steps[1]:,.0f} s; prepare both with the same period"
        )


def check_dates(data: Dataset, expected: Mapping[str, Any]) -> None:
    """Raise ValueError if `data` has no dates, unlike the `Dataset.preparation` `expected`."""
    if expected["step_seconds"] and data.start is not None and data.start.dtype.kind != "M":
        raise ValueError(
            "the model was trained on dated rows, but no dates were found; name their column with "
            "`time`, or set `time='none'` if the rows are ordered from oldest to newest"
        )


def check_target(actual: Mapping[str, Any] | None, expected: Mapping[str, Any] | None) -> None:
    """Raise ValueError if two `Dataset.preparation` records define their labels differently."""
    if not actual or not expected:
        return
    for key in _LABEL_KEYS:
        if (actual.get(key) or None) != (expected.get(key) or None):
            raise ValueError(
                f"the data was labelled with {key} {actual.get(key)}, but the model was trained "
                f"with {key} {expected.get(key)}; prepare it again"
            )
    # Only a warning, since another file may have another name for the same column.
    columns = actual.get("target"), expected.get("target")
    if all(columns) and len(set(map(normalize_name, columns))) > 1:
        warnings.warn(
            f"the data has the target {columns[0]!r}, but the model was trained on {columns[1]!r}",
            stacklevel=4,
        )
