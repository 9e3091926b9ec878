"""Allocates results: rejects those that cannot fit, and reuses large CPU buffers."""

import ctypes
import math
import mmap
import sys
from collections import deque
from collections.abc import Callable, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import reduce_storage

from ivts_gpu.utils.memory import get_available_bytes

from .torch_internals import CAN_MOVE_STORAGE, move_storage

_MIN_BYTES_FOR_CHECK = 2**28  # the query takes tens of microseconds

# Page faults on a new buffer cost more than the kernels' stores, so the last freed result in this
# range is cached. malloc already reuses smaller buffers.
MIN_CACHED_BYTES, _MAX_CACHED_BYTES = 2**25, 2**30
_IS_CACHE_SUPPORTED = sys.platform == "linux" and CAN_MOVE_STORAGE
_libc: Any = ctypes.CDLL(None) if _IS_CACHE_SUPPORTED else None
_cached_storage: deque[UntypedStorage] = deque(maxlen=1)
# Linux's values: `mmap` lacks the constants if Python was built with old kernel headers.
_MADV_FREE, _MADV_HUGEPAGE = 8, 14


class _ReusableStorage(UntypedStorage):
    """Moves its memory to the cache when the last tensor that views it is freed."""

    def clone(self) -> UntypedStorage:
        # torch's copying and pickling require this exact type.
        return UntypedStorage(self.nbytes(), device=self.device).copy_(self)

    def __reduce__(self) -> Any:
        return self.clone().__reduce__()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # `Tensor.numpy` makes a storage non-resizable, and other processes may map a shared one.
        if is_finalizing() or not self.resizable() or self.is_shared():
            return
        # The OS may reclaim the pages under memory pressure. If it cannot, they are not cached.
        if MIN_CACHED_BYTES <= self.nbytes() <= _MAX_CACHED_BYTES and _call_madvise(
            self, _MADV_FREE
        ):
            _cached_storage.append(move_storage(self, UntypedStorage))


ForkingPickler.register(_ReusableStorage, reduce_storage)


def allocate(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return an uninitialized tensor, as `torch.empty` does."""
    required_bytes = math.prod(shape) * dtype.itemsize
    if required_bytes < MIN_CACHED_BYTES:
        return torch.empty(*shape, dtype=dtype, device=device)
    is_reusable = _IS_CACHE_SUPPORTED and device.type == "cpu"
    storage = _acquire_cached_storage(required_bytes) if is_reusable else None
    if storage is None:
        check_available_memory(shape, dtype, device)
        if not is_reusable or required_bytes > _MAX_CACHED_BYTES:
            return torch.empty(shape, dtype=dtype, device=device)
        storage = _ReusableStorage(required_bytes, device=device)
        _call_madvise(storage, _MADV_HUGEPAGE)
    return torch.empty(0, dtype=dtype, device=device).set_(storage, 0, shape)  # type: ignore


def release_memory() -> None:
    """Free the CPU buffer that is cached for the next large result.

    Examples:
        >>> import ivts_gpu as iv
        >>> iv.release_memory()
    """
    _cached_storage.clear()


def _acquire_cached_storage(required_bytes: int) -> UntypedStorage | None:
    """Return the cached memory if it has `required_bytes`, and otherwise free it."""
    try:
        storage = _cached_storage.pop()
    except IndexError:
        return None
    # `torch.save` would write the stale tail of a larger storage.
    return move_storage(storage, _ReusableStorage) if storage.nbytes() == required_bytes else None


def _call_madvise(storage: UntypedStorage, advice: int) -> bool:
    """Call madvise on the pages that lie entirely in `storage`, and return True on success."""
    head_bytes = -storage.data_ptr() % mmap.PAGESIZE
    length = (storage.nbytes() - head_bytes) // mmap.PAGESIZE * mmap.PAGESIZE
    address = ctypes.c_void_p(storage.data_ptr() + head_bytes)
    return _libc.madvise(address, ctypes.c_size_t(length), advice) == 0


def check_available_memory(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> None:
    if torch.compiler.is_compiling():
        return
    required_bytes = math.prod(shape) * dtype.itemsize
    if required_bytes <= _MIN_BYTES_FOR_CHECK:
        return
    if required_bytes > (available := _get_available_bytes(device)):
        raise MemoryError(
            f"the result would be {tuple(shape)} {dtype}, {required_bytes / 1e9:,.1f} GB, but "
            f"{device} has {available / 1e9:,.1f} GB available. Pass fewer series at a time. "
            "Images can also be shrunk with size=, and hard ones with dtype=uint8."
        )


def _get_available_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        # Below this, torch's allocator raises its own error.
        return torch.cuda.get_device_properties(device).total_memory
    return get_available_bytes() if device.type == "cpu" else math.inf
