"""The text that `ivts info FILE` prints about a dataset or a model."""

import shlex
from collections.abc import Mapping
from typing import Any

from ivts_gpu.cli.inference import is_dataset_file
from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.description import format_fields, format_items
from ivts_gpu.preparation.replay import get_stored_options


def describe_file(path: str) -> str:
    if not is_dataset_file(path):
        return format_fields(_describe_model(path))
    data = Dataset.load(path)
    fields = {"dataset": path, **data.describe_fields()}
    return format_fields(fields | {"prepare": _format_preparation(data.preparation)})


def _describe_model(path: str) -> dict[str, str | None]:
    """Read only the header, so that a model with a custom backbone needs no module."""
    from ivts_gpu.training.serialization import decode_array, read_file
    from ivts_gpu.training.training_period import TrainingPeriod

    header, _ = read_file(path, "model")
    (variable_count, length), accuracy = header["shape"], header["held_out_accuracy"]
    record = header.get("training_period")
    period = TrainingPeriod.from_json(record) if record else None
    settings = (
        f"{name}={value}" for name, value in header["settings"].items() if value is not None
    )
    return {
        "model": f"{path}, format {header['format']}",
        "windows": f"{length:,} steps",
        "variables": format_items(header["variables"] or [f"{variable_count} without names"]),
        "classes": format_items(decode_array(header["classes"], header["class_dtype"])),
        "series": format_items(period.spans.series) if period else None,
        "trained on": str(period) if period else None,
        "held-out accuracy": None if accuracy is None else f"{accuracy:.1%}",
        "prepare": _format_preparation(header.get("preparation")),
        "settings": ", ".join(settings),
    }


def _format_preparation(preparation: Mapping[str, Any] | None) -> str:
    """Return the options of `ivts prepare` that made the windows."""
    words = []
    for name, value in get_stored_options(preparation or {}).items():
        flag = f"--{name.replace('_', '-')}"
        values = [] if value is True else value if isinstance(value, list) else [value]
        texts = [f"{each:.15g}" if isinstance(each, float) else str(each) for each in values]
        for group in [[text] for text in texts] if name == "transform" else [texts]:
            words += [flag, *group]
    return shlex.join(words)
