"""Preparing new sources with the options that a dataset or a model has stored."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.preparation.options import TARGET_OPTIONS, convert_to_strings
from ivts_gpu.preparation.pipeline import Sources, prepare
from ivts_gpu.preparation.readers.header import MissingColumnError
from ivts_gpu.preparation.summary import Summary

# They describe how the training files were saved, and other files may be saved differently.
_FORMAT_OPTIONS = {"date_order", "decimal", "encoding", "sheet"}


def get_stored_options(preparation: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords of `prepare` in a `Dataset.preparation` that are not the defaults."""
    parameters = inspect.signature(prepare).parameters
    return {
        name: value
        for name, parameter in parameters.items()
        if (value := preparation.get(name)) not in (None, [], parameter.default)
    }


def replay_preparation(
    preparation: Mapping[str, Any], sources: Sources, labelled: bool, overrides: Mapping[str, Any]
) -> Dataset:
    """Return the windows of `sources`, and warn about each series that has none.

    Unless `labelled`, the sources need no target or label, and no window is dropped for lack of
    one. `overrides` replace the stored options, but add to `missing` and `keep`.
    """
    options = get_stored_options(preparation)
    if not labelled:
        for name in ("target", *TARGET_OPTIONS):
            options.pop(name, None)
        if preparation.get("has_changing_label"):
            options.pop("label")
    for name, value in overrides.items():
        is_cumulative = name in ("missing", "keep")
        options[name] = (
            options.get(name, []) + convert_to_strings(value) if is_cumulative else value
        )
    if isinstance(sources, Iterator):  # they may be read several times
        sources = list(sources)
    # They separate the series of a file, so they are read wherever they exist.
    optional_keys = {"series", *(() if labelled else ["label"])} - overrides.keys()
    stored_formats = (options.keys() & _FORMAT_OPTIONS) - overrides.keys()
    data, summary = _prepare_any_format(sources, options, optional_keys, stored_formats)
    for message in summary.format_skipped_series():
        warnings.warn(message, stacklevel=3)
    if not labelled:
        data.y = None
    return data


def _prepare_any_format(
    sources: Sources, options: dict[str, Any], optional_keys: set[str], stored_formats: set[str]
) -> tuple[Dataset, Summary]:
    """Read `sources` without and with the options `stored_formats`, and return the valid result."""
    if not stored_formats:
        return _prepare_with_optional_keys(sources, options, optional_keys)
    read = partial(_prepare_with_optional_keys, sources, optional_keys=optional_keys)
    try:
        detected, summary = read({name: options[name] for name in options.keys() - stored_formats})
    except ValueError:
        return read(options)
    try:
        stored, _ = read(options)
    except ValueError:
        return detected, summary
    if not np.array_equal(stored.x, detected.x, equal_nan=True):
        names = " and ".join(f"`{name}`" for name in sorted(stored_formats))
        raise ValueError(
            f"the files parse to different values with the model's {names}; set {names}"
        )
    return detected, summary


def _prepare_with_optional_keys(
    sources: Sources, options: dict[str, Any], optional_keys: set[str]
) -> tuple[Dataset, Summary]:
    """Call `prepare`, without those of the options `optional_keys` whose columns are absent."""
    try:
        return prepare(sources, **options)
    except MissingColumnError as error:
        absent_keys = {name for name in optional_keys if options.get(name) in error.columns}
        if not absent_keys:
            raise
    return prepare(sources, **{name: options[name] for name in options.keys() - absent_keys})
