"""Validates the imaging functions' arguments, and converts them to PlotParams."""

import math
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from ivts_gpu.utils.validation import validate_integer

from . import operands
from .array_interop import Array, convert_to_batch
from .params import NormKind, OutputKind, PlotParams

Norm = Literal["euclidean", "maximum", "manhattan"]

DEFAULT_RATE = 0.1
MAX_LENGTH = 2**30  # time indices are 32-bit in the native kernels

_DTYPES = {
    "float32": torch.float32,
    "float64": torch.float64,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "uint8": torch.uint8,
    "bool": torch.bool,
}
_NORM_KINDS = {kind.name.lower(): kind for kind in NormKind}
_TORCH_DTYPES = tuple(_DTYPES.values())
_MIN_DISTANCES = {dtype: torch.finfo(dtype).tiny ** 0.5 for dtype in (torch.float32, torch.float64)}


def get_recurrence_kind(sharpness: Any, straight_through: bool) -> int:
    if sharpness is not None:
        return OutputKind.STRAIGHT_THROUGH if straight_through else OutputKind.SMOOTH
    if straight_through:
        raise ValueError("straight_through=True needs a sharpness for its gradient, such as 5.")
    return OutputKind.HARD


def build_plot_params(
    output_kind: int,
    x: Array,
    other: Array | None,
    kernel: operands.Kernel,
    dimension: int,
    time_delay: int,
    norm: str = "euclidean",
    theiler_window: int = 0,
    size: Any = None,
    dtype: Any = None,
    rate: Any = None,
    threshold: Array | None = None,
    sweep: Array | None = None,
    sharpness: Array | None = None,
    joint: bool = False,
) -> tuple[PlotParams, PlotParams | None]:
    """Return the parameters, and those that compute their thresholds if they are by rate."""
    dimension = validate_integer("dimension", dimension)
    time_delay = validate_integer("time_delay", time_delay)
    series = _validate_series(x, "x", dimension, time_delay)
    if other is not None:
        series, other = _promote_series_pair(
            series, _validate_series(other, "other", dimension, time_delay)
        )
    norm_kind = parse_norm(norm)
    if dimension == 1:
        time_delay, norm_kind = 1, NormKind.EUCLIDEAN
    matrices, metric_kinds, kernel_channel_count = operands.parse_kernel(kernel, series)

    if (threshold is not None) + (sweep is not None) + (rate is not None) > 1:
        raise ValueError("threshold, sweep and rate each set the thresholds; set only one.")
    is_by_rate = output_kind != OutputKind.DISTANCE and threshold is None and sweep is None
    if is_by_rate:
        thresholds, channel_count = operands.parse_rate(
            DEFAULT_RATE if rate is None else rate, series
        )
        if joint and series.shape[1] > 1:
            thresholds = thresholds ** (1 / series.shape[1])
    elif sweep is not None:
        thresholds, channel_count = operands.parse_sweep(sweep, series)
    else:
        thresholds, channel_count = operands.parse_threshold(
            0 if threshold is None else threshold, series
        )
    if channel_count > 1 and kernel_channel_count > 1 and channel_count != kernel_channel_count:
        raise ValueError(
            f"{kernel_channel_count} kernels cannot be paired with {channel_count} thresholds "
            "or rates; pass as many of each, or one of either."
        )

    params = PlotParams(
        series,
        other,
        _move_operand_to_device(matrices, series),
        _move_operand_to_device(thresholds, series),
        _move_operand_to_device(
            operands.parse_sharpness(1 if sharpness is None else sharpness, series), series
        ),
        metric_kinds,
        output_kind,
        bool(joint),
        max(channel_count, kernel_channel_count),
        dimension,
        time_delay,
        () if size is None else validate_size(size),
        series.dtype if dtype is None else validate_dtype(dtype, output_kind, size),
        norm_kind,
        min(validate_integer("theiler_window", theiler_window, 0), MAX_LENGTH),
    )
    if is_by_rate and output_kind != OutputKind.THRESHOLD:
        return params, params.replace(
            output_kind=OutputKind.THRESHOLD, is_joint=False, size=(), dtype=series.dtype
        )
    return params, None


def check_out(out: Tensor, params: PlotParams) -> None:
    if out.shape != params.shape or out.dtype != params.dtype or out.device != params.x.device:
        raise ValueError(
            f"out is {tuple(out.shape)} {out.dtype} on {out.device}, but the result is "
            f"{params.shape} {params.dtype} on {params.x.device}; they must match."
        )
    if (params.needs_gradient and params.output_kind != OutputKind.HARD) or (
        out.requires_grad and torch.is_grad_enabled()
    ):
        raise ValueError("out= does not support autograd; omit it, or use torch.no_grad().")


def check_threshold_range(thresholds: Tensor, x: Tensor) -> None:
    """Raise ValueError if selected thresholds come from squares that overflowed or underflowed.

    Such distances all tie, which would set every pixel. Reading a GPU's would synchronise.
    """
    if not thresholds.is_cpu or len(thresholds) == 0:
        return
    smallest, largest = thresholds.aminmax()
    min_distance = _MIN_DISTANCES[x.dtype]
    is_out_of_range = largest.item() == math.inf
    if smallest.item() < min_distance:  # usually 0, from equal intervals
        magnitudes = x.detach().abs().nan_to_num_(0, 0).amax((2, 3))
        is_out_of_range |= bool(((magnitudes > 0) & (magnitudes < min_distance)).any())
    if is_out_of_range:
        raise ValueError(
            f"x has a series whose squared distances do not fit {x.dtype}: distances must be "
            f"from {min_distance:.0e} to {1 / min_distance:.0e}. Rescale x."
        )


def parse_norm(norm: str) -> NormKind:
    if not isinstance(norm, str) or norm not in _NORM_KINDS:
        raise ValueError(f"norm must be one of {', '.join(map(repr, _NORM_KINDS))}, got {norm!r}")
    return _NORM_KINDS[norm]


def _validate_series(array: Array, name: str, dimension: int, time_delay: int) -> Tensor:
    series = convert_to_batch(array, name)
    length, span = series.shape[2], (dimension - 1) * time_delay + 1
    if length < span:
        raise ValueError(
            f"a trajectory of dimension={dimension} and time_delay={time_delay} spans {span} "
            f"steps, but {name} has {length}; lower them, or pass longer series."
        )
    if isinstance(length, int) and not torch.compiler.is_compiling() and length > MAX_LENGTH:
        raise ValueError(
            f"{name} has {length} steps; split it into series of at most {MAX_LENGTH}."
        )
    return series


def _promote_series_pair(x: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    if other.shape[:2] != x.shape[:2] or other.device != x.device:
        raise ValueError(
            f"other is {tuple(other.shape)} on {other.device} and x is {tuple(x.shape)} on "
            f"{x.device}; they may differ in length only. Repeat one series to pair it with many."
        )
    dtype = torch.promote_types(x.dtype, other.dtype)
    return x.to(dtype), other.to(dtype)


def _move_operand_to_device(operand: Tensor, x: Tensor) -> Tensor:
    """Move `operand` to the device of `x`, unless a launch can pass it by value."""
    if x.is_cpu or (operand.numel() <= operands.MAX_INLINE_VALUES and not operand.requires_grad):
        return operand
    return operand.to(x.device, non_blocking=True)


def validate_size(size: Any) -> tuple[int, int]:
    sides = size if isinstance(size, (list, tuple)) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"size is {size!r}; pass one number, or (height, width).")
    height, width = validate_integer("size", sides[0]), validate_integer("size", sides[1])
    if max(height, width) > MAX_LENGTH:
        raise ValueError(f"size is {size!r}; a side has at most {MAX_LENGTH} pixels.")
    return height, width


def validate_dtype(dtype: Any, output_kind: int, size: Any) -> torch.dtype:
    if not isinstance(dtype, torch.dtype):
        dtype = _DTYPES.get(dtype if isinstance(dtype, str) else np.dtype(dtype).name, dtype)
    if not isinstance(dtype, torch.dtype) or dtype not in _TORCH_DTYPES:
        raise TypeError(f"dtype is {dtype}; choose one of {', '.join(_DTYPES)}.")
    if not dtype.is_floating_point and (output_kind != OutputKind.HARD or size is not None):
        raise ValueError(
            f"dtype is {dtype}, which holds only a hard image at full size; choose a floating "
            "type for distances, sharpness= or size=."
        )
    return dtype
