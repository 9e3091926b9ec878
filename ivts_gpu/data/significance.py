"""Confidence intervals and tests for windows that overlap or are correlated."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.spans import (
    MAX_TIME_BLOCK_COUNT,
    cluster_spans,
    count_disjoint_spans,
    get_time_spans,
    split_times,
)

SIGNIFICANCE_LEVEL = 0.05
_MAX_CLUSTER_COUNT = 100  # more would add time to a test, and hardly any power


class Sampling(NamedTuple):
    """Blocks of windows that count as independent, and the effective number of windows."""

    blocks: np.ndarray  # (n,) indices
    independent_count: int


def estimate_blocks_and_sample_size(data: Dataset, correct_mask: np.ndarray) -> Sampling:
    """Return the blocks of `data`, whose predictions are correct where `correct_mask` is True.

    The blocks of a forecasting task are periods of all series, each as long as a window and its
    horizon at least. Those of other tasks are clusters of overlapping windows of one series.
    """
    spans = None if data.end is None else get_time_spans(data)
    if spans is None:
        return Sampling(np.arange(len(data)) % _MAX_CLUSTER_COUNT, len(data))
    if data.label_time is None:
        clusters = cluster_spans(
            spans._replace(series=data.labels) if data.series is None else spans
        )
        return Sampling(clusters % _MAX_CLUSTER_COUNT, int(clusters.max()) + 1)
    disjoint_count = count_disjoint_spans(spans.merge_series())
    blocks = split_times(spans.start, min(disjoint_count, MAX_TIME_BLOCK_COUNT))
    blocks = np.unique(blocks, return_inverse=True)[1]
    return Sampling(blocks, _estimate_effective_size(correct_mask, blocks) or disjoint_count)


def compute_accuracy_interval(accuracy: float, trial_count: int) -> tuple[float, float]:
    """Return Clopper and Pearson's interval at `SIGNIFICANCE_LEVEL`."""
    correct_count, tail = accuracy * trial_count, SIGNIFICANCE_LEVEL / 2
    error_count = trial_count - correct_count
    low = stats.beta.ppf(tail, correct_count, error_count + 1) if correct_count else 0
    high = stats.beta.isf(tail, correct_count + 1, error_count) if error_count else 1
    return float(low), float(high)


def compute_p_value(differences: np.ndarray, blocks: np.ndarray) -> float:
    """Test whether the mean of `differences` (n,) is 0, by flipping the signs of whole `blocks`."""
    sums = np.bincount(blocks, differences)
    if len(sums := sums[sums != 0]) < 2:
        return 1.0
    return float(stats.permutation_test([sums], np.sum, permutation_type="samples", rng=0).pvalue)


def _estimate_effective_size(correct_mask: np.ndarray, blocks: np.ndarray) -> int | None:
    """Return the number of independent trials with the same variance (Korn and Graubard)."""
    accuracy, degrees_of_freedom = correct_mask.mean(), blocks.max()
    residual_sums = np.bincount(blocks, correct_mask - accuracy)
    if np.allclose(residual_sums, 0):
        return None
    variance = np.square(residual_sums / len(blocks)).sum() * (1 + 1 / degrees_of_freedom)
    tail = SIGNIFICANCE_LEVEL / 2
    correction = (stats.norm.isf(tail) / stats.t.isf(tail, degrees_of_freedom)) ** 2
    return max(round(min(accuracy * (1 - accuracy) / variance, len(blocks)) * correction), 1)
