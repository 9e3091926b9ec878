"""The contents of a model file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from ivts_gpu.models.backbones import TimmFeatures
from ivts_gpu.models.ensemble import EnsembleClassifier
from ivts_gpu.training import serialization
from ivts_gpu.training.build import build_network
from ivts_gpu.training.migration import FORMAT_1_SETTINGS, migrate_state
from ivts_gpu.training.settings import Settings
from ivts_gpu.training.torch_state import isolate_torch_state
from ivts_gpu.training.training_period import TrainingPeriod
from ivts_gpu.utils.files import StrPath

if TYPE_CHECKING:
    from ivts_gpu.training.classifier import IntervalClassifier


def save_model(model: "IntervalClassifier", path: StrPath) -> None:
    classes, class_dtype = serialization.encode_array(model.classes_)
    backbones = [module for module in model.network_.modules() if isinstance(module, TimmFeatures)]
    header = {
        "given": encode_settings(model),
        "settings": encode_settings(model.settings_),
        "classes": classes,
        "class_dtype": class_dtype,
        "shape": model.shape_,
        "variables": model.variables_,
        "preparation": model.preparation_,
        "training_period": model.training_period_ and model.training_period_.to_json(),
        "converts_layout": all(backbone.converts_layout for backbone in backbones),
        "history": model.history_,
        "held_out_accuracy": model.held_out_accuracy_,
    }
    serialization.write_file(path, "model", header, model.network_.state_dict())


def load_model(model: "IntervalClassifier", path: StrPath, backbone: nn.Module | None) -> None:
    """Set the settings and the fitted attributes of `model` from a file, on the CPU."""
    header, tensors = serialization.read_file(path, "model")
    user_params, params = (_decode_settings(header[key]) for key in ("given", "settings"))
    if params["backbone"] == serialization.CUSTOM_BACKBONE_TAG:
        if backbone is None:
            raise ValueError(
                f"{path} was trained with an nn.Module as its backbone, and stores no code; "
                "pass the same kind of module as IntervalClassifier.load(..., backbone=)"
            )
        user_params["backbone"] = params["backbone"] = backbone
    params.setdefault("recency", 0)  # absent from earlier files
    if header["format"] == 1:
        params |= FORMAT_1_SETTINGS
    model.set_params(**user_params)
    model.settings_, model.shape_ = Settings(**params), tuple(header["shape"])
    model.n_features_in_ = model.shape_[1]
    model.classes_ = serialization.decode_array(header["classes"], header["class_dtype"])
    model.variables_, model.history_ = header["variables"], header["history"]
    model.preparation_ = header.get("preparation")
    period = header.get("training_period")
    model.training_period_ = TrainingPeriod.from_json(period) if period else None
    model.held_out_accuracy_ = header["held_out_accuracy"]
    with isolate_torch_state(torch.device("cpu"), 0):
        settings = replace(model.settings_, pretrained=False)
        converts_layout = header.get("converts_layout", False)
        variable_count, length = model.shape_
        network = build_network(
            settings, variable_count, length, len(model.classes_), converts_layout
        )
        try:
            if header["format"] == 1:
                tensors = migrate_state(tensors, network, settings.backbone == "compact")
            _load_state(network, tensors)
        except RuntimeError as error:
            raise ValueError(f"the weights in {path} do not match the network: {error}") from error
    model.network_ = network.eval()


def encode_settings(settings: Settings) -> dict[str, Any]:
    """Return `settings` for JSON, whose object keys could not preserve the types of labels."""
    params = settings.values()
    if isinstance(weights := params["class_weight"], Mapping):
        params["class_weight"] = [
            *serialization.encode_array(np.array([*weights])),
            [*weights.values()],
        ]
    return params


def _decode_settings(params: dict[str, Any]) -> dict[str, Any]:
    if isinstance(params["class_weight"], list):
        labels, dtype, weights = params["class_weight"]
        pairs = zip(serialization.decode_array(labels, dtype), weights, strict=True)
        return params | {"class_weight": dict(pairs)}
    return params


def _load_state(network: EnsembleClassifier, tensors: dict[str, Tensor]) -> None:
    # The checksum of format 1 omits the dtypes, and `load_state_dict` would cast silently.
    for name, expected in network.state_dict().items():
        actual = tensors.get(name, expected)
        if actual.is_floating_point() != expected.is_floating_point():
            raise RuntimeError(f"{name} must have dtype {expected.dtype}, got {actual.dtype}")
    network.load_state_dict(tensors)
