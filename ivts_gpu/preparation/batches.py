"""Processing long arrays in batches, so that temporary arrays stay small and in the cache."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

BATCH_ROW_COUNT = 1 << 16
_MAX_THREAD_COUNT = 8  # each thread holds the temporary arrays of a batch


def split_into_batches(row_count: int) -> list[slice]:
    """Return at least one slice; together they cover `row_count` rows."""
    starts = range(0, max(row_count, 1), BATCH_ROW_COUNT)
    return [slice(start, start + BATCH_ROW_COUNT) for start in starts]


def iterate_batches(array: Any) -> Iterator[Any]:
    return (array[rows] for rows in split_into_batches(len(array)))


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield the results in order, and consume `items` only as far as the threads need."""
    items = iter(items)
    if len(first_items := list(islice(items, 2))) < 2:
        yield from map(function, first_items)
        return
    thread_count = min(pa.cpu_count(), _MAX_THREAD_COUNT)
    futures: deque[Future[R]] = deque()
    with ThreadPoolExecutor(thread_count) as threads:  # Arrow and NumPy release the GIL
        for item in chain(first_items, items):
            futures.append(threads.submit(function, item))
            if len(futures) > 2 * thread_count:
                yield futures.popleft().result()
        yield from map(Future.result, futures)


def count_codes(codes: np.ndarray, code_count: int) -> np.ndarray:
    """Return `np.bincount(codes)`, without converting all the codes to 64 bits at once."""
    counts = np.zeros(code_count, int)
    for batch in iterate_batches(codes):
        counts += np.bincount(batch, minlength=code_count)
    return counts


def map_batches(function: Callable[..., np.ndarray], *arrays: Any) -> np.ndarray:
    """Return `function(*arrays)` for an elementwise function of NumPy or Arrow arrays."""
    first_rows, *other_rows = split_into_batches(len(arrays[0]))
    first_result = function(*(array[first_rows] for array in arrays))
    result = np.empty(len(arrays[0]), first_result.dtype)
    result[first_rows] = first_result

    def fill_batch(rows: slice) -> None:
        result[rows] = function(*(array[rows] for array in arrays))

    list(map_in_threads(fill_batch, other_rows))
    return result
