"""Cross-validation folds, whose held-out series share no observation with their training series."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.spans import MAX_TIME_BLOCK_COUNT, TimeSpans, count_disjoint_spans, split_times

MIN_BLOCK_COUNT = 4  # a fold holds out at most about a quarter of the series
# A stricter split in time is used if it retains this fraction of a looser one's training series.
MIN_RELATIVE_RETENTION = 0.6


class Folds(NamedTuple):
    """Boolean masks (folds, n). At most one fold holds out a series. Neither has a purged one."""

    train_mask: np.ndarray
    holdout_mask: np.ndarray


def make_full_folds(sample_count: int, fold_count: int) -> Folds:
    """Return folds that train on every series."""
    train_mask = np.ones((fold_count, sample_count), bool)
    return Folds(train_mask, ~train_mask)


def make_folds(
    labels: np.ndarray, fold_count: int, spans: TimeSpans | None = None, groups: Any = None
) -> Folds:
    """Split series with class indices `labels` (n,) into blocks, and hold out one in each fold.

    The blocks are unions of `groups`, else periods of time, else consecutive rows of each class.
    Windows that overlap a held-out one are purged from training.
    """
    block_count = max(fold_count, MIN_BLOCK_COUNT)
    if groups is not None:
        folds = _hold_out_blocks(_split_groups(labels, groups, block_count), fold_count, spans)
    elif spans is not None:
        folds = _make_time_folds(labels, fold_count, block_count, spans)
    else:
        blocks = _split_classes(labels, np.arange(len(labels)), block_count)
        folds = _hold_out_blocks(blocks, fold_count, None)
    return _keep_rare_classes(labels, folds)


def make_forecast_folds(fold_count: int, spans: TimeSpans) -> Folds:
    """Hold out a period of all series in each fold, from the latest, whatever the labels are.

    Windows of any series whose span or horizon overlaps a held-out one are purged from training.
    """
    block_count = max(fold_count, MIN_BLOCK_COUNT)
    blocks = block_count - 1 - split_times(spans.start, block_count)
    folds = _hold_out_blocks(blocks, fold_count, spans.merge_series())
    is_empty = ~folds.train_mask.any(1, keepdims=True)  # such a fold holds nothing out
    return Folds(folds.train_mask | is_empty, folds.holdout_mask & ~is_empty)


def make_time_blocks(data: Dataset) -> np.ndarray | None:
    """Return periods (n,) that are at least as long as the horizon, if `data` is to be forecast."""
    if data.end is None or data.label_time is None:
        return None
    horizon_count = count_disjoint_spans(TimeSpans(data.end, data.label_time, np.zeros(len(data))))
    return split_times(data.end, min(horizon_count, MAX_TIME_BLOCK_COUNT))


def _make_time_folds(
    labels: np.ndarray, fold_count: int, block_count: int, spans: TimeSpans
) -> Folds:
    """Return the strictest folds that leave enough training series of every class.

    Simultaneous windows of different series can be correlated, so common cutoffs and purging across
    series come first. They fail if the classes cover different periods.
    """
    merged_spans = spans.merge_series()
    class_blocks = _split_classes(labels, spans.start, block_count)
    candidates = [
        _hold_out_blocks(split_times(spans.start, block_count), fold_count, merged_spans),
        _hold_out_blocks(class_blocks, fold_count, merged_spans),
        _hold_out_blocks(class_blocks, fold_count, spans),
    ]
    class_counts = np.bincount(labels)
    fractions = (
        np.stack([_count_classes(labels, each.train_mask) for each in candidates]) / class_counts
    )
    retentions = fractions.min((1, 2), where=class_counts >= MIN_BLOCK_COUNT, initial=1)
    return candidates[np.argmax(retentions >= MIN_RELATIVE_RETENTION * retentions.max())]


def _split_classes(labels: np.ndarray, times: np.ndarray, block_count: int) -> np.ndarray:
    blocks = np.empty_like(labels)
    for rows in _group_rows(labels):
        blocks[rows] = split_times(times[rows], block_count)
    return blocks


def _split_groups(labels: np.ndarray, groups: Any, block_count: int) -> np.ndarray:
    group_count = len(np.unique(groups))
    if group_count < 2:
        raise ValueError(f"groups must have at least 2 distinct values, got {group_count}")
    blocks = np.zeros_like(labels)
    split_count = max(min(block_count, group_count, int(np.bincount(labels).min())), 2)
    if np.bincount(labels).max() >= split_count:
        splitter = StratifiedGroupKFold(split_count)
        for index, (_, rows) in enumerate(splitter.split(labels, labels, groups)):
            blocks[rows] = index
    return blocks


def _hold_out_blocks(blocks: np.ndarray, fold_count: int, spans: TimeSpans | None) -> Folds:
    holdout_mask = blocks == np.arange(fold_count)[:, None]
    train_mask = ~holdout_mask
    if spans is not None:
        for rows in _group_rows(spans.series):
            start, end = spans.start[rows], spans.end[rows]
            for train, holdout in zip(train_mask, holdout_mask[:, rows], strict=True):
                train[rows] &= ~_find_overlaps(start, end, holdout)
    return Folds(train_mask, holdout_mask)


def _find_overlaps(start: np.ndarray, end: np.ndarray, holdout_mask: np.ndarray) -> np.ndarray:
    """Return which of the closed intervals [start, end] intersect a held-out one."""
    started_counts = np.searchsorted(np.sort(start[holdout_mask]), end, side="right")
    ended_counts = np.searchsorted(np.sort(end[holdout_mask]), start, side="left")
    return started_counts > ended_counts


def _keep_rare_classes(labels: np.ndarray, folds: Folds) -> Folds:
    """Train every fold on all of a class that is too small to split."""
    is_absent = _count_classes(labels, folds.train_mask).min(0) == 0
    rare_mask = (is_absent | (np.bincount(labels) < MIN_BLOCK_COUNT))[labels]
    holdout_mask = folds.holdout_mask & ~rare_mask
    # Scores of a single class could calibrate nothing.
    if len(np.unique(labels[holdout_mask.any(0)])) < 2:
        return make_full_folds(len(labels), len(holdout_mask))
    return Folds(folds.train_mask | rare_mask, holdout_mask)


def _count_classes(labels: np.ndarray, masks: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(labels, mask) for mask in masks])


def _group_rows(keys: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of each distinct key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.unique(keys[order], return_index=True)[1][1:])
