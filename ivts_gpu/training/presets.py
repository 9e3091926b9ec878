"""The presets, and the rules that adapt settings to a dataset."""

import math
from typing import Any

from ivts_gpu.models.backbones import BUILT_IN_BACKBONES
from ivts_gpu.models.imagers.multichannel import LAYOUTS
from ivts_gpu.training.settings import Settings, is_auto
from ivts_gpu.training.validation import is_single_kernel, validate_choice, validate_settings

# An automatic schedule has about this many steps, and at most a quarter as many epochs.
OPTIMIZER_STEP_COUNTS = {"default": 700, "fast": 64}
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 36, 256
# Beyond these sizes the ridge view halves its filters, and the autoregressive view is omitted.
MAX_SAMPLES_FOR_ALL_FILTERS, MAX_VARIABLES_FOR_AUTOREGRESSION = 4096, 16
FORECAST_RECENCY_STEP_COUNT = 16

UPPER_BOUND_KERNEL, LOWER_BOUND_KERNEL = [[1.0, 0.0], [0.0, 0.0]], [[0.0, 0.0], [0.0, 1.0]]
# The planes that one task needs let a network overfit another, so each view omits some.
VIEWS = [
    ["distance", "recurrence", "change", "level", "width", "lag", "time"],
    ["distance", "change", "last_change", "level", "local_level", "width", "lag"],
    ["distance", "recurrence", "change", "last_change", "width", "lag"],
]
ONE_VIEW = [list(dict.fromkeys(plane for view in VIEWS for plane in view))]

_COMMON: dict[str, Any] = {"views": ONE_VIEW, "lags": (1, 2, 3), "image_size": None}
_DEFAULT = {
    "images": "band",
    "kernel": ["K1", "K2", UPPER_BOUND_KERNEL, LOWER_BOUND_KERNEL],
    "views": VIEWS,
    "threshold": None,
    "sharpness": None,
    "backbone": "compact",
    "width": 32,
    "attention_maps": 8,
    "feature_scale": None,
    "members": 4,
    "filters": 2048,
    "autoregression": 4,
    "label_smoothing": 0.1,
    "centre_weight": 0.0,
    "augmentation": 0.0,
    "crop": 16,
    "optimizer": "muon",
    "learning_rate": 1e-2,
}
_NETWORKS_ONLY = {"filters": 0, "autoregression": 0}
_PAPER = _NETWORKS_ONLY | {
    "images": "recurrence",
    "kernel": "K5",
    "threshold": math.pi / 18,
    "sharpness": None,
    "backbone": "convnet",
    "width": 32,
    "attention_maps": 32,
    "feature_scale": 100.0,
    "members": 1,
    "label_smoothing": 0.0,
    "centre_weight": 1.0,
    "augmentation": 1.0,
    "crop": None,
    "epochs": 20,
    "batch_size": 12,
    "optimizer": "sgd",
    "learning_rate": 1e-3,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": _DEFAULT,
    "fast": _DEFAULT | {"views": ONE_VIEW, "filters": 1024, "learning_rate": 2e-2},
    "paper": _PAPER,
    "adaptive": _PAPER | {"images": "adaptive", "kernel": "K1", "sharpness": 10.0},
}
_EXTERNAL_BACKBONE_DEFAULTS = {
    "views": ONE_VIEW,
    "members": 1,
    "crop": None,
    "batch_size": 32,
    "learning_rate": 1e-3,
}
_STEP_COUNT_WITHOUT_MUON = 1000


def resolve_settings(
    user_settings: Settings, shape: tuple[int, ...], is_forecast: bool = False
) -> Settings:
    """Return validated settings without "auto", for series of `shape` (n, d, T, 2)."""
    sample_count, variable_count, length, _ = shape
    preset = user_settings.preset
    validate_choice("preset", preset, tuple(PRESETS))
    user_params = {name: v for name, v in user_settings.values().items() if not is_auto(v)}
    params = _COMMON | PRESETS[preset]
    params["recency"] = (
        FORECAST_RECENCY_STEP_COUNT if is_forecast and preset in OPTIMIZER_STEP_COUNTS else 0
    )
    backbone = user_params.get("backbone", params["backbone"])
    if backbone != "compact" and params["optimizer"] == "muon":
        params["optimizer"] = "adamw"  # Muon trains only the batched layers
    if backbone not in BUILT_IN_BACKBONES:
        params["image_size"] = max(96, min(length, 224))
        params |= _EXTERNAL_BACKBONE_DEFAULTS if preset in OPTIMIZER_STEP_COUNTS else {}
    if user_params.get("images", "band") != "band":
        # A crop of a square image would hide its long lags from training.
        params |= {"crop": None, "batch_size": params.get("batch_size", 16)}
    if user_settings.loss != "cross_entropy":
        params["label_smoothing"] = 0.0
    if user_settings.rate is not None:
        params["threshold"] = None
    if sample_count > MAX_SAMPLES_FOR_ALL_FILTERS:
        params["filters"] //= 2
    if variable_count > MAX_VARIABLES_FOR_AUTOREGRESSION:
        params["autoregression"] = 0
    if (params | user_params)["members"] == 1:
        params |= _NETWORKS_ONLY  # no series is held out, on which to weight the views

    settings = Settings(**params | user_params)
    validate_settings(settings)
    if settings.images in LAYOUTS and is_single_kernel(settings.kernel):
        settings.kernel = [settings.kernel]
    _resolve_batch_size_and_epochs(settings, sample_count * settings.count_crops_per_series(length))
    return settings


def _resolve_batch_size_and_epochs(settings: Settings, crop_count: int) -> None:
    """Give small datasets more epochs and large ones larger batches, to bound the step count."""
    if is_auto(settings.batch_size):
        settings.batch_size = min(max(crop_count // 300, MIN_BATCH_SIZE), MAX_BATCH_SIZE)
    if is_auto(settings.epochs):
        step_count = OPTIMIZER_STEP_COUNTS[settings.preset]
        max_epochs = step_count // 4
        if settings.optimizer != "muon" and settings.preset == "default":
            step_count = _STEP_COUNT_WITHOUT_MUON
        batch_count = math.ceil(crop_count / settings.batch_size)
        settings.epochs = min(max(round(step_count / batch_count), 1), max_epochs)
