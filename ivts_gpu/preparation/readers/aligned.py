"""Rows whose fields are separated by runs of spaces, where an empty cell leaves no separator."""

import re

from ivts_gpu.preparation.readers.header import starts_with_number


def collapse_spaces(body: bytes) -> bytes:
    """Strip each line, and reduce each run of spaces to one."""
    return re.sub(rb"(?m)^ +| +(?=\r?$)|(?<= ) +", b"", body)


def has_trailing_text(line: str, header_line: str) -> bool:
    """Return True if `line` is aligned, and has a field that starts after the header's end."""
    return "  " in line.strip() and bool(re.search(r"\s\S", line[len(header_line.rstrip()) :]))


def align_fields(
    fields: list[str], line: str, header_line: str, name_count: int
) -> list[str] | None:
    """Assign the `fields` of `line` to the header's names, or return None if that is ambiguous.

    Words after the last column are a note. Otherwise, each field must be below exactly one name.
    """
    cells, notes = fields[:name_count], fields[name_count:]
    has_words = any(cell[:1].isalpha() for cell in cells)
    if len(fields) == 1 or (notes and not has_words and not any(map(starts_with_number, notes))):
        return cells
    name_spans = [match.span() for match in re.finditer(r"\S+", header_line)][-name_count:]
    cells = [""] * name_count
    for field in re.finditer(r"\S+", line):
        if field.start() > name_spans[-1][1] and cells[-1] and not starts_with_number(field[0]):
            break
        indices = [
            index
            for index, (start, end) in enumerate(name_spans)
            if start < field.end() and field.start() < end
        ]
        # With single spaces, a field is below a name only by coincidence.
        if len(indices) != 1 or cells[indices[0]] or "  " not in line:
            return None
        cells[indices[0]] = field[0]
    return cells
