"""Short descriptions of labels and names, for `repr` and `ivts info`."""

from collections.abc import Sequence

import numpy as np


def format_items(items: Sequence[object] | np.ndarray, max_count: int = 8) -> str:
    """Return the first `max_count` of `items`, and the count of the others."""
    other_count = len(items) - max_count
    text = ", ".join(map(str, items[:max_count]))
    return f"{text} and {other_count:,} more" if other_count > 0 else text


def format_class_counts(labels: np.ndarray) -> str:
    pairs = zip(*np.unique(labels, return_counts=True), strict=True)
    return format_items([f"{label} ({count:,})" for label, count in pairs])


def format_fields(fields: dict[str, str | None]) -> str:
    """Return a line for each of `fields` that has a value, with the values aligned."""
    width = max(map(len, fields)) + 2
    return "\n".join(f"{name + ':':{width}}{value}" for name, value in fields.items() if value)
