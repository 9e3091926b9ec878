"""Recurrence quantification by loops over a stored plot, sharing no code with the package."""

import math
from itertools import groupby

import numpy as np

INVALID, NON_RECURRENT, RECURRENT = -1, 0, 1


def classify_pixels(distances, thresholds, theiler_window=0):
    """Return the state of each pixel of the joint plot of `distances` (d, rows, columns)."""
    rows, columns = np.indices(distances.shape[1:])
    states = (distances <= np.reshape(thresholds, (-1, 1, 1))).all(0).astype(int)
    states[np.isnan(distances).any(0) | (abs(rows - columns) < theiler_window)] = INVALID
    return states


def find_run_lengths(sequences, state):
    return [
        len(list(run))
        for sequence in sequences
        for value, run in groupby(sequence.tolist())
        if value == state
    ]


def summarize_lines(lengths, min_length):
    """Return the fraction of pixels on lines, and the lines' mean, maximum and entropy."""
    lines = [length for length in lengths if length >= min_length]
    probabilities = np.unique(lines, return_counts=True)[1] / max(len(lines), 1)
    return (
        sum(lines) / max(sum(lengths), 1),
        sum(lines) / max(len(lines), 1),
        max(lengths, default=0),
        -sum(p * math.log(p) for p in probabilities),
    )


def quantify_plot(states, is_cross=False, min_diagonal_length=2, min_vertical_length=2):
    """Return each array of RecurrenceMeasures for one plot that has a valid pixel."""
    row_count, column_count = states.shape
    offsets = [k for k in range(1 - row_count, column_count) if k or is_cross]
    diagonal = find_run_lengths([states.diagonal(k) for k in offsets], RECURRENT)
    vertical = find_run_lengths(states.T, RECURRENT)
    white = find_run_lengths(states.T, NON_RECURRENT)

    side = max(states.shape)
    rates = np.full(side, np.nan)
    for lag in range(side):
        pixels = np.concatenate([states.diagonal(lag), states.diagonal(-lag)])
        if (pixels != INVALID).any():
            rates[lag] = pixels[pixels != INVALID].mean()
    lags = np.flatnonzero(~np.isnan(rates))
    lags = lags[(lags > 0) & (10 * lags <= 9 * lags.max())]

    result = {
        "recurrence_rate": states[states != INVALID].mean(),
        "divergence": 1 / max(diagonal) if diagonal else math.inf,
        "trend": np.polyfit(lags, rates[lags], 1)[0] if len(lags) > 1 else 0,
        "diagonal_histogram": np.bincount(diagonal or [0], minlength=side + 1),
        "vertical_histogram": np.bincount(vertical or [0], minlength=side + 1),
        "recurrence_time_histogram": np.bincount(white or [0], minlength=side + 1),
        "recurrence_rate_by_lag": rates,
    }
    for name in ("diagonal", "vertical", "recurrence_time"):
        result[f"{name}_histogram"][0] = 0
    names = [
        *["determinism", "mean_diagonal_length", "max_diagonal_length", "diagonal_entropy"],
        *["laminarity", "trapping_time", "max_vertical_length", "vertical_entropy"],
        *["mean_recurrence_time", "max_recurrence_time", "recurrence_time_entropy"],
    ]
    values = [
        *summarize_lines(diagonal, min_diagonal_length),
        *summarize_lines(vertical, min_vertical_length),
        *summarize_lines(white, 1)[1:],
    ]
    return result | dict(zip(names, values, strict=True))
