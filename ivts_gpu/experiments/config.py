"""The sizes of the experiments."""

import math
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class ExperimentConfig:
    """The defaults are the paper's sizes, with networks that fit two cores."""

    seed: int = 0
    per_class: int = 500
    ceiling_per_class: int = 10_000
    backbone: str = "convnet"
    full_size: bool = False  # use the WS-DAN size of the `paper` preset
    epochs: int = 3
    data_epochs: int = 30  # prepared datasets have fewer and smaller images
    default_epochs: int | None = None  # None lets the default classifier choose
    peer_effort: float = 1.0
    risk_pool: int = 10_000

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            minimum = {"seed": 0, "per_class": 5, "peer_effort": 0.001}.get(field.name, 1)
            if type(value) in (int, float) and not minimum <= value < math.inf:
                raise ValueError(
                    f"`{field.name}` must be finite and at least {minimum}, got {value}"
                )


QUICK_SETTINGS: dict[str, Any] = {
    "per_class": 50,
    "ceiling_per_class": 1000,
    "epochs": 1,
    "data_epochs": 3,
    "default_epochs": 2,
    "peer_effort": 0.1,
    "risk_pool": 1000,
}
