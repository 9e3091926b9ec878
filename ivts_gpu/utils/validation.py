"""Checks of scalar parameters."""

import operator
from contextlib import suppress
from typing import Any


class _InvalidIntegerError(TypeError, ValueError):
    """Is caught as either base, as scikit-learn's InvalidParameterError is."""


def validate_integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int, or raise unless it is an integer of at least `minimum`."""
    if type(value) is int and value >= minimum:
        return value
    with suppress(TypeError):
        if not isinstance(value, bool) and operator.index(value) >= minimum:
            return operator.index(value)
    raise _InvalidIntegerError(f"`{name}` must be an integer of at least {minimum}, got {value!r}")
