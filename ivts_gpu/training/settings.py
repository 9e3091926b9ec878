"""The classifier's settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from torch import nn

from ivts_gpu.ops.operands import Kernel
from ivts_gpu.utils.distributed import get_rank_and_world_size, has_process_group
from ivts_gpu.utils.files import StrPath

AUTO: Any = "auto"  # resolved from the preset and the data


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == AUTO


@dataclass(eq=False, kw_only=True)
class Settings:
    """The parameters that determine the result of a fit. `IntervalClassifier` describes each."""

    random_state: Any = None
    preset: str = "default"
    # Images
    images: str = AUTO
    kernel: Kernel = AUTO
    views: Sequence[Sequence[str]] = AUTO
    lags: Sequence[int] = AUTO
    threshold: float | None = AUTO
    rate: float | None = None
    sharpness: float | None = AUTO
    dimension: int = 1
    time_delay: int = 1
    image_size: int | None = AUTO
    # Networks
    backbone: str | nn.Module = AUTO
    pretrained: bool = True
    width: int = AUTO
    attention_maps: int = AUTO
    feature_scale: float | None = AUTO
    members: int = AUTO
    # Closed-form views
    filters: int = AUTO
    autoregression: int = AUTO
    recency: int = AUTO
    # Training
    loss: str = "cross_entropy"
    label_smoothing: float = AUTO
    class_weight: str | Mapping[Any, float] | None = None
    centre_weight: float = AUTO
    augmentation: float = AUTO
    crop: int | None = AUTO
    epochs: int = AUTO
    early_stopping: int | None = None
    batch_size: int = AUTO
    optimizer: str = AUTO
    learning_rate: float = AUTO

    def values(self) -> dict[str, Any]:
        """Return the settings by name."""
        return {field.name: getattr(self, field.name) for field in fields(Settings)}

    def get_crop_length(self, length: int) -> int:
        """Return the number of steps in one training image, for series of `length`."""
        return min(self.crop or length, length)

    def count_crops_per_series(self, length: int) -> int:
        """Return the crops of each series in an epoch: as many as would cover it."""
        return math.ceil(length / self.get_crop_length(length))


@dataclass(eq=False, kw_only=True)
class Runtime:
    """Where and how a fit runs. A model file stores none of this."""

    device: Any = "auto"
    mixed_precision: bool = AUTO
    cuda_graph: bool = True
    distributed: bool = False
    checkpoint: StrPath | None = None
    verbose: bool = False

    def get_rank_and_world_size(self) -> tuple[int, int]:
        """Return the values of the process group if `distributed`, else (0, 1)."""
        if not self.distributed:
            return 0, 1
        if not has_process_group():
            raise ValueError("distributed is True; call torch.distributed.init_process_group first")
        return get_rank_and_world_size()
