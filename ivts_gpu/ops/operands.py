"""Parses the kernel, threshold, rate and sharpness arguments into the tensors of PlotParams."""

import math
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .array_interop import Array, convert_to_floats, get_full_support_device
from .params import MetricKind
from .torch_internals import is_eager

KERNELS = {
    "K1": ((0.25, -0.25), (-0.25, 0.25)),
    "K2": ((1.0, 1.0), (1.0, 1.0)),
    "K3": ((0.5, 0.25), (0.25, 0.5)),
    "K4": ((1.0, 0.0), (0.0, 1.0)),
    "K5": ((2.0, 1.0), (1.0, 1.0)),
}
# Distances that are not quadratic forms. Their entries in the kernel tensor are not read.
OTHER_METRICS = {"hausdorff": MetricKind.HAUSDORFF}
# A CUDA launch carries this many host values for each operand: kMaxInlineValues in params.h.
MAX_INLINE_VALUES = 64

Kernel = Any  # a name, a 2×2 array, a list of those, or a (channels, 2, 2) array


def make_constant_tensor(values: tuple[Any, ...], dtype: torch.dtype, x: Tensor) -> Tensor:
    """Convert nested numbers. In eager mode the tensor stays on the host, to be passed by value."""
    if is_eager():
        return _make_host_constant(values, dtype)
    return torch.tensor(values, dtype=dtype, device=get_full_support_device(x.device))


@lru_cache(maxsize=256)
def _make_host_constant(values: tuple[Any, ...], dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device="cpu")


def parse_kernel(kernel: Kernel, x: Tensor) -> tuple[Tensor, tuple[int, ...], int]:
    """Return the (1, channels, 2, 2) matrices, their metric kinds, and the `channel_count`."""
    if isinstance(kernel, str):
        matrix, metric = _get_named_kernel(kernel)
        return make_constant_tensor(((matrix,),), x.dtype, x), (metric,), 0
    if not isinstance(kernel, (list, tuple)) or _is_matrix(kernel):
        matrices = _parse_matrices(kernel, x)
        channels = len(matrices) if matrices.ndim == 3 else 0
        return matrices.reshape(1, -1, 2, 2), (MetricKind.QUADRATIC,), channels
    if not 0 < len(kernel) <= MAX_INLINE_VALUES:
        raise ValueError(f"kernel lists {len(kernel)} kernels; list 1 to {MAX_INLINE_VALUES}.")
    if all(isinstance(item, str) for item in kernel):
        named, metrics = zip(*[_get_named_kernel(name) for name in kernel], strict=True)
        return make_constant_tensor((named,), x.dtype, x), metrics, len(kernel)
    parts = [parse_kernel(item, x) for item in kernel]
    if any(channels for _, _, channels in parts):
        raise ValueError("kernel is a list that holds several kernels in one item; flatten it.")
    tensors = [part[0] for part in parts]
    if len({tensor.device for tensor in tensors}) > 1:
        tensors = [tensor.to(x.device, non_blocking=True) for tensor in tensors]
    return torch.cat(tensors, 1), tuple(part[1][0] for part in parts), len(kernel)


def parse_threshold(threshold: Array, x: Tensor) -> tuple[Tensor, int]:
    """Return thresholds that broadcast to (n, channels, d), and the `channel_count`."""
    if isinstance(threshold, (float, int, Real)):
        return make_constant_tensor((((_validate_threshold(threshold),),),), x.dtype, x), 0
    thresholds = _convert_operand(threshold, "threshold", x)
    if _can_read_without_sync(thresholds) and thresholds.numel():
        _validate_threshold(thresholds.min().item())
    shape = (1, 1, *thresholds.shape)
    samples, channels, variables = shape[-3:] if thresholds.ndim == 3 else (shape[-2], 1, shape[-1])
    n, d = x.shape[:2]
    is_broadcastable = (samples == 1 or samples == n) and (variables == 1 or variables == d)
    if thresholds.ndim > 3 or not is_broadcastable or channels == 0:
        raise ValueError(
            f"threshold has shape {tuple(thresholds.shape)}, which does not broadcast to (n, d) = "
            f"({n}, {d}). For one threshold per sample use threshold[:, None]; for one image per "
            "threshold use sweep=, or the shape (n, channels, d)."
        )
    # As in a comparison in torch, a list or a scalar takes the dtype of the distances.
    is_exact = thresholds.ndim > 0 and not isinstance(threshold, (list, tuple))
    narrowed = _round_down(thresholds, x.dtype) if is_exact else thresholds.to(x.dtype)
    return narrowed.reshape(samples, channels, variables), channels if thresholds.ndim == 3 else 0


def parse_sweep(sweep: Array, x: Tensor) -> tuple[Tensor, int]:
    """Return one threshold for each channel, and the `channel_count`."""
    if isinstance(sweep, (list, tuple)) and sweep and all(isinstance(v, Real) for v in sweep):
        return make_constant_tensor(
            (tuple((_validate_threshold(v),) for v in sweep),), x.dtype, x
        ), len(sweep)
    thresholds = _convert_operand(sweep, "sweep", x)
    if thresholds.ndim != 1 or len(thresholds) == 0:
        raise ValueError(
            f"sweep has shape {tuple(thresholds.shape)}; pass a flat list of thresholds."
        )
    return parse_threshold(thresholds.to(x.dtype).reshape(1, -1, 1), x)


def parse_rate(rate: Any, x: Tensor) -> tuple[Tensor, int]:
    """Return the (1, channels, 1) float64 rates, and the `channel_count`."""
    if isinstance(rate, Tensor) and rate.requires_grad:
        raise TypeError("rate has no gradient, as it selects a rank; learn a threshold instead.")
    rate = rate.tolist() if isinstance(rate, (Tensor, np.ndarray, np.generic)) else rate
    is_list = isinstance(rate, (list, tuple))
    rates = rate if is_list else (rate,)
    if not rates or not all(isinstance(r, (float, int)) and 0 < r <= 1 for r in rates):
        raise ValueError(f"rate is {rate!r}; pass the fraction of pairs in (0, 1], as 0.1 for 10%.")
    thresholds = make_constant_tensor((tuple((r,) for r in rates),), torch.float64, x)
    return thresholds, len(rates) if is_list else 0


def parse_sharpness(sharpness: Array, x: Tensor) -> Tensor:
    if isinstance(sharpness, (float, int, Real)):
        return make_constant_tensor((((_validate_sharpness(sharpness),),),), x.dtype, x)
    tensor = _convert_operand(sharpness, "sharpness", x)
    if tensor.numel() != 1:
        raise ValueError(f"sharpness has shape {tuple(tensor.shape)}; pass one number.")
    if _can_read_without_sync(tensor):
        _validate_sharpness(tensor.item())
    return tensor.to(x.dtype).reshape(1, 1, 1)


def _get_named_kernel(name: str) -> tuple[tuple[tuple[float, float], ...], int]:
    if name in KERNELS:
        return KERNELS[name], MetricKind.QUADRATIC
    if name in OTHER_METRICS:
        return KERNELS["K4"], OTHER_METRICS[name]
    names = ", ".join(map(repr, [*KERNELS, *OTHER_METRICS]))
    raise ValueError(f"kernel is {name!r}; choose one of {names}, or pass a 2×2 matrix.")


def _is_matrix(items: Any) -> bool:
    """Return True for the rows of one matrix, and False for a list of kernels."""
    first = items[0] if items else ""
    if isinstance(first, (list, tuple)):
        return not first or isinstance(first[0], (float, int, Real))
    return not isinstance(first, str) and getattr(first, "ndim", 0) < 2


def _parse_matrices(kernel: Kernel, x: Tensor) -> Tensor:
    matrices = _convert_operand(kernel, "kernel", x)
    if matrices.ndim not in (2, 3) or matrices.shape[-2:] != (2, 2) or len(matrices) == 0:
        raise ValueError(
            f"kernel has shape {tuple(matrices.shape)}; pass a name such as 'K5', a 2×2 matrix, "
            "or several as a list or as (channels, 2, 2)."
        )
    if _can_read_without_sync(matrices):
        for a, b, b_transposed, c in matrices.reshape(-1, 4).tolist():
            description = f"kernel is {[[a, b], [b_transposed, c]]}"
            if not math.isfinite(a + b + b_transposed + c):
                raise ValueError(f"{description}; its entries must be finite.")
            if abs(b - b_transposed) > 1e-6 * max(abs(a), abs(b), abs(c)):
                raise ValueError(f"{description}, which is not symmetric; pass (K + K.T) / 2.")
    return matrices.to(x.dtype)


def _convert_operand(values: Array, name: str, x: Tensor) -> Tensor:
    if isinstance(values, (list, tuple)) and torch.compiler.is_compiling():
        return torch.tensor(values, dtype=torch.float64, device=get_full_support_device(x.device))
    tensor = convert_to_floats(values, name)
    if tensor.device.type != "cpu" and tensor.device != x.device:
        raise ValueError(f"{name} is on {tensor.device} but x is on {x.device}; move one of them.")
    return tensor


def _can_read_without_sync(tensor: Tensor) -> bool:
    """Return True for a plain host tensor that is not being learned."""
    return is_eager() and type(tensor) is Tensor and tensor.is_cpu and not tensor.requires_grad


def _round_down(thresholds: Tensor, dtype: torch.dtype) -> Tensor:
    """Narrow thresholds so that `distance <= threshold` keeps its result."""
    narrowed = thresholds.to(dtype)
    if narrowed.itemsize >= thresholds.itemsize:
        return narrowed
    value = narrowed.detach()
    step = value - torch.nextafter(value, torch.full_like(value, -math.inf))
    return narrowed - torch.where((value > thresholds) & value.isfinite(), step, 0)


def _validate_threshold(value: Any) -> float:
    if not value >= 0:
        raise ValueError(f"threshold is {value}; it is a distance, so it must be 0 or more.")
    return float(value)


def _validate_sharpness(value: Any) -> float:
    if not 0 < value < math.inf:
        raise ValueError(
            f"sharpness is {value}; it must be positive and finite. Omit it for a hard image."
        )
    return float(value)
