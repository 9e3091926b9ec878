"""Fill values such as -9999, which stand for a missing reading."""

import re
from collections.abc import Sequence

import numpy as np

from ivts_gpu.preparation.batches import split_into_batches
from ivts_gpu.preparation.readers.table import ErrorFactory

# Magnitudes: nines, the limits of integer types and of float32, and netCDF's and models' defaults.
_KNOWN_SENTINEL_PATTERN = re.compile(
    r"9{3,}(\.9+)?|3276[678]|6553[45]|214748364[78]|4294967295"
    r"|3\.402823e\+38|9\.96921e\+36|1e\+(20|3\d)"
)
# Magnitudes that some providers use, but that are plausible readings too.
_AMBIGUOUS_SENTINEL_PATTERN = re.compile(
    r"99(\.9+)?|([78])\2{2,}(\.\2+)?|\d?999\d?(\.\d+)?|327\d\d"
)
_EXTREME_COUNT = 8  # of distinct values at each end of the range
_OUTLIER_RATIO = 100  # of any other value's magnitude to the next smaller one
_MIN_OUTLIER_MAGNITUDE = 900
_GAP_RATIO = 3  # of the gap above a fill value to the range of the readings


def mask_sentinel_values(
    numbers: np.ndarray, keep: Sequence[float], location: str, make_error: ErrorFactory
) -> list[str]:
    """Set conventional fill values that are far from all readings to NaN, and return notes.

    Raises the result of `make_error` for any other isolated extreme, unless it is in `keep`.
    """
    distinct = _find_extremes(numbers, 2 * _EXTREME_COUNT)
    extremes = np.union1d(distinct[:_EXTREME_COUNT], distinct[-_EXTREME_COUNT:])
    kept = {f"{value:.7g}" for value in keep}  # as precise as float32, which may have stored it
    extremes = np.array([value for value in extremes if f"{value:.7g}" not in kept])
    codes = [
        value
        for value in extremes
        if _match_magnitude(value, _KNOWN_SENTINEL_PATTERN, _AMBIGUOUS_SENTINEL_PATTERN)
    ]
    readings = distinct[~np.isin(distinct, codes)]
    outliers = [code for code in codes if _is_outlier(code, readings)]
    outliers += [value for value in _find_distant_extremes(readings) if value in extremes]
    if _has_isolated_minimum(numbers, readings):
        outliers += [value for value in readings[:1] if value in extremes and value not in outliers]

    notes = []
    for value in outliers:
        mask, text = numbers == value, repr(float(value)).removesuffix(".0")
        if not _match_magnitude(value, _KNOWN_SENTINEL_PATTERN):
            raise make_error(mask, f"may be a fill value; set `missing={text}` or `keep={text}`")
        numbers[mask] = np.nan
        notes.append(
            f"{location}: {text} is taken as missing ({mask.sum():,} cells); `keep={text}` keeps it"
        )
    return notes


def _find_extremes(numbers: np.ndarray, count: int) -> np.ndarray:
    """Return the `count` smallest and the `count` largest distinct values, in sorted order."""
    extremes = numbers[:0]
    for rows in split_into_batches(len(numbers)):
        low, high = extremes[count - 1 : count + 1] if len(extremes) == 2 * count else (0, -1)
        batch = numbers[rows]
        distinct = np.union1d(extremes, batch[(batch < low) | (batch > high)])
        extremes = np.union1d(distinct[:count], distinct[-count:])
    return extremes


def _match_magnitude(value: float, *patterns: re.Pattern[str]) -> bool:
    texts = f"{abs(value):.7g}", f"{abs(value):.15g}"
    return any(pattern.fullmatch(text) for pattern in patterns for text in texts)


def _is_outlier(code: float, readings: np.ndarray) -> bool:
    """Return True if `code` is far from the sorted `readings`."""
    if not len(readings):
        return _match_magnitude(code, _KNOWN_SENTINEL_PATTERN) and (code <= -999 or code >= 9999)
    low, high = readings[0], readings[-1]
    distance = max(low - code, code - high)
    if code <= -999 and _match_magnitude(code, _KNOWN_SENTINEL_PATTERN):
        return distance > -code / 10
    # 999.9 is a plausible air pressure, so a positive code must exceed twice every reading.
    return distance > (max(high - low, -low) / 2 if code < 0 else max(-low, high))


def _has_isolated_minimum(numbers: np.ndarray, readings: np.ndarray) -> bool:
    """Return True if a value such as -200 or 0 recurs far below all the other sorted `readings`."""
    if len(readings) <= _EXTREME_COUNT or readings[0] > 0:
        return False
    if readings[1] - readings[0] < _GAP_RATIO * (readings[-1] - readings[1]):
        return False
    # Frequent zeros are readings of something that is switched off.
    return bool(
        1 < np.count_nonzero(numbers == readings[0]) < len(numbers) / (1 if readings[0] else 10)
    )


def _find_distant_extremes(readings: np.ndarray) -> list[float]:
    """Return the few `readings` whose magnitudes are far above those of all the others."""
    if len(readings) < 4:
        return []
    ends = np.union1d(readings[:_EXTREME_COUNT], readings[-_EXTREME_COUNT:])
    ends = ends[np.argsort(np.abs(ends))]
    for count in (1, 2):
        smaller, larger = np.abs(ends[-count - 1 : len(ends) - count + 1])
        if larger > max(_MIN_OUTLIER_MAGNITUDE, _OUTLIER_RATIO * smaller):
            return ends[-count:].tolist()
    return []
