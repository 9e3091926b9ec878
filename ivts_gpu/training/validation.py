"""Validation of the settings, before any work starts."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import torch

from ivts_gpu.models.imagers.multichannel import LAYOUTS, PLANES
from ivts_gpu.ops.operands import Kernel, parse_kernel
from ivts_gpu.training.losses import LOSSES
from ivts_gpu.training.optimizers import OPTIMIZERS
from ivts_gpu.training.settings import Settings, is_auto
from ivts_gpu.utils.validation import validate_integer

_CHOICES: dict[str, Collection[Any]] = {
    "images": (*LAYOUTS, "recurrence", "adaptive"),
    "loss": tuple(LOSSES),
    "optimizer": OPTIMIZERS,
}
_INTEGER_MINIMUMS = {
    **dict.fromkeys(("filters", "autoregression", "recency"), 0),
    **dict.fromkeys(("dimension", "time_delay", "image_size", "attention_maps", "members"), 1),
    **dict.fromkeys(("epochs", "early_stopping"), 1),
    **dict.fromkeys(("crop", "batch_size", "width"), 2),
}
_POSITIVE = ("learning_rate", "feature_scale")
_NON_NEGATIVE = ("label_smoothing", "centre_weight", "augmentation")
_OPTIONAL = ("crop", "image_size", "feature_scale", "early_stopping")
# The options of a recurrence image, with their values when they are omitted.
_RECURRENCE_OPTIONS = {
    "threshold": None,
    "rate": None,
    "sharpness": None,
    "dimension": 1,
    "time_delay": 1,
}


def validate_settings(settings: Settings) -> None:
    """Raise ValueError for the first invalid setting. Those that are "auto" are skipped."""
    for name, value in settings.values().items():
        if is_auto(value) or (value is None and name in _OPTIONAL):
            continue
        if name in _CHOICES:
            validate_choice(name, value, _CHOICES[name])
        elif name in _INTEGER_MINIMUMS:
            validate_integer(name, value, _INTEGER_MINIMUMS[name])
        elif name in _POSITIVE + _NON_NEGATIVE:
            _validate_number(name, value, allow_zero=name in _NON_NEGATIVE)
    for view in _validate_list("views", settings.views):
        for plane in _validate_list("each item of views", view):
            validate_choice("each plane in views", plane, PLANES)
    for lag in _validate_list("lags", settings.lags):
        validate_integer("lags", lag)
    if settings.label_smoothing >= 1 or (
        settings.label_smoothing and settings.loss != "cross_entropy"
    ):
        raise ValueError(
            "label_smoothing must be below 1, and 0 for a loss other than 'cross_entropy', got "
            f"{settings.label_smoothing!r}"
        )
    _validate_image_options(settings)


def validate_class_weight(class_weight: Any) -> None:
    if isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            _validate_number(f"class_weight[{label!r}]", weight, allow_zero=True)
    elif not (
        class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced")
    ):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}")


def validate_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def is_single_kernel(kernel: Kernel) -> bool:
    _, _, channel_count = parse_kernel(kernel, torch.empty(0))
    return channel_count == 0


def _validate_image_options(settings: Settings) -> None:
    if settings.images in LAYOUTS:
        for name, default in _RECURRENCE_OPTIONS.items():
            if (value := getattr(settings, name)) != default:
                raise ValueError(
                    f"{name} is {value!r}, which {settings.images} images do not use; "
                    "omit it, or choose the preset 'paper' or 'adaptive'"
                )
    elif not is_single_kernel(settings.kernel):
        raise ValueError(
            f"kernel must be a single kernel for a recurrence image, got {settings.kernel!r}"
        )
    elif settings.images == "adaptive" and settings.sharpness is None:
        raise ValueError("sharpness must be a number for adaptive images, such as 10, got None")


def _validate_number(name: str, value: Any, allow_zero: bool) -> None:
    if allow_zero and value == 0:
        return
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive number{' or 0' * allow_zero}, got {value!r}")


def _validate_list(name: str, value: Any) -> Sequence[Any]:
    if not isinstance(value, (list, tuple)) or not value:
        raise ValueError(f"{name} must be a non-empty list, got {value!r}")
    return value
