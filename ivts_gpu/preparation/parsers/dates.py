"""Dates in text, with or without a time of day."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ivts_gpu.preparation.batches import iterate_batches, map_batches, map_in_threads
from ivts_gpu.preparation.parsers.clocks import add_clocks, parse_utc_offset
from ivts_gpu.preparation.parsers.months import WEEKDAY, fold_text, look_up_words
from ivts_gpu.preparation.readers.columns import Column, TextBatch
from ivts_gpu.preparation.readers.table import ErrorFactory
from ivts_gpu.preparation.readers.text import (
    PADDING,
    SAMPLE_ROW_COUNT,
    encode_distinct_text,
    match_pattern,
)

TIME_DTYPE = np.dtype("datetime64[us]")
# A date's fields are three numbers and one of these: the numbers are year, month and day if
# UNAMBIGUOUS, and in the written order if AMBIGUOUS.
AMBIGUOUS, UNAMBIGUOUS, INVALID = range(3)
ORDERS = {"dmy": [2, 1, 0], "mdy": [2, 0, 1], "ymd": [0, 1, 2]}  # indices of year, month, day

_FILLER = re.compile(
    fold_text(r"(?<=\d)(st|nd|rd|th|er|t$)|\b(of|at|de|um|kl|\u0433)\b|年|月|日|년|월|일")
)
_CLOCK_TEXT = r"\d\d?:\d\d[\d:.]*(?: ?[A-Za-z]{2,5})?(?: ?[-+]\d{4})?"
# Substitutions, valid in both RE2 and Python, that leave a date and then a clock with colons.
_REWRITES = {
    r" ?(?:\(\D+\)|\[\D+\])$": "",  # 21:30+01:00[Europe/Rome]
    r"(:\d\d) - \d.*$": r"\1",  # 31.01.2024 21:30 - 31.01.2024 21:45
    r"^(\d{8})[T:_ -](\d\d)(\d\d)(\d\d|)(Z?)$": r"\1 \2:\3:0\4\5",  # 20240131T2130
    r"(\d{4}):(\d\d:\d\d)": r"\1 \2",  # 31/Jan/2024:21:30
    r"^(.*\d\S*\d,? \d\d?)[.h](\d\d)\.?(\d\d|)$": r"\1:\2:0\3",  # 31.01.2024 21.30, or 21h30
    r"^(.*\d{4}.* \d\d?)( ?[AaPp][Mm])$": r"\1:00\2",  # 1/31/2024 9 PM
    rf"^(.* |)({_CLOCK_TEXT}),? (.*(?:19|20)\d\d\S*)$": r"\1\3 \2",  # Jan 31 21:30 2024
}
_EVIDENT_TIME = r"^.{0,20}\b(19|20)\d\d\b.{0,20}\d:\d\d.{0,15}$|^\d\d?\W+\D+\W(19|20)\d\d$"
_PERIOD = re.compile(r"(\d{4})\W?([qmw])(\d\d?)|([qw])(\d\d?)\W+(\d{4})")  # 2024Q1, or W05 2024
_REWRITE_SAMPLE_COUNT = 30
_MAX_TIME_LENGTH = 80
_PLAIN_NUMBER = re.compile(r"[-+]?\d*[.,]?\d*")

Fields = tuple[int, int, int, int]


def parse_dates(
    text: pa.ChunkedArray, order: str | None, timezone: str | None, make_error: ErrorFactory
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the times as they are written, NaT for other cells, and any UTC offsets."""
    with suppress(pa.ArrowInvalid):
        if result := _parse_iso_times(text):
            return result
    # There are far fewer distinct days and times of day than rows, so each is parsed once.
    batches = map_in_threads(_split_at_clock, iterate_batches(text))
    days, clocks = map(Column.from_batches, zip(*batches, strict=True))
    distinct_days, day_indices = encode_distinct_text(days.text)
    fields = _parse_date_fields(distinct_days.to_pylist())
    dates = resolve_dates(
        fields,
        day_indices,
        order,
        lambda mask, problem: make_error(days.expand_to_rows(mask), problem),
    )
    return add_clocks(days.expand_to_rows(dates), clocks, timezone, make_error)


def are_mostly_dates(cells: Sequence[str]) -> bool:
    """Return True if most `cells` are written as dates, and not as numbers."""
    texts = [cell for cell in cells if len(cell) <= _MAX_TIME_LENGTH and re.search(r"\d", cell)]
    texts = [text for text in texts if not _PLAIN_NUMBER.fullmatch(text)]
    if 2 * len(texts) <= len(cells):
        return False
    for pattern, replacement in _REWRITES.items():
        texts = [re.sub(pattern, replacement, text) for text in texts]
    # A year with a clock or a day is a time even if the rest is unreadable, which is an error then.
    if 2 * sum(bool(re.search(_EVIDENT_TIME, text)) for text in texts) > len(cells):
        return True
    days = [re.sub(r"\d{1,2}:\d\d.*", "", text) for text in texts]
    # Looking words up is slow, so the digits must fit first.
    days = [day for day in days if _has_date_digits(re.findall(r"\d+", day))]
    if 2 * len(days) <= len(cells):
        return False
    return bool(2 * np.count_nonzero(_parse_date_fields(days)[:, 3] != INVALID) > len(cells))


def resolve_dates(
    fields: np.ndarray, indices: np.ndarray, order: str | None, make_error: ErrorFactory
) -> np.ndarray:
    """Return the dates of `fields[indices]`, in `order` or in the only order that fits them."""
    is_ambiguous = fields[:, 3] == AMBIGUOUS
    dates = {name: convert_fields(fields, name) for name in ([order] if order else ORDERS)}
    best, *others = _infer_date_orders(dates, is_ambiguous)
    for other in others:
        if (differs := (dates[best] > dates[other]) | (dates[best] < dates[other])).any():
            problem = f"has two readings; set `date_order={best!r}` or `date_order={other!r}`"
            raise make_error(differs[indices], problem)
    return dates[best][indices]


def convert_fields(fields: np.ndarray, order: str) -> np.ndarray:
    """Return the dates of `fields`, of shape (n, 4), with the ambiguous ones in `order`."""
    year, month, day = np.where(
        fields[:, 3:] == AMBIGUOUS, fields[:, ORDERS[order]], fields[:, :3]
    ).T
    return build_dates(year, month, day)


def build_dates(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Return the midnights, or NaT. A two-digit year is the latest such year up to next year."""
    next_year = date.today().year + 1
    year = np.where(year < 100, next_year - (next_year - year) % 100, year)
    is_valid = (year >= 1000) & (year <= 9999) & (month >= 1) & (month <= 12)
    is_valid = is_valid & (day >= 1) & (day <= 31)
    months = np.where(is_valid, (year - 1970) * 12 + month - 1, 0).astype(int)
    # Converting months to days is slow, so it is done once for each month in the range.
    first = months.min(initial=0)
    starts = np.arange(first, months.max(initial=0) + 2).astype("M8[M]").astype("M8[D]")
    days = starts[months - first] + np.where(is_valid, day - 1, 0).astype("m8[D]")
    is_valid &= days < starts[months - first + 1]
    return np.where(is_valid, days.astype(TIME_DTYPE), np.datetime64("NaT", "us"))


def split_compact_date(number: int, digit_count: int) -> Fields:
    """Return the fields of a date of 6 or 8 digits that has no separators."""
    if digit_count == 6:
        return number // 10**4, number // 100 % 100, number % 100, AMBIGUOUS
    if 1800 <= number % 10**4 < 2100:  # as MMDD, this would have a month above 12
        return number // 10**6, number // 10**4 % 100, number % 10**4, AMBIGUOUS
    if 1800 <= number // 10**4 < 2100:
        return number // 10**4, number // 100 % 100, number % 100, UNAMBIGUOUS
    return 0, 0, 0, INVALID


def _parse_date_fields(days: list[str]) -> np.ndarray:
    texts = [_FILLER.sub(" ", fold_text(day)) for day in days]
    digits = [re.findall(r"\d+", text) for text in texts]
    words = [re.findall(r"[^\W\d]+|#", text) for text in texts]
    pairs = list(zip(digits, words, strict=True))
    meanings = look_up_words(
        {word for groups, names in pairs if names and _has_date_digits(groups) for word in names}
        - set("qmw")
    )
    fields = [_match_date(groups, [meanings.get(w) for w in names]) for groups, names in pairs]
    for index, text in enumerate(texts):
        if match := _PERIOD.fullmatch(text):
            year, unit, number = match.group(1, 2, 3) if match[1] else match.group(6, 4, 5)
            fields[index] = _get_period_start(int(year), unit, int(number))
    return np.array(fields).reshape(-1, 4)


def _get_period_start(year: int, unit: str, number: int) -> Fields:
    """Return the first day of a quarter ("q"), a month ("m") or an ISO week ("w")."""
    if unit != "w":
        return year, 3 * number - 2 if unit == "q" else number, 1, UNAMBIGUOUS
    with suppress(ValueError):
        return *date.fromisocalendar(year, number, 1).timetuple()[:3], UNAMBIGUOUS
    return 0, 0, 0, INVALID


def _has_date_digits(groups: list[str]) -> bool:
    return any(_match_date(groups, months)[3] != INVALID for months in ([], [1]))


def _match_date(digits: list[str], meanings: Sequence[int | None]) -> Fields:
    """Return the fields of a date from its groups of digits and the meanings of its words."""
    numbers = [int(group[:8]) for group in digits]
    match [each for each in meanings if each != WEEKDAY], [len(group) for group in digits]:
        case [], [6 | 8 as digit_count]:
            return split_compact_date(numbers[0], digit_count)
        case [], [4, 1 | 2, 1 | 2]:
            return numbers[0], numbers[1], numbers[2], UNAMBIGUOUS
        case [], [1 | 2, 1 | 2, 2 | 4]:
            return numbers[0], numbers[1], numbers[2], AMBIGUOUS
        case [], [4, 1 | 2] | [1 | 2, 4]:
            return max(numbers), min(numbers), 1, UNAMBIGUOUS
        case [int(month)], [4]:
            return numbers[0], month, 1, UNAMBIGUOUS
        case [int(month)], [4, 1 | 2]:
            return numbers[0], month, numbers[1], UNAMBIGUOUS
        case [int(month)], [1 | 2, 2 | 4]:
            return numbers[1], month, numbers[0], UNAMBIGUOUS
    return 0, 0, 0, INVALID


def _parse_iso_times(text: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray | None] | None:
    """Parse a column of ISO 8601, which is much faster; otherwise return None or raise."""
    first_cell = text[0].as_py() if len(text) else ""
    zone = re.search(r":\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)$", first_cell)
    if not zone:
        return map_batches(_cast_times, text), None

    def has_first_length(batch: pa.Array) -> np.ndarray:
        return np.asarray(pc.binary_length(batch)) == len(first_cell)

    def cast_local_times(batch: pa.Array) -> np.ndarray:
        local_text = pc.binary_slice(batch.cast(pa.binary()), 0, zone.start(2))
        return _cast_times(local_text.cast(pa.string(), safe=False))

    if not map_batches(has_first_length, text).all():
        return None
    times = map_batches(cast_local_times, text)
    if pc.all(pc.ends_with(text, zone[2])).as_py():
        return times, np.broadcast_to(parse_utc_offset(zone[2]), len(times))
    if zone.start(2) == len("2024-01-31 10:00"):
        return None  # possibly a range, as in 10:00-11:00
    return times, map_batches(lambda each, cells: each - _cast_times(cells, "UTC"), times, text)


def _cast_times(text: pa.Array, timezone: str | None = None) -> np.ndarray:
    """Convert ISO 8601 to times, with NaT for empty cells; raise ArrowInvalid for other cells."""
    dtype = pa.timestamp("us", timezone)
    if not pc.min(pc.binary_length(text)).as_py():
        text = pc.if_else(pc.equal(text, ""), None, text)
    pc.cast(text[:SAMPLE_ROW_COUNT], dtype)  # a failing cast is slow, so fail on a sample
    return np.asarray(pc.cast(text, dtype))


def _split_at_clock(cells: pa.ChunkedArray) -> tuple[TextBatch, TextBatch]:
    """Return each cell's date, and the text from its time of day on."""
    text = pc.utf8_trim(cells, PADDING).combine_chunks()
    sample = text[:: 1 + len(text) // _REWRITE_SAMPLE_COUNT].to_pylist()
    for pattern, replacement in _REWRITES.items():
        if any(re.search(pattern, cell[:_MAX_TIME_LENGTH]) for cell in sample):
            text = pc.replace_substring_regex(text, pattern, replacement)
    colons = np.asarray(pc.find_substring(text, ":"))
    offset = int(colons.max(initial=-1)) - 2
    if offset < 0:
        return TextBatch.from_text(text), TextBatch.from_text(pa.repeat("", len(text)))
    if (colons == offset + 2).all() and np.all(pc.string_is_ascii(text)):
        days = TextBatch.from_text(pc.utf8_slice_codeunits(text, 0, offset))
        if match_pattern(days.values, "[ T]$").all():
            return days, TextBatch.from_text(pc.utf8_slice_codeunits(text, offset))
    parts = pc.extract_regex(text, r"(?s)^(?P<day>.*?)(?P<clock>\d{1,2}:\d\d.*|)$")
    return TextBatch.from_text(parts.field("day")), TextBatch.from_text(parts.field("clock"))


def _infer_date_orders(dates: dict[str, np.ndarray], is_ambiguous: np.ndarray) -> list[str]:
    """Return the orders that give the most valid dates."""
    valid = {name: each[is_ambiguous & ~np.isnat(each)] for name, each in dates.items()}
    max_count = max(map(len, valid.values()))
    orders = [name for name in dates if len(valid[name]) == max_count]
    if "ymd" not in orders or max_count < 4:
        return orders
    # 24/01/28 is valid with the year at either end, but the wrong end spreads days over years.
    spans = {name: np.ptp(valid[name]) for name in orders}
    year_last_span = min((spans[name] for name in orders if name != "ymd"), default=spans["ymd"])
    if spans["ymd"] > 5 * year_last_span:
        return [name for name in orders if name != "ymd"]
    return ["ymd"] if year_last_span > 5 * spans["ymd"] else orders
