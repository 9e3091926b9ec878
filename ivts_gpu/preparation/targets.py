"""Labels from a target column, `horizon` steps after each window."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ivts_gpu.preparation.options import PrepareOptions
from ivts_gpu.preparation.parsers.categories import parse_categories
from ivts_gpu.preparation.periods import Period
from ivts_gpu.preparation.readers.table import Table
from ivts_gpu.preparation.series import IntervalSeries

# Fewer than in a numeric column, because "none" and "-" are plausible classes.
_UNKNOWN_CLASSES = ("na", "n/a", "#n/a", "nan", "null")
_INTEGER_WITH_DECIMALS = r"^(-?\d+)\.0+$"
_FRACTIONAL_NUMBER = r"\W*\d[\d,]*\.\d+\W*|\W*\d+,\d+\W*"
_MAX_NUMERIC_CLASS_COUNT = 20
_CHANGE_DIGIT_COUNT = 12  # significant digits of the operands, so that 1.1 - 1.0 equals 0.1
_DAY = np.timedelta64(1, "D")


class StepLabels(NamedTuple):
    """The label of the window that ends at each step, and the last label that is known by then.

    `indices` and `last_indices` have shape (T,) and index `classes`; -1 is unknown.
    """

    classes: np.ndarray
    indices: np.ndarray
    last_indices: np.ndarray


def parse_text_target(
    table: Table, row_mask: np.ndarray, options: PrepareOptions
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Parse a target column of classes or events.

    Returns:
        A number for each row, which is NaN if the target is unknown, 1 for an event and else 0;
        each row's class as an object; and notes.
    """
    codes, categories, notes = parse_categories(table, options.target, row_mask)
    texts = _strip_zero_decimals([*categories, ""])  # the code of an empty cell is -1
    keys = texts.str.casefold()
    unknown_mask = keys.isin([*_UNKNOWN_CLASSES, *(each.casefold() for each in options.missing)])
    event_mask = keys.isin(_strip_zero_decimals(options.target_event).str.casefold())
    if not options.target_event:
        unknown_mask |= keys == ""
        used_texts = texts[np.unique(codes[row_mask])]
        _check_classes(used_texts, f"{table.source}, column {options.target!r}")
    numbers = np.where(unknown_mask & ~event_mask, np.nan, event_mask)
    return np.where(row_mask, numbers[codes], np.nan), texts.to_numpy(object)[codes], notes


def extract_labels(
    segment: IntervalSeries, options: PrepareOptions
) -> tuple[IntervalSeries, StepLabels]:
    """Return `segment` without its last variable, which is the target, and the labels from that."""
    assert segment.target_values is not None
    horizon = min(options.horizon or 0, len(segment))
    classes, outcomes = _classify_outcomes(
        segment.bounds[:, -1], segment.target_values, horizon, options
    )
    known_steps = np.maximum.accumulate(np.where(outcomes >= 0, np.arange(len(segment)), 0))
    indices = _shift_steps(outcomes, -horizon, -1)
    labels = StepLabels(np.array(classes), indices, outcomes[known_steps])
    return replace(segment, bounds=segment.bounds[:, :-1], target_values=None), labels


def compute_period_ends(starts: np.ndarray, period: str | None) -> np.ndarray:
    """Return the last day of each period, or its last second if it is not of whole days."""
    if period is None:
        return starts
    length = Period.parse(period, "period").length
    if length.dtype == "m8[M]":
        return (starts.astype("M8[M]") + length).astype(starts.dtype) - _DAY
    return starts + length - (np.timedelta64(1, "s") if length % _DAY else _DAY)


def check_class_spellings(labels_by_source: Iterable[tuple[str, np.ndarray]]) -> None:
    """Raise ValueError if two sources spell a class differently, such as True and TRUE."""
    sources_by_label = defaultdict(set)
    for source, labels in labels_by_source:
        for label in set(labels.tolist()):
            sources_by_label[label].add(source)
    first_spellings: dict[str, str] = {}
    for label, sources in sorted(sources_by_label.items()):
        other = first_spellings.setdefault(label.casefold(), label)
        if sources.isdisjoint(sources_by_label[other]):
            raise ValueError(
                f"`target` must have one spelling of each class, got {label!r} in {min(sources)} "
                f"and {other!r} in {min(sources_by_label[other])}"
            )


def _classify_outcomes(
    bounds: np.ndarray, last_values: np.ndarray, horizon: int, options: PrepareOptions
) -> tuple[list[str], np.ndarray]:
    """Return the classes, and the index of the label whose horizon ends at each step, or -1."""
    last_values = np.where(np.isnan(bounds[:, 0]), np.nan, last_values)
    if options.target_event:
        event = " or ".join(options.target_event)
        classes, edges = [f"no {event}", event], [0.0]
        values = _aggregate_horizon(bounds, "max", horizon)
    elif options.bins:
        classes, edges, values = _name_bins(options), options.bins, last_values
        if options.target_aggregate:
            values = _aggregate_horizon(bounds, options.target_aggregate, horizon)
        if options.target_change:
            references = _shift_steps(last_values, horizon, np.nan)
            values = _compute_change(values, references, options.target_change == "percent")
    else:
        indices, categories = pd.factorize(last_values)
        return list(categories), indices
    return classes, np.where(np.isnan(values), -1, np.searchsorted(edges, values))


def _aggregate_horizon(bounds: np.ndarray, aggregate: str, horizon: int) -> np.ndarray:
    """Return the "min" or "max" of `bounds` (T, 2) over the `horizon` steps up to each step.

    It is NaN if any of those steps is missing, even where the other steps determine the class:
    keeping only such windows would select them by their label.
    """
    values = pd.Series(bounds[:, int(aggregate == "max")])
    return values.rolling(max(horizon, 1)).agg(aggregate).to_numpy()


def _compute_change(values: np.ndarray, references: np.ndarray, is_percent: bool) -> np.ndarray:
    magnitudes = np.abs(references)
    with np.errstate(all="ignore"):  # a reference of 0 has no percentage
        changes = values - references
        if is_percent:
            changes, magnitudes = 100 * changes / magnitudes, np.full(len(values), 100.0)
        scales = 10 ** (_CHANGE_DIGIT_COUNT - np.ceil(np.log10(magnitudes)))
        changes = np.where(np.isfinite(scales), np.round(changes * scales) / scales, changes)
    return np.where(np.isfinite(changes), changes, np.nan)


def _name_bins(options: PrepareOptions) -> list[str]:
    """Return the names of the classes, each of which includes its upper edge."""
    if options.target_change and options.bins == [0] and not options.target_aggregate:
        return ["down or flat", "up"]
    unit = "%" if options.target_change == "percent" else ""
    edges = [f"{edge:.15g}{unit}" for edge in options.bins]
    inner_names = [f"from {lower} to {upper}" for lower, upper in pairwise(edges)]
    return [f"at most {edges[0]}", *inner_names, f"above {edges[-1]}"]


def _shift_steps(values: np.ndarray, step_count: int, fill_value: float) -> np.ndarray:
    """Return `values` delayed by `step_count`, which may be negative."""
    padding = np.full(abs(step_count), fill_value, values.dtype)
    if step_count < 0:
        return np.concatenate([values[-step_count:], padding])
    return np.concatenate([padding, values[: len(values) - step_count]])


def _strip_zero_decimals(texts: list[str]) -> pd.Index:
    return pd.Index(texts, dtype=str).str.replace(_INTEGER_WITH_DECIMALS, r"\1", regex=True)


def _check_classes(classes: pd.Index, location: str) -> None:
    """Raise ValueError if the texts `classes` are measurements."""
    numbers = classes[classes.str.fullmatch(r"\W*\d[\d,. ]*\W*")]
    if len(numbers) > _MAX_NUMERIC_CLASS_COUNT or numbers.str.fullmatch(_FRACTIONAL_NUMBER).any():
        raise ValueError(
            f"{location}: `target` must hold classes, got {len(numbers):,} distinct numbers such "
            f"as {numbers[0][:60]!r}; cut them into classes with `bins`"
        )
