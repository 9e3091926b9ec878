"""Comparison of the names of columns and variables."""

import re
import unicodedata
from collections.abc import Iterable

_IGNORED = re.compile(r"""^\s*#|[\s_<>"\u200b\ufeff]""")


def normalize_name(name: object) -> str:
    """Return `name` without letter case, spaces, underscores, quotes and angle brackets."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", str(name)).casefold())


def check_variable_names(actual: Iterable[str] | None, expected: Iterable[str] | None) -> None:
    """Raise ValueError if both are known, and the normalized names or their order differ."""
    if actual is None or expected is None:
        return
    actual, expected = list(map(str, actual)), list(map(str, expected))
    if list(map(normalize_name, actual)) != list(map(normalize_name, expected)):
        raise ValueError(
            f"the data has the variables {actual}, but the model was trained on {expected}; "
            "prepare it with those, in that order"
        )
