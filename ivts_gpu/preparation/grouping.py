"""Assigning the rows of a table to series, by the `label` and `series` columns."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ivts_gpu.preparation.batches import count_codes, map_in_threads
from ivts_gpu.preparation.interleaving import check_single_series, is_identifier_name
from ivts_gpu.preparation.options import PrepareOptions
from ivts_gpu.preparation.parsers.categories import parse_categories
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.series import IntervalSeries, aggregate_min_max, view_as_numbers
from ivts_gpu.preparation.summary import MERGED, Summary
from ivts_gpu.preparation.timezones import apply_timezone

_MIN_THREAD_ROW_COUNT = 10_000  # of a group, on average
_SAMPLED_SERIES_COUNT = 4  # the series of a table have one structure, so a few show it


def group_rows(
    table: Table,
    rows: IntervalSeries,
    row_mask: np.ndarray,
    used_names: list[str],
    options: PrepareOptions,
) -> tuple[list[IntervalSeries], Summary]:
    """Split `rows`, which has a step in local time for each row of `table`, into series.

    `rows.name` and `rows.label` are the defaults for absent `series` and `label` columns.
    """
    label_codes, labels, label_notes = parse_categories(table, options.label, row_mask)
    series_codes, series_names, series_notes = parse_categories(table, options.series, row_mask)
    indices = np.arange(len(rows), dtype=np.min_scalar_type(len(rows)))
    indices = indices[row_mask & (label_codes >= 0) & (series_codes >= 0)]
    summary = Summary(notes=label_notes + series_notes)
    summary.rows.dropped["with no label"] = int(np.count_nonzero(row_mask)) - len(indices)

    groups: list[tuple[np.ndarray, dict[str, Any]]] = []  # row indices, and fields of the series
    for series_indices in _split_by_code(indices, series_codes):
        name = series_names[series_codes[series_indices[0]]] or rows.name
        if _is_changing_label(table, rows, series_indices, label_codes, options):
            step_labels = np.array(labels, object)[label_codes[series_indices]]
            groups.append(
                (series_indices, {"name": name, "label": None, "step_labels": step_labels})
            )
            summary.notes.append(
                f"{options.label!r} changes within a series, so each window has the label of its "
                "last step"
            )
            continue
        for label_indices in _split_by_code(series_indices, label_codes):
            label = labels[label_codes[label_indices[0]]] or rows.label
            groups.append((label_indices, {"name": name or label or "", "label": label}))
    groups.sort(key=lambda group: -len(group[0]))

    results = []
    check_counts = Counter[bool]()  # of the series with and without repeated times
    unused_names = [name for name in table.indices if name not in used_names]
    map_groups = map_in_threads if len(rows) > len(groups) * _MIN_THREAD_ROW_COUNT else map
    parts = map_groups(partial(_select_rows, rows), [part_indices for part_indices, _ in groups])
    for part, (part_indices, fields) in zip(parts, groups, strict=True):
        part = apply_timezone(replace(part, **fields), options.timezone, table, part_indices)
        results.append(aggregate_min_max(part))
        merged_count = len(part) - len(results[-1])
        summary.rows.dropped[MERGED] += merged_count
        has_repeats = merged_count > len(part) / 10
        check_counts[has_repeats] += 1
        if not options.pool and check_counts[has_repeats] <= _SAMPLED_SERIES_COUNT:
            check_single_series(table, part, part_indices, unused_names, has_repeats)
    return results, summary


def _is_changing_label(
    table: Table,
    rows: IntervalSeries,
    indices: np.ndarray,
    label_codes: np.ndarray,
    options: PrepareOptions,
) -> bool:
    """Return True if the rows are one series with a changing label, not a series for each label."""
    if options.label is None or is_identifier_name(options.label):
        return False
    codes = label_codes[indices]
    boundary_count = np.count_nonzero(np.bincount(codes)) - 1
    if not boundary_count:
        return False
    sorted_codes, times = codes, view_as_numbers(rows.times)[indices]
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        sorted_codes, times = codes[order], times[order]
    change_mask = sorted_codes[1:] != sorted_codes[:-1]
    change_count = np.count_nonzero(change_mask)
    if np.count_nonzero(change_mask & (times[1:] == times[:-1])) > change_count / 4:
        return False  # concurrent series
    if change_count == boundary_count:  # one label after another
        return options.series is not None
    change_rate = change_count / (len(codes) - 1)
    if np.count_nonzero(np.diff(codes)) == boundary_count:
        return False  # a block of rows for each label
    if options.pool or change_rate <= 1 / 3:
        return True
    if change_rate > 0.9:
        return False  # series that are sampled in turn
    if options.series is not None:
        return True
    raise ValueError(
        f"{table.source}: column {options.label!r} may identify interleaved series, or be a target "
        f"that changes within one series; set `series={options.label!r}` for the former, or "
        "`pool=True` for the latter"
    )


def _select_rows(rows: IntervalSeries, indices: np.ndarray) -> IntervalSeries:
    """Return the rows at the increasing `indices`, without a copy if they are consecutive."""
    start, stop = int(indices[0]), int(indices[-1]) + 1
    return rows[start:stop] if stop - start == len(indices) else rows[indices]


def _split_by_code(indices: np.ndarray, codes: np.ndarray) -> list[np.ndarray]:
    """Return the non-empty groups of `indices` that have equal `codes`."""
    codes = codes[indices] if len(indices) < len(codes) else codes
    if not len(indices) or (codes == codes[0]).all():
        return [indices] if len(indices) else []
    counts = count_codes(codes, int(codes.max()) + 1)
    return np.split(indices[np.argsort(codes, kind="stable")], np.cumsum(counts[counts > 0])[:-1])
