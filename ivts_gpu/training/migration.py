"""Conversion of format 1 models, which stored one module for each member, to format 2."""

import re
from collections import defaultdict

import torch
from torch import Tensor

from ivts_gpu.models.ensemble import EnsembleClassifier

# The settings that format 1 lacked, with the values that its models were trained with.
FORMAT_1_SETTINGS = {"filters": 0, "autoregression": 0, "label_smoothing": 0.0}

_IMAGER_RENAMES = {
    r"^imager\.offset": "imager.variable_scaler.offset",
    r"^imager\.unit": "imager.variable_scaler.scale",
    r"^imager\.gain": "imager.channel_scaler.inverse_std",
    r"^imager\.spread": "imager.std",
    r"^imager\.measures": "imager.encoders",
    r"\.typical$": ".median",
    r"\.last$": ".max_time_index",
}
_HEAD_RENAMES = {
    r"^attend\.0": "attention_head",
    r"^attend\.1": "attention_head.norm",
    r"^head\.": "head_",
}
_COMPACT_RENAMES = {
    r"^backbone\.0": "backbone.layers.0",
    r"^backbone\.1": "backbone.layers.0.norm",
    r"^backbone\.3": "backbone.layers.1",
    r"^backbone\.4": "backbone.layers.1.norm",
}


def migrate_state(
    tensors: dict[str, Tensor], network: EnsembleClassifier, is_compact: bool
) -> dict[str, Tensor]:
    """Return the state dict of `network` that is equivalent to the format 1 `tensors`."""
    state = {"log_prior": torch.zeros_like(network.log_prior)}
    member_tensors: dict[str, dict[int, Tensor]] = defaultdict(dict)
    view_channels = network.imager.view_channels
    for key, tensor in tensors.items():
        match = re.fullmatch(r"members\.(\d+)\.(\d+)\.(.+)", key)
        if match is None:
            if key == "imager.mean" and tensor.ndim:
                key = "imager.channel_scaler.mean"
            is_scale = key in ("imager.offset", "imager.unit")
            state[_rename_key(key, _IMAGER_RENAMES)] = tensor.flatten() if is_scale else tensor
            continue
        view, fold, name = int(match[1]), int(match[2]), match[3]
        member = fold * len(view_channels) + view
        if name.startswith("backbone.") and not is_compact:
            state[f"wsdan.backbone.members.{member}.{name.removeprefix('backbone.')}"] = tensor
            continue
        if name == "backbone.0.weight":
            tensor = _expand_channels(tensor, view_channels, view)
        member_tensors[_rename_key(name, _HEAD_RENAMES | _COMPACT_RENAMES)][member] = tensor
    return state | {
        f"wsdan.{name}": _join_member_tensors(name, each) for name, each in member_tensors.items()
    }


def _rename_key(name: str, renames: dict[str, str]) -> str:
    for pattern, replacement in renames.items():
        name = re.sub(pattern, replacement, name)
    return name


def _expand_channels(weight: Tensor, view_channels: list[list[int]], view: int) -> Tensor:
    """Convert a weight on the channels of one view to a weight on all channels."""
    expanded = weight.new_zeros(len(weight), max(map(max, view_channels)) + 1, 1, 1)
    return expanded.index_add_(1, torch.tensor(view_channels[view]), weight)


def _join_member_tensors(name: str, tensors: dict[int, Tensor]) -> Tensor:
    members = torch.stack([tensors[member] for member in sorted(tensors)])
    if name.endswith("num_batches_tracked"):
        return members[0]
    if ".norm." in name:
        return members.flatten()
    return members.flatten(2) if members.ndim == 5 else members  # 1×1 convolutions are matrices
