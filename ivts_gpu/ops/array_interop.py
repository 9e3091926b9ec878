"""Converts between torch, NumPy and CuPy arrays, without a copy where the layout allows."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ivts_gpu.utils.masks import fill_masked

from .allocator import MIN_CACHED_BYTES

Array = Any  # a torch tensor, a NumPy or CuPy array, a Dataset, or nested lists

_NARROW_FLOATS = (torch.float16, torch.bfloat16)
_LIMITED_DEVICE_TYPES = ("mps",)  # no float64, and adaptive pooling only of divisible sizes


def is_cupy(array: Array) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def enter_cupy_stream(array: Array) -> AbstractContextManager[Any]:
    """Make CuPy's current stream on the array's device torch's as well, for a CuPy array."""
    if not is_cupy(array):
        return nullcontext()
    device = array.device.id
    pointer = sys.modules["cupy"].cuda.get_current_stream(device).ptr
    if pointer == 0:
        return torch.cuda.stream(torch.cuda.default_stream(device))
    return torch.cuda.stream(torch.cuda.ExternalStream(pointer, device))


def get_full_support_device(device: torch.device) -> torch.device:
    """Return `device`, or the CPU if `device` lacks float64 and general adaptive pooling."""
    return torch.device("cpu") if device.type in _LIMITED_DEVICE_TYPES else device


def convert_to_floats(array: Array, name: str) -> Tensor:
    """Return `array` as a tensor of its compute dtype: float32 or float64."""
    tensor = array if isinstance(array, Tensor) else _convert_to_tensor(array, name)
    dtype = tensor.dtype
    if dtype is torch.float32 or dtype is torch.float64:
        return tensor
    if dtype.is_complex or dtype is torch.bool:
        raise _make_dtype_error(name, dtype)
    return tensor.to(torch.float32 if dtype in _NARROW_FLOATS else torch.float64)


def convert_to_batch(array: Array, name: str = "x") -> Tensor:
    """Return `array` as an (n, d, T, 2) tensor of float32 or float64."""
    batch = convert_to_floats(array, name)
    shape = batch.shape
    if len(shape) == 4 and shape[3] == 2 and shape[1] > 0:
        return batch
    if len(shape) == 3 and shape[2] == 2:
        return batch.unsqueeze(1)
    raise ValueError(
        f"{name} has shape {tuple(shape)}, but a batch is (n, d, T, 2) with d >= 1, or (n, T, 2), "
        "with [lower, upper] last. Join the bounds with np.stack([lower, upper], axis=-1); for "
        f"point values use np.stack([{name}, {name}], axis=-1); for one series use {name}[None]."
    )


def convert_output(out: Array) -> Tensor:
    """Return a tensor that shares the memory of `out`."""
    if isinstance(out, Tensor):
        return out
    if not (isinstance(out, np.ndarray) or is_cupy(out)):
        raise TypeError(f"out is a {type(out).__name__}; pass a torch, NumPy or CuPy array.")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only; pass a writable array.")
    if any(stride < 0 for stride in out.strides):
        raise ValueError(f"out has strides {out.strides}; pass an array with non-negative strides.")
    return torch.from_dlpack(out)


def convert_to_input_type(result: Tensor, original: Array) -> Array:
    """Return `result` as the kind of array that `original` is."""
    if isinstance(original, Tensor):
        return result
    if result.dtype is torch.bfloat16:
        raise TypeError("dtype is bfloat16, which only torch has; pass a tensor, or use float16.")
    if is_cupy(original):
        # `result` was computed on CuPy's stream, so a capsule needs no synchronization. Given a
        # tensor, CuPy passes that stream to `__dlpack__`, which rejects the per-thread default one.
        return sys.modules["cupy"].from_dlpack(torch.to_dlpack(result.detach()))
    if result.is_cpu and not result.requires_grad and result.nbytes >= MIN_CACHED_BYTES:
        return np.from_dlpack(result)  # after `numpy`, the allocator could not reuse the storage
    return result.numpy(force=True)


def _convert_to_tensor(array: Array, name: str) -> Tensor:
    if is_cupy(array):
        return torch.from_dlpack(sys.modules["cupy"].ascontiguousarray(array))
    datasets = sys.modules.get("ivts_gpu.data.dataset")
    if datasets is not None and isinstance(array, datasets.Dataset):
        array = array.x
    try:
        values = np.asarray(fill_masked(array))
    except ValueError as error:
        raise ValueError(
            f"{name} is not a rectangular array; pad series of unequal length with NaN."
        ) from error
    if values.dtype.kind not in "fiu":
        raise _make_dtype_error(name, values.dtype)
    is_narrow = values.dtype.kind == "f" and values.itemsize <= 4
    values = np.asarray(values, np.float32 if is_narrow else np.float64, order="C")
    if not values.flags.aligned or any(stride < 0 for stride in values.strides):
        values = values.copy()
    # from_numpy is faster, but warns about read-only arrays.
    return torch.from_numpy(values) if values.flags.writeable else torch.from_dlpack(values)


def _make_dtype_error(name: str, dtype: object) -> TypeError:
    return TypeError(f"{name} has dtype {dtype}; convert it to real floats or integers.")
