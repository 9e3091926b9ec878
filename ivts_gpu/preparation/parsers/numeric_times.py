"""Times that are written as one number: compact dates, Unix times and spreadsheet serials."""

import numpy as np
import pyarrow as pa

from ivts_gpu.preparation.batches import map_batches
from ivts_gpu.preparation.parsers import dates
from ivts_gpu.preparation.parsers.clocks import convert_days, convert_seconds, unpack_clocks
from ivts_gpu.preparation.readers.table import ErrorFactory
from ivts_gpu.preparation.readers.text import SAMPLE_ROW_COUNT

UNIX_EPOCH = np.datetime64("1970-01-01", "us")
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_UNIX_RANGE = (1e8, 5e9)  # in seconds: 1973 to 2128


def convert_numeric_times(
    numbers: np.ndarray, order: str | None, has_six_digits: bool, make_error: ErrorFactory
) -> tuple[np.ndarray, bool]:
    """Return the times, or `numbers` if they only count, and whether the times are in UTC."""
    sample = numbers[:: 1 + len(numbers) // SAMPLE_ROW_COUNT]
    if np.isnan(sample).all():
        sample = numbers
    if not len(sample := sample[~np.isnan(sample)]):
        return numbers, False
    if has_six_digits and not order and _are_months(sample):
        return dates.build_dates(numbers // 100, numbers % 100, np.ones(1)), False
    layouts = [(8, 0), (8, 2), (8, 4), (8, 6), *[(6, 0)] * has_six_digits]
    for date_digit_count, clock_digit_count in layouts:
        if _are_compact_dates(sample, date_digit_count, clock_digit_count):
            fields, indices, clocks = _split_numbers(numbers, date_digit_count, clock_digit_count)
            times = dates.resolve_dates(fields, indices, order, make_error)
            return np.add(times, clocks, out=times), False
    median = np.quantile(sample, 0.5, method="lower")
    for unit in (1, 1e3, 1e6, 1e9):
        if _UNIX_RANGE[0] <= median / unit < _UNIX_RANGE[1]:
            return _convert_unix_times(numbers, unit), True
    if np.nanmin(numbers) >= 10_000 and np.nanmax(numbers) < 80_000:
        return _SPREADSHEET_EPOCH + convert_days(numbers), False
    return numbers, False


def _are_months(sample: np.ndarray) -> bool:
    """Return True for numbers of the form YYYYMM."""
    year, month = np.divmod(sample, 100)
    return bool(np.all((year >= 1800) & (year < 2100) & np.isin(month, range(1, 13))))


def _are_compact_dates(sample: np.ndarray, date_digit_count: int, clock_digit_count: int) -> bool:
    days = np.median(sample) / 10**clock_digit_count
    if not 10 ** (date_digit_count - 2) <= days < 10**date_digit_count:  # a zero may be lost
        return False
    fields, indices, clocks = _split_numbers(sample, date_digit_count, clock_digit_count)
    readings = (dates.convert_fields(fields, order)[indices] + clocks for order in dates.ORDERS)
    return any(np.isnat(times).mean() < 0.1 for times in readings)


def _split_numbers(
    numbers: np.ndarray, date_digit_count: int, clock_digit_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of the distinct dates, each number's index into them, and its clock."""
    scale = 10**clock_digit_count

    def get_days(batch: np.ndarray) -> np.ndarray:
        return np.where((batch > 0) & (batch < 1e8 * scale), batch / scale, 0).astype(np.int32)

    days = pa.array(map_batches(get_days, numbers)).dictionary_encode()
    fields = [dates.split_compact_date(day, date_digit_count) for day in days.dictionary.tolist()]
    clocks = map_batches(lambda batch: unpack_clocks(batch % scale * (10**6 // scale)), numbers)
    return np.array(fields), np.asarray(days.indices), clocks


def _convert_unix_times(numbers: np.ndarray, unit: float) -> np.ndarray:
    """Read `numbers` in `unit` parts of a second, except where the magnitude shows another unit."""
    low, high = _UNIX_RANGE
    times = map_batches(lambda batch: UNIX_EPOCH + convert_seconds(batch / unit), numbers)
    other_mask = (numbers >= low) & ((numbers < low * unit) | (numbers >= high * unit))
    others = numbers[other_mask]
    seconds = others / 1000 ** np.floor(np.log10(others / low) / 3)
    # A value between the ranges of two units shows that one unit extends back to 1970.
    if (seconds < high).all():
        times[other_mask] = UNIX_EPOCH + convert_seconds(seconds)
    return times
