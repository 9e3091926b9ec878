"""Times of day and their UTC offsets."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ivts_gpu.preparation.batches import (
    iterate_batches,
    map_batches,
    map_in_threads,
    split_into_batches,
)
from ivts_gpu.preparation.readers.columns import Column, TextBatch
from ivts_gpu.preparation.readers.table import ErrorFactory
from ivts_gpu.preparation.readers.text import SAMPLE_ROW_COUNT, match_pattern

DAY_SECONDS = 86400

# Hours east of UTC. Names of several zones, such as CST and IST, are omitted.
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2}
_ZONE_HOURS |= {"EET": 2, "EEST": 3, "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "CDT": -5}
_ZONE_HOURS |= {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9, "KST": 9, "MEZ": 1, "MESZ": 2}
_FRACTION = r"(?P<seconds>:\d\d:\d\d)[.,](?P<fraction>\d+)"
_CLOCK = re.compile(
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d+(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])(?:\. ?)?m\.?)?"
    r"\s*(?:[ecmp]t|(?P<zone>z|utc|[a-z]{2,3}t|(?-i:[A-Z]{3,5})))?"
    r"\s*(?:(?P<sign>[-+])(?P<offset_hour>\d\d?)(?::?(?P<offset_minute>\d\d))?)?",
    re.IGNORECASE,
)


class Clock(NamedTuple):
    seconds: float  # since midnight; NaN if invalid
    utc_offset: float  # in seconds; NaN unless it is written as a number
    zone_name: str


def add_clocks(
    dates: np.ndarray, column: Column, timezone: str | None, make_error: ErrorFactory
) -> tuple[np.ndarray, np.ndarray | None]:
    """Add each row's time of day (0 if empty) to `dates` in place; return any UTC offsets too."""
    if match_pattern(column.text[:SAMPLE_ROW_COUNT], _FRACTION).any():
        # Without the fractions of seconds, a day has few distinct clocks.
        dates += column.expand_to_rows(map_batches(_parse_fractions, column.text))
        batches = map_in_threads(_remove_fractions, iterate_batches(column.text))
        distinct_text, indices = Column.from_batches(list(batches)).encode_cells()
        indices = column.expand_to_rows(indices)
    else:
        distinct_text, indices = column.encode_cells()
    parsed = list(map(parse_clock, distinct_text.to_pylist()))
    seconds, offsets = np.reshape([clock[:2] for clock in parsed], (-1, 2)).T
    if names := {clock.zone_name for clock in parsed} - {""}:
        hours = _ZONE_HOURS | _get_zone_hours(timezone)
        unknown_mask = np.array([clock.zone_name not in ("", *hours) for clock in parsed])
        # A single unknown zone is harmless while the times stay as they are written.
        if unknown_mask.any() and (timezone or len(names) > 1):
            problem = "has an unknown or ambiguous zone name; set `timezone` to a zone that uses it"
            raise make_error(unknown_mask[indices], problem)
        named_offsets = [3600 * hours.get(clock.zone_name, np.nan) for clock in parsed]
        offsets = np.where(np.isnan(offsets), named_offsets, offsets)
    clocks = convert_seconds(seconds)
    for rows in split_into_batches(len(dates)):
        dates[rows] += clocks.take(indices[rows])
    has_offset = ~np.isnan(offsets)
    # In 10:00-11:00 and 11:00-12:00, the suffix is the end of a period of constant length.
    lengths = (-offsets - seconds)[has_offset] % DAY_SECONDS
    if not has_offset.any() or (len(lengths) > 2 and np.ptp(lengths) == 0):
        return dates, None
    return dates, convert_seconds(offsets)[indices]


def _parse_fractions(text: pa.ChunkedArray) -> np.ndarray:
    digits = pc.struct_field(pc.extract_regex(text, _FRACTION), "fraction").fill_null("")
    nanoseconds = pc.utf8_slice_codeunits(pc.utf8_rpad(digits, 9, "0"), 0, 9).cast(pa.int32())
    return ((np.asarray(nanoseconds) + 500) // 1000).astype("m8[us]")


def _remove_fractions(text: pa.ChunkedArray) -> TextBatch:
    return TextBatch.from_text(pc.replace_substring_regex(text, _FRACTION, r"\1").combine_chunks())


def parse_clock(text: str) -> Clock:
    """Parse a time of day such as `9:30 PM`, `21:30 CET` or `21:30:00.5+01:00`."""
    if not (match := _CLOCK.fullmatch(text)):
        return Clock(np.nan if text else 0.0, np.nan, "")
    hour, minute = int(match["hour"]), int(match["minute"])
    second = float((match["second"] or "0").replace(",", "."))
    half = (match["half"] or "").lower()
    is_valid = hour <= (12 if half == "a" else 24) and max(minute, second) <= 60
    hour = hour % 12 + 12 * (half == "p") if half else hour
    seconds = hour * 3600 + minute * 60 + second if is_valid else np.nan
    if not match["sign"]:
        return Clock(seconds, np.nan, (match["zone"] or "").upper())
    offset = int(match["offset_hour"]) * 3600 + int(match["offset_minute"] or 0) * 60
    return Clock(seconds, -offset if match["sign"] == "-" else offset, "")


def parse_utc_offset(text: str) -> np.ndarray:
    """Convert `+01:00` or `-5` to a timedelta, which is 0 for other text."""
    return convert_seconds(np.nan_to_num(np.array(parse_clock(f"0:00{text}").utc_offset)))


def _get_zone_hours(timezone: str | None) -> dict[str, float]:
    """Return the UTC offsets of the winter and summer time of `timezone`, by their names.

    A zone with one name needs no offset (NaN): its times are local, whatever the year.
    """
    times = [pd.Timestamp(2024, month, 1, tz=timezone) for month in (1, 7)] if timezone else []
    hours = {time.tzname(): time.utcoffset().total_seconds() / 3600 for time in times}
    return hours if len(hours) > 1 else dict.fromkeys(hours, np.nan)


def unpack_clocks(hhmmss: np.ndarray) -> np.ndarray:
    """Convert numbers such as 93000 to times since midnight; NaT for invalid ones."""
    hour, minute, second = hhmmss // 10000, hhmmss // 100 % 100, hhmmss % 100
    is_valid = (hour >= 0) & (hour <= 24) & (minute < 60) & (second < 60)
    return convert_seconds(np.where(is_valid, hour * 3600 + minute * 60 + second, np.nan))


def convert_days(days: np.ndarray) -> np.ndarray:
    """Convert a spreadsheet's fractional days to timedeltas, without their rounding errors."""

    def is_between_minutes(batch: np.ndarray) -> np.ndarray:
        minutes = batch * (DAY_SECONDS / 60)
        return np.abs(minutes - minutes.round()) > 0.075  # four decimals are precise to 0.072

    unit = 1 if map_batches(is_between_minutes, days).any() else 60
    return map_batches(
        lambda each: convert_seconds((each * (DAY_SECONDS / unit)).round() * unit), days
    )


def convert_seconds(seconds: np.ndarray) -> np.ndarray:
    """Convert seconds to timedeltas; NaN gives NaT."""
    seconds = np.where(np.abs(seconds) < 1e11, seconds, np.nan)
    return np.round(seconds * 1e6).astype("timedelta64[us]")
