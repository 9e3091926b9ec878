"""Markdown tables and escaping."""

import re
from collections.abc import Iterable, Sequence

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$:@]|(?<![^\W_])_|_(?![^\W_])")


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, or "" if there are no `rows`."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if lines[2:] else ""


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with its markup characters escaped."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
