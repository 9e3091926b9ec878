"""From the local times of a series to instants."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ivts_gpu.preparation.batches import map_batches
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.series import IntervalSeries


def apply_timezone(
    series: IntervalSeries, timezone: str | None, table: Table, indices: np.ndarray
) -> IntervalSeries:
    """Convert `series.times` from local time to UTC, wherever the offsets are known.

    With `timezone`, times without an offset are local to it, and the result has its offsets.
    `series` is in the file's order, and has the rows `indices` of `table`.
    """
    if not series.has_dates or (series.utc_offsets is None and timezone is None):
        return series
    offsets = np.timedelta64("NaT", "us") if series.utc_offsets is None else series.utc_offsets
    instants = series.times - offsets
    problem = "has no UTC offset, unlike other rows; set `timezone`"
    if timezone is not None:
        if (naive_mask := np.isnat(instants)).all():
            instants = _localize_times(series.times, timezone)
        elif naive_mask.any():
            instants[naive_mask] = _localize_times(series.times[naive_mask], timezone)
        problem = f"does not exist in {timezone}; correct it, or change `timezone`"
        offsets = map_batches(partial(_get_utc_offsets, timezone), instants)
    for index in np.flatnonzero(np.isnat(instants)):
        time = np.datetime_as_string(series.times[index], "auto")
        number = table.get_row_number(indices[index])
        raise ValueError(f"{series.source}, row {number}: {time} {problem}")
    return replace(series, times=instants, utc_offsets=np.asarray(offsets))


def _localize_times(times: np.ndarray, timezone: str) -> np.ndarray:
    """Return `times` in UTC. The order of the rows resolves the hour that occurs twice."""
    if times[0] > times[-1]:
        return _localize_times(times[::-1], timezone)[::-1]

    def localize_times(local_times: np.ndarray, ambiguous: Any = "NaT") -> np.ndarray:
        index = pd.DatetimeIndex(local_times).tz_localize(timezone, ambiguous, "NaT")
        return index.tz_convert(None).to_numpy()

    instants = map_batches(localize_times, times)
    indices = np.flatnonzero(np.isnat(instants))
    readings = [
        localize_times(times[indices], np.full(len(indices), is_dst)) for is_dst in (True, False)
    ]
    ambiguous = pd.Series(times[indices])
    days = ambiguous.dt.round("D")
    was_set_back = (ambiguous.groupby(days).diff() <= pd.Timedelta(0)).groupby(days).cummax()
    instants[indices] = np.where(was_set_back, np.maximum(*readings), np.minimum(*readings))
    # A date is valid even where the clock skips its midnight.
    indices = indices[
        np.isnat(instants[indices]) & (times[indices] == times[indices].astype("M8[D]"))
    ]
    instants[indices] = localize_times(times[indices] + np.timedelta64(1, "h"))
    return instants


def _get_utc_offsets(timezone: str, instants: np.ndarray) -> np.ndarray:
    local_times = pd.DatetimeIndex(instants, tz="UTC").tz_convert(timezone).tz_localize(None)
    return local_times.to_numpy() - instants
