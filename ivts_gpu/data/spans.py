"""The periods of time that windows and their labels depend on."""

from typing import Any, NamedTuple, Self

import numpy as np

from ivts_gpu.data.dataset import Dataset

# Few, long blocks also absorb the dependence that outlasts a window, such as that of a season.
MAX_TIME_BLOCK_COUNT = 20


class TimeSpans(NamedTuple):
    """Each window's first and last time, and the name of its source series, as arrays (n,)."""

    start: np.ndarray
    end: np.ndarray
    series: np.ndarray

    @property
    def has_dates(self) -> bool:
        return self.start.dtype.kind == "M"

    def select_rows(self, rows: np.ndarray) -> "TimeSpans":
        return TimeSpans(*(values[rows] for values in self))

    def merge_series(self) -> Self:
        """Return the spans as those of one series, since simultaneous series can be correlated."""
        return self._replace(series=np.zeros(len(self.start), int))


def get_time_spans(data: Dataset) -> TimeSpans | None:
    """Return the spans from each window's start to its label, or None if `data` has no times."""
    if data.start is None:
        return None
    end = data.start if data.end is None else data.end
    if data.label_time is not None:
        end = np.maximum(end, data.label_time)
    series = np.zeros(len(data), int) if data.series is None else data.series
    return TimeSpans(data.start, end, series)


def split_times(times: np.ndarray, block_count: int) -> np.ndarray:
    """Return block indices of about equal counts, with equal times in the same block."""
    return np.searchsorted(np.sort(times), times) * block_count // len(times)


def cluster_spans(spans: TimeSpans) -> np.ndarray:
    """Return a cluster index for each span, from 0.

    Each cluster has one span of a largest set in which no two spans of a series overlap, and the
    spans that end later and overlap it.
    """
    clusters = np.empty(len(spans.start), int)
    cluster_count, last_clusters = 0, dict[object, tuple[int, Any]]()
    for index in np.argsort(spans.end, kind="stable"):
        name = spans.series[index]
        if name not in last_clusters or spans.start[index] > last_clusters[name][1]:
            last_clusters[name] = cluster_count, spans.end[index]
            cluster_count += 1
        clusters[index] = last_clusters[name][0]
    return clusters


def count_disjoint_spans(spans: TimeSpans) -> int:
    """Return the size of the largest set of spans in which no two of a series overlap."""
    return int(cluster_spans(spans).max(initial=-1)) + 1
