"""The time of each row, from one or several columns."""

import re
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from ivts_gpu.preparation.batches import map_batches
from ivts_gpu.preparation.parsers import clocks, dates
from ivts_gpu.preparation.parsers.months import fold_text, look_up_words
from ivts_gpu.preparation.parsers.numbers import BLANKS, parse_numbers
from ivts_gpu.preparation.parsers.numeric_times import UNIX_EPOCH, convert_numeric_times
from ivts_gpu.preparation.readers.table import ErrorFactory, Table
from ivts_gpu.utils.names import normalize_name

DAY_OF_YEAR_NAME = "doy|dayofyear|yday|jday"
HOUR_NAME = "hour|hr|hh"
_UTC_NAME = r"(?i)(?:utc|gmt) ?([-+]\d\d?(?::?\d\d)?)?"
_SAMPLE_CELL_COUNT = 100


@dataclass(frozen=True)
class TimeParser:
    """Parses time columns of `table`, with the options of `prepare` of the same names."""

    table: Table
    date_order: str | None
    decimal: str | None
    timezone: str | None

    def parse_times(self, names: list[str]) -> tuple[np.ndarray, np.ndarray | None]:
        """Return each row's time as written (NaT for none), and any UTC offsets.

        `names` are year, month and day, or a date; then a time of day, or hour, minute and
        second. A column of numbers that are not dates gives those numbers (NaN for none).
        """
        times, utc_offsets, rest = self._parse_dates(names)
        if rest and times.dtype != dates.TIME_DTYPE:
            raise ValueError(
                f"{self.table.source}: `time` must start with a date or a year, got {names[0]!r}"
            )
        if rest:
            times, clock_offsets = self._add_times_of_day(
                np.require(times, requirements=["O", "W"]), rest
            )
            utc_offsets = utc_offsets if clock_offsets is None else clock_offsets
        if utc_offsets is None and (zone := re.search(_UTC_NAME, " ".join(names))):
            utc_offsets = self._get_implicit_utc_offsets(zone[1] or "")
        return times, utc_offsets

    def _parse_dates(self, names: list[str]) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
        """Return the dates, any UTC offsets, and the remaining columns."""
        table, (name, *rest) = self.table, names
        column = table.get_column(name)
        values, make_error = column.values, partial(table.make_error, name)
        if pd.api.types.is_datetime64_any_dtype(values):
            index = pd.DatetimeIndex(values)
            times = index.tz_localize(None).to_numpy(dates.TIME_DTYPE, copy=bool(rest))
            instants = index.tz_convert(None).to_numpy(dates.TIME_DTYPE) if index.tz else None
            return times, None if instants is None else times - instants, rest
        if is_period(table, name):
            return values.dt.start_time.to_numpy(dates.TIME_DTYPE), None, rest
        if is_duration(table, name):
            return UNIX_EPOCH + _convert_durations(values), None, rest
        if not _has_numbers(table, name):
            _check_spreadsheet_dates(values, make_error)
            times, offsets = dates.parse_dates(
                column.text,
                self.date_order,
                self.timezone,
                lambda mask, text: make_error(column.expand_to_rows(mask), text),
            )
            return (
                column.expand_to_rows(times),
                None if offsets is None else column.expand_to_rows(offsets),
                rest,
            )

        numbers = self._parse_numbers(name)
        ones = np.broadcast_to(1, len(numbers))
        if rest and re.fullmatch(DAY_OF_YEAR_NAME, normalize_name(rest[0])):
            elapsed = map_batches(_convert_day_of_year, self._parse_numbers(rest[0]))
            return map_batches(dates.build_dates, numbers, ones, ones) + elapsed, None, rest[1:]
        if rest and np.nanmax(numbers, initial=0) <= 9999:
            month = self._parse_months(rest[0])
            day = self._parse_numbers(rest[1]) if rest[1:] else ones
            return map_batches(dates.build_dates, numbers, month, day), None, rest[2:]
        has_six_digits = any(re.fullmatch(r"\d{6}(\.0)?", c) for c in sample_cells(table, name))
        times, is_utc = convert_numeric_times(numbers, self.date_order, has_six_digits, make_error)
        if is_utc and re.fullmatch(r"\d\.\d{1,6}E\+\d\d", (sample_cells(table, name) or [""])[0]):
            problem = "is a Unix time that a spreadsheet has rounded; use the original file"
            raise make_error(~np.isnan(numbers), problem)
        return times, self._get_implicit_utc_offsets("") if is_utc else None, rest

    def _add_times_of_day(
        self, times: np.ndarray, names: list[str]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Add the columns to `times` in place, and return those and any UTC offsets."""
        column = self.table.get_column(names[0])
        if is_duration(self.table, names[0]):
            return np.add(times, _convert_durations(column.values), out=times), None
        if not _has_numbers(self.table, names[0]):
            return clocks.add_clocks(
                times, column, self.timezone, partial(self.table.make_error, names[0])
            )
        hour, *finer = map(self._parse_numbers, names)
        sample = hour[:: 1 + len(hour) // 10_000]
        is_named_hour = finer or re.fullmatch(HOUR_NAME, normalize_name(names[0]))
        upper_quartile = np.nanquantile(sample, 0.75)
        cells = sample_cells(self.table, names[0])
        widths = [len(cell) for cell in cells if re.fullmatch(r"0\d{3}(\d\d)?", cell)]
        if widths or upper_quartile >= 100:  # 0930 or 093000
            hour *= 100 if upper_quartile <= 2400 and 6 not in widths else 1
            times += map_batches(clocks.unpack_clocks, hour)
        elif not is_named_hour and np.nanmax(hour) <= 1 and (hour % 1 > 0).any():
            times += clocks.convert_days(hour)
        else:
            times += map_batches(_convert_hours, hour, *finer)
        return times, None

    def _parse_numbers(self, name: str) -> np.ndarray:
        return parse_numbers(self.table, self.table.get_column(name), self.decimal)[0]

    def _parse_months(self, name: str) -> np.ndarray:
        if _has_numbers(self.table, name):
            return self._parse_numbers(name)
        cells, indices = self.table.get_column(name).encode_cells()
        words = [fold_text(cell).rstrip(".") for cell in cells.to_pylist()]
        months = look_up_words({word for word in words if word.isalpha()})
        return np.array([months.get(word, np.nan) for word in words], float)[indices]

    def _get_implicit_utc_offsets(self, text: str) -> np.ndarray | None:
        """Return the offset `text` from UTC for each row, which matters only with `timezone`."""
        offsets = np.broadcast_to(clocks.parse_utc_offset(text), self.table.row_count)
        return offsets if self.timezone else None


def is_period(table: Table, name: str) -> bool:
    return isinstance(table.dtypes.get(name), pd.PeriodDtype)


def is_duration(table: Table, name: str) -> bool:
    return getattr(table.dtypes.get(name), "kind", None) == "m"


def sample_cells(table: Table, name: str) -> list[str]:
    """Return the text of the first cells, without the blank ones."""
    cells = (cell for cell in table.iterate_head(name) if cell.lower() not in BLANKS)
    return list(islice(cells, _SAMPLE_CELL_COUNT))


def _convert_durations(values: pd.Series) -> np.ndarray:
    return pd.TimedeltaIndex(values).to_numpy("m8[us]")


def _convert_day_of_year(days: np.ndarray) -> np.ndarray:
    return clocks.convert_seconds(clocks.DAY_SECONDS * (days - 1))


def _convert_hours(hours: np.ndarray, *minutes_and_seconds: np.ndarray) -> np.ndarray:
    seconds = np.where((hours >= 0) & (hours <= 24), hours * 3600, np.nan)
    for values, unit_seconds in zip(minutes_and_seconds, (60, 1), strict=False):
        seconds += np.where((values >= 0) & (values <= 60), values * unit_seconds, np.nan)
    return clocks.convert_seconds(seconds)


def _has_numbers(table: Table, name: str) -> bool:
    cells = [cell for cell in sample_cells(table, name) if re.search(r"\d", cell)]
    numbers = [cell for cell in cells if re.fullmatch(r"-?\d+([.,]\d*)?(e\+?\d+)?", cell, re.I)]
    are_months = all(re.fullmatch(r"(0\d|1[0-2])\.\d{4}", cell) for cell in numbers)
    return 2 * len(numbers) > len(cells) and not are_months


def _check_spreadsheet_dates(values: pd.Series, make_error: ErrorFactory) -> None:
    """Reject dates that were imported in the wrong order, which converts only days up to 12."""
    if values.dtype != object:
        return
    days = values.map(lambda cell: getattr(cell, "day", 0)).to_numpy(float)
    is_text = values.map(lambda c: isinstance(c, str) and bool(re.match(r"\d\d?\D\d\d?\D\d", c)))
    if is_text.any() and 0 < np.nanmax(days) <= 12:
        problem = "is text among date cells, whose day and month may have been swapped on import"
        raise make_error(is_text.to_numpy(bool), f"{problem}; use the original file")
