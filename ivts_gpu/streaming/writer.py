"""Writing a stream of images to a `.npy` file, resumably."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from ivts_gpu.streaming.partial import BLOCK_BYTES, PartialArray
from ivts_gpu.streaming.stream import LIVE_BATCH_COUNT, ImageStream
from ivts_gpu.utils.distributed import (
    get_rank_and_world_size,
    join_process_group,
    wait_for_all_ranks,
)
from ivts_gpu.utils.files import StrPath, check_output

_BARRIER_TIMEOUT = timedelta(days=7)  # shards may finish hours apart


def write_images(stream: ImageStream, path: StrPath, *, progress: bool = False) -> np.ndarray:
    """Write all the images to `path`, and return them mapped from it.

    `path` is untouched until the end, and a call that was interrupted resumes when it is repeated.
    Under `torchrun`, every process makes this call and writes its shard of the one file.

    Args:
        stream: The images to write.
        path: The `.npy` file, of shape `stream.shape` and dtype `stream.dtype`.
        progress: Show a progress bar.

    Raises:
        ValueError: If `path` cannot be replaced, or another run is writing it.
        OSError: If the disk is full.

    Examples:
        >>> iv.write_images(iv.ImageStream(np.zeros((5, 30, 2))), "images.npy").shape
        (5, 30, 30)
    """
    check_output(path)
    array = PartialArray(Path(path).resolve(), stream.shape, stream.dtype)
    is_main_rank = get_rank_and_world_size()[0] == 0
    with join_process_group(timeout=_BARRIER_TIMEOUT):
        with ExitStack() as stack:
            if is_main_rank:
                stack.enter_context(array.lock_file(stream.compute_fingerprint()))
            wait_for_all_ranks()
            try:
                _write_shard(stream, array, progress and is_main_rank)
            except OSError as error:
                message = f"{error.strerror}; run again to resume from {array.path.name}"
                raise OSError(error.errno, message, str(path)) from error
            wait_for_all_ranks()
        wait_for_all_ranks()
    return np.load(path, mmap_mode="r")


def _write_shard(stream: ImageStream, array: PartialArray, progress: bool) -> None:
    """Write each batch in a thread while the next is computed, through a ring of buffers."""
    finished_mask, batches = array.read_finished_mask(), stream.get_batches()
    pending = [windows for windows in batches if not finished_mask[windows].all()]
    size = stream.batch_size * array.image_bytes + BLOCK_BYTES
    buffers = deque(
        stream.allocate_host_tensor((size,), torch.uint8).numpy() for _ in range(LIVE_BATCH_COUNT)
    )
    writes: deque[Future[None]] = deque()

    def get_buffer(windows: slice) -> torch.Tensor:
        # On a GPU one more buffer is in use, by a batch that is still being copied.
        while len(writes) >= LIVE_BATCH_COUNT - (stream.device.type == "cuda"):
            writes.popleft().result()
        buffers.rotate()
        shift = (array.get_offset(windows.start) - buffers[0].ctypes.data) % BLOCK_BYTES
        raw = buffers[0][shift : shift + _count_windows([windows]) * array.image_bytes]
        return torch.from_numpy(raw.view(stream.dtype).reshape(-1, *stream.shape[1:]))

    total = _count_windows(batches)
    bar = tqdm(
        None,
        "imaging",
        total,
        initial=total - _count_windows(pending),
        unit=" windows",
        disable=not progress,
        delay=1,
    )
    with bar, array.open_for_writing(), ThreadPoolExecutor(1) as thread:
        for windows, images in stream.compute_into(get_buffer, pending):
            writes.append(thread.submit(array.write, windows, images))
            bar.update(len(images))
        for write in writes:
            write.result()


def _count_windows(batches: list[slice]) -> int:
    return sum(windows.stop - windows.start for windows in batches)
