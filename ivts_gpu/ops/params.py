"""The validated parameters of one imaging call, which every backend takes."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import torch
from torch import Tensor

# csrc/common/params.h defines these enums with the same values.


class OutputKind(IntEnum):
    DISTANCE = 0
    HARD = 1
    SMOOTH = 2
    STRAIGHT_THROUGH = 3
    THRESHOLD = 4


class MetricKind(IntEnum):
    """The distance between two intervals."""

    QUADRATIC = 0
    HAUSDORFF = 1


class NormKind(IntEnum):
    """The norm that combines the distances at a trajectory's lags."""

    EUCLIDEAN = 0
    MAXIMUM = 1
    MANHATTAN = 2


TENSOR_FIELD_COUNT = 5


class PlotParams(NamedTuple):
    """The operator's arguments, in order. The tensors come first; an axis of length 1 broadcasts.

    The dispatcher passes the enums as plain integers.
    """

    x: Tensor  # (n, d, T, 2), float32 or float64: the rows
    other: Tensor | None  # (n, d, T', 2): the columns; x if None
    kernel: Tensor  # (n, channels, 2, 2)
    threshold: Tensor  # (n, channels, d): thresholds, or float64 rates in a THRESHOLD call
    sharpness: Tensor  # (n, 1, 1)
    metric_kinds: Sequence[int]  # a MetricKind for each kernel, or one for all
    output_kind: int  # an OutputKind
    is_joint: bool
    channel_count: int  # 0 if the result has no channel axis
    dimension: int
    time_delay: int
    size: Sequence[int]  # (height, width) after pooling, or empty
    dtype: torch.dtype
    norm_kind: int = 0  # a NormKind
    theiler_window: int = 0  # pairs with |row − column| < theiler_window count as missing

    def replace(self, **changes: Any) -> "PlotParams":
        """Return a copy with `changes`. Unlike `_replace`, torch.compile can trace it."""
        fields = zip(PlotParams._fields, self, strict=True)
        return PlotParams(*[changes.get(name, value) for name, value in fields])  # type: ignore[arg-type]

    @property
    def tensors(self) -> list[Tensor]:
        return [field for field in self[:TENSOR_FIELD_COUNT] if isinstance(field, Tensor)]

    @property
    def column_series(self) -> Tensor:
        return self.x if self.other is None else self.other

    @property
    def row_count(self) -> int:
        return self.x.shape[2] - (self.dimension - 1) * self.time_delay

    @property
    def column_count(self) -> int:
        return self.column_series.shape[2] - (self.dimension - 1) * self.time_delay

    @property
    def shape(self) -> tuple[int, ...]:
        """The result's shape: (n, [channels], [d], [height, width])."""
        n, d, _, _ = self.x.shape
        shape: tuple[int, ...] = (n, self.channel_count) if self.channel_count else (n,)
        if self.output_kind == OutputKind.THRESHOLD:
            return (*shape, d)
        if not self.is_joint:
            shape = (*shape, d)
        return (*shape, *(self.size or (self.row_count, self.column_count)))

    @property
    def full_shape(self) -> tuple[int, ...]:
        """`shape` with all five axes present."""
        n, d, _, _ = self.x.shape
        if self.output_kind == OutputKind.THRESHOLD:
            return (n, self.channel_count or 1, d, 1, 1)
        return (n, self.channel_count or 1, 1 if self.is_joint else d, *self.shape[-2:])

    @property
    def needs_gradient(self) -> bool:
        return torch.is_grad_enabled() and any([t.requires_grad for t in self.tensors])  # noqa: C419
