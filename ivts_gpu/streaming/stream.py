"""Imaging a dataset one batch at a time, within a memory budget."""

import hashlib
import inspect
import os
import pickle
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from ivts_gpu import __version__
from ivts_gpu.data.dataset import Dataset
from ivts_gpu.imaging.recurrence import recurrence_plot
from ivts_gpu.streaming.hashing import hash_object
from ivts_gpu.streaming.source import compute_crc, map_series
from ivts_gpu.utils.distributed import choose_local_device, get_rank_and_world_size
from ivts_gpu.utils.files import StrPath

LIVE_BATCH_COUNT = 3  # one being imaged, one being copied, one being used
_MAX_BATCH_BYTES = 16 << 20  # larger batches are no faster

Batch = tuple[slice, np.ndarray]


class ImageStream:
    """Iterate over `(windows, images)`: a slice of the dataset, and its images in NumPy.

    Under `torchrun`, each process iterates over its own shard.

    Args:
        data: The path of an `.npz`, a Dataset, or an array of series, which may be mapped.
        function: Makes a tensor of images from a tensor of series (n, d, T, 2), for any n from 0.
        memory: The maximum number of bytes for batches.
        device: "auto", "cpu", "cuda" or "cuda:N".
        options: Keywords for `function`.

    Raises:
        ValueError: If `data` is corrupt, or one image does not fit in `memory`.

    Examples:
        >>> stream = iv.ImageStream(np.zeros((5, 30, 2)), rate=0.2, device="cpu")
        >>> [(windows, images.shape) for windows, images in stream]
        [(slice(0, 5, None), (5, 30, 30))]
    """

    def __init__(
        self,
        data: StrPath | Dataset | np.ndarray | torch.Tensor,
        function: Callable[..., torch.Tensor] = recurrence_plot,
        *,
        memory: float = 256e6,
        device: str = "auto",
        **options: Any,
    ) -> None:
        self._crc: int | None = None
        if isinstance(data, str | os.PathLike):
            self.x, self._crc = map_series(data)
        elif isinstance(data, Dataset):
            self.x = data.x
        else:
            self.x = Dataset(data.numpy(force=True) if isinstance(data, torch.Tensor) else data).x
        self.device = choose_local_device(device)
        self._function = partial(function, **options)
        self._writes_in_place = "out" in inspect.signature(function).parameters

        self._empty_images = self._compute_images(
            self._load_series(slice(0, 0)).to(self.device)
        ).cpu()
        self.shape = (len(self.x), *self._empty_images.shape[1:])
        self.dtype = self._empty_images.numpy().dtype
        window_bytes = int(np.prod(self.shape[1:])) * self.dtype.itemsize + self.x[:1].nbytes
        batch_count = LIVE_BATCH_COUNT + (not self._writes_in_place)
        if (min_bytes := batch_count * window_bytes) > memory:
            raise ValueError(
                f"images of shape {self.shape[1:]} need {min_bytes / 1e6:,.1f} MB, over the "
                f"budget of {memory / 1e6:,.1f} MB; increase `memory`, or reduce them with `size`"
            )
        self.batch_size = max(
            1, int(min(memory / batch_count, _MAX_BATCH_BYTES) // max(1, window_bytes))
        )

    def __iter__(self) -> Iterator[Batch]:
        def allocate_batch(windows: slice) -> torch.Tensor:
            shape = (windows.stop - windows.start, *self.shape[1:])
            return self.allocate_host_tensor(shape, self._empty_images.dtype)

        return self.compute_into(allocate_batch, self.get_batches())

    def get_batches(self) -> list[slice]:
        """Return the windows of each batch in this process's shard."""
        rank, world_size = get_rank_and_world_size()
        start, stop = (len(self.x) * index // world_size for index in (rank, rank + 1))
        starts = range(start, stop, self.batch_size)
        return [slice(i, min(i + self.batch_size, stop)) for i in starts]

    def allocate_host_tensor(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """Return memory that the device can copy into while it computes."""
        return torch.empty(shape, dtype=dtype, pin_memory=self.device.type == "cuda")

    def compute_into(
        self, get_buffer: Callable[[slice], torch.Tensor], batches: Iterable[slice]
    ) -> Iterator[Batch]:
        """Compute each batch's images into the host tensor that `get_buffer` returns."""
        if self.device.type == "cuda":
            yield from self._iterate_on_gpu(get_buffer, batches)
            return
        for windows in batches:
            series, images = self._load_series(windows), get_buffer(windows)
            if self._writes_in_place:
                self._compute_images(series, out=images)
            else:
                images.copy_(self._compute_images(series))
            yield windows, images.numpy()

    def compute_fingerprint(self) -> bytes:
        """Return a hash that is equal for two streams only if they make the same images."""
        try:
            settings = hash_object(self._function)
        except (pickle.PicklingError, AttributeError, TypeError):
            return secrets.token_bytes(32)  # a lambda has no stable identity
        # The first image detects a function that was edited under the same name.
        first_image = (
            self._compute_images(self._load_series(slice(0, 1)).to(self.device)).cpu().numpy()
        )
        series = compute_crc(self.x) if self._crc is None else self._crc
        identity = (__version__, series, self.x.shape, self.shape, compute_crc(first_image))
        return hashlib.sha256(settings + repr(identity).encode()).digest()

    def _load_series(self, windows: slice) -> torch.Tensor:
        # torch has neither longdouble nor byte-swapped dtypes.
        dtype = np.float64 if self.x.dtype.type is np.longdouble else self.x.dtype.newbyteorder("=")
        return torch.from_numpy(self.x[windows].astype(dtype, "C"))

    @torch.no_grad()
    def _compute_images(self, series: torch.Tensor, **out: torch.Tensor) -> torch.Tensor:
        return self._function(series, **out)

    def _iterate_on_gpu(
        self, get_buffer: Callable[[slice], torch.Tensor], batches: Iterable[slice]
    ) -> Iterator[Batch]:
        """Alternate two CUDA streams, so that one batch is copied while the next is computed."""
        streams = [torch.cuda.Stream(self.device) for _ in range(2)]
        for stream in streams:
            stream.wait_stream(torch.cuda.current_stream(self.device))
        previous: list[Batch] = []
        try:
            for windows in batches:
                images = get_buffer(windows)
                with torch.cuda.stream(streams[0]):
                    series = (
                        self._load_series(windows).pin_memory().to(self.device, non_blocking=True)
                    )
                    images.copy_(self._compute_images(series), non_blocking=True)
                streams.reverse()
                streams[0].synchronize()
                yield from previous
                previous = [(windows, images.numpy())]
        finally:
            for stream in streams:
                stream.synchronize()
        yield from previous
