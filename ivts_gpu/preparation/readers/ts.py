"""The `.ts` files of aeon and sktime, in which each line is a case: one complete series."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ivts_gpu.preparation.readers.content import Content
from ivts_gpu.preparation.readers.text import ENCODING_HINT, REPLACEMENT_CHARACTER

_TAGS = re.compile(rb"(?i)(?:\s*+(?:[#%]|@(?!data\b|relation))[^\r\n]*+)*+\s*+@data\b")
_CHANNEL_SEPARATOR = re.compile(r":(?![^()]*\))")  # not within a `(time,value)` pair
_PAIR = re.compile(r"\(([^()]*),([^(),]*)\)")


@dataclass
class Cases:
    """The cases of a file. Case `i` has the steps from `edges[i]` to `edges[i + 1]`."""

    source: str
    channels: list[tuple[str, str]]  # of each variable's lower and upper bound
    bounds: np.ndarray  # (step count, d, 2)
    edges: np.ndarray
    row_numbers: list[int]
    labels: list[str | None]

    def make_error(
        self, channel: str, values: np.ndarray, mask: np.ndarray, problem: str
    ) -> ValueError:
        """Return an error about the first of the `values` in `mask`."""
        step = mask.argmax()
        number = self.row_numbers[np.searchsorted(self.edges, step, "right") - 1]
        return ValueError(
            f"{self.source}, row {number}: channel {channel!r}: {values[step]:g} {problem}"
        )


def is_ts_file(content: Content) -> bool:
    """Return True if the text starts with tags up to `@data`, or the file has the extension."""
    has_extension = content.path.name.lower().endswith((".ts", ".ts.gz"))
    return has_extension or bool(_TAGS.match(content.head))


def read_ts(
    raw: bytes, source: str, channels: list[tuple[str, str]], missing: Sequence[str]
) -> Cases:
    """Read the pairs of `channels` from UTF-8 text; by default, 0 and 1, 2 and 3, and so on."""
    lines = [line.strip() for line in raw.decode(errors="replace").splitlines()]
    header = "\n".join(line for line in lines if line.startswith("@"))
    rows = {number: line for number, line in enumerate(lines, 1) if line[:1] not in "#%@"}
    if "@data" not in header.lower() or not rows:
        raise ValueError(f"{source} has no cases under a line @data")
    is_labelled = _has_labels(header, next(iter(rows.values())))
    declared_labels = " ".join(re.findall(r"(?im)^@classlabel\s+true(.*)", header)).split()
    spellings = {label.lower(): label for label in declared_labels}

    bounds, labels = [], []
    for number, line in rows.items():
        location = f"{source}, row {number}"
        # sktime ends an unlabelled case with a colon.
        fields = _CHANNEL_SEPARATOR.split(line if is_labelled else line.removesuffix(":"))
        label = fields.pop().strip() if is_labelled else None
        if label and label not in declared_labels:  # case-insensitive, as in aeon
            if "," in label:
                raise ValueError(f"{location}: the case has no label; it may be truncated")
            label = spellings.setdefault(label.lower(), label)
        if label and REPLACEMENT_CHARACTER in label:
            raise ValueError(f"{location}: the label {label!r} is not readable; {ENCODING_HINT}")
        channels = channels or _pair_channels(len(fields), location)
        bounds.append(_parse_case(fields, channels, missing, location))
        labels.append(label)
    edges = np.cumsum([0, *map(len, bounds)])
    return Cases(source, channels, np.concatenate(bounds), edges, list(rows), labels)


def _has_labels(header: str, first_case: str) -> bool:
    """Follow the header's tags or, without any, take a final field of one value for a label."""
    if tags := re.findall(r"^@(?:class|target)label\s+(\w+)", header.lower(), re.MULTILINE):
        return "true" in tags
    *channels, last_field = _CHANNEL_SEPARATOR.split(first_case)
    return bool(channels and last_field) and "," not in last_field


def _pair_channels(count: int, location: str) -> list[tuple[str, str]]:
    if count % 2 or not count:
        raise ValueError(
            f"{location}: {count} channels do not make pairs of bounds; select them by index "
            "from 0, with `lower` and `upper` or with `values`"
        )
    return [(str(index), str(index + 1)) for index in range(0, count, 2)]


def _parse_case(
    fields: list[str], channels: list[tuple[str, str]], missing: Sequence[str], location: str
) -> np.ndarray:
    """Return bounds of shape (T, d, 2), with a step for each timestamp that any channel has."""
    parsed = [_parse_channel(fields, name, missing, location) for pair in channels for name in pair]
    steps = np.unique(np.concatenate([times for times, _ in parsed]))
    bounds = np.full((len(steps), len(parsed)), np.nan)
    for index, (times, values) in enumerate(parsed):
        bounds[np.searchsorted(steps, times), index] = np.where(np.isinf(values), np.nan, values)
    return bounds.reshape(len(steps), -1, 2)


def _parse_channel(
    fields: list[str], name: str, missing: Sequence[str], location: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the timestamps, or else the indices, and the values of a channel."""
    index = name.removeprefix("dim_")
    if not index.isdecimal() or int(index) >= len(fields):
        raise ValueError(f"{location}: no channel {name!r}; there are 0 to {len(fields) - 1}")
    pairs = _PAIR.findall(fields[int(index)])
    cells = [value for _, value in pairs] or fields[int(index)].split(",")
    blanks = {"?", "", *missing}
    try:
        values = np.array(["nan" if cell.strip() in blanks else cell for cell in cells], float)
    except ValueError as error:
        raise ValueError(f"{location}, channel {name!r}: {error}; see `missing`") from error
    if not pairs:
        return np.arange(len(values)), values
    times = _parse_timestamps([time.strip() for time, _ in pairs])
    if np.isnan(times).any() or len(np.unique(times)) < len(times):
        raise ValueError(f"{location}, channel {name!r}: a timestamp is invalid or repeated")
    return times, values


def _parse_timestamps(cells: list[str]) -> np.ndarray:
    """Return numbers, ISO dates or pandas timedeltas as numbers; NaN for invalid ones."""
    try:
        return np.array(cells, float)
    except ValueError:
        times = pd.to_datetime(cells, errors="coerce", utc=True, format="ISO8601")
        elapsed = times - pd.Timestamp(0, tz="UTC")
        if times.isna().all():
            elapsed = pd.to_timedelta(cells, errors="coerce")
        return elapsed.total_seconds().to_numpy()
