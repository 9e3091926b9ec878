"""An array file under construction, which NumPy cannot open until it is complete.

    signature and fingerprint | the images | one byte for each image, 1 once it is on disk

Finalizing overwrites the first part with the `.npy` header, truncates the last, and renames.
"""

import errno
import fcntl
import math
import os
import shutil
import struct
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

BLOCK_BYTES = 4096  # direct writes are aligned to this, in the file and in memory
_SIGNATURE = b"unfinished ivts images "
_CHECKPOINT_INTERVAL_SECONDS = 1.0


class PartialArray:
    """The file `target` + ".partial". Rank 0 calls `lock_file`; all call `open_for_writing`."""

    def __init__(self, target: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.target, self.path = target, target.with_name(f"{target.name}.partial")
        self.shape, self.dtype = shape, dtype
        self.image_bytes = math.prod(shape[1:]) * dtype.itemsize
        self._flags_offset = self.get_offset(shape[0])
        self._unrecorded: list[slice] = []

    def get_offset(self, image_index: int) -> int:
        """Return the offset of an image in the file."""
        return BLOCK_BYTES + image_index * self.image_bytes

    @contextmanager
    def lock_file(self, fingerprint: bytes) -> Iterator[None]:
        """Keep an earlier run's work if it has this fingerprint; finalize if the block succeeds."""
        header, size = _SIGNATURE + fingerprint, self._flags_offset + self.shape[0]
        with open(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as file:
            self._acquire_lock(file)
            actual_header = file.read(len(header))
            if actual_header and not actual_header.startswith(_SIGNATURE):
                raise ValueError(f"{self.path} already exists; move it, or choose another output")
            if actual_header == header and self.path.stat().st_size == size:
                self._check_disk_space(int((~self.read_finished_mask()).sum()) * self.image_bytes)
            else:
                self._reinitialize(file, header, size)
            yield
            self._finalize(file)

    def read_finished_mask(self) -> np.ndarray:
        """Return the mask of the images that are on disk."""
        return np.fromfile(self.path, bool, self.shape[0], offset=self._flags_offset)

    @contextmanager
    def open_for_writing(self) -> Iterator[None]:
        """Allow `write`, and record what was written however the block ends."""
        with ExitStack() as stack:
            self._cached = self._direct = os.open(self.path, os.O_WRONLY)
            stack.callback(os.close, self._cached)
            # O_DIRECT bypasses the page cache, which leaves the CPU to the imaging. Not every OS
            # and file system supports it.
            with suppress(AttributeError, OSError):
                self._direct = os.open(self.path, os.O_WRONLY | os.O_DIRECT)
                stack.callback(os.close, self._direct)
            stack.callback(self._record_progress)
            self._record_time = time.monotonic()
            yield

    def write(self, images: slice, content: np.ndarray) -> None:
        """Write `content`, whose address must equal its file offset modulo BLOCK_BYTES."""
        raw, offset = content.reshape(-1).view(np.uint8), self.get_offset(images.start)
        head = min(-offset % BLOCK_BYTES, len(raw))
        tail = len(raw) - (len(raw) - head) % BLOCK_BYTES
        _write_all(self._cached, raw[:head], offset)
        _write_all(self._direct, raw[head:tail], offset + head)
        _write_all(self._cached, raw[tail:], offset + tail)
        self._unrecorded.append(images)
        if time.monotonic() - self._record_time > _CHECKPOINT_INTERVAL_SECONDS:
            self._record_progress()

    def _acquire_lock(self, file: BinaryIO) -> None:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise ValueError(f"another run is writing {self.target}") from error
        except OSError as error:  # some network file systems have no flock
            warnings.warn(
                f"cannot lock {self.path} ({error.strerror}); make sure that no other run writes "
                f"{self.target}",
                stacklevel=1,
            )

    def _record_progress(self) -> None:
        os.fsync(
            self._cached
        )  # first, so that no flag is persisted before its image after a power failure
        for images in self._unrecorded:
            flags = np.ones(images.stop - images.start, np.uint8)
            _write_all(self._cached, flags, self._flags_offset + images.start)
        self._unrecorded, self._record_time = [], time.monotonic()

    def _reinitialize(self, file: BinaryIO, header: bytes, size: int) -> None:
        try:
            file.truncate(0)
            self._check_disk_space(size)
            os.pwrite(file.fileno(), header, 0)
            file.truncate(size)
        except OSError:
            self.path.unlink()
            raise

    def _check_disk_space(self, required_bytes: int) -> None:
        if required_bytes > (free_bytes := shutil.disk_usage(self.path.parent).free):
            required, free = (f"{size / 1e9:,.2f} GB" for size in (required_bytes, free_bytes))
            message = f"the images need {required}, and {free} are free"
            raise OSError(errno.ENOSPC, message, str(self.target))

    def _finalize(self, file: BinaryIO) -> None:
        if not self.read_finished_mask().all():
            raise ValueError(f"{self.path} lacks images; do all processes share its directory?")
        fields = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        start = np.lib.format.magic(1, 0) + struct.pack("<H", BLOCK_BYTES - 10)
        file.truncate(self._flags_offset)
        os.pwrite(file.fileno(), (start + repr(fields).encode()).ljust(BLOCK_BYTES - 1) + b"\n", 0)
        os.fsync(file.fileno())
        self.path.replace(self.target)


def _write_all(descriptor: int, raw: np.ndarray, offset: int) -> None:
    while len(raw):
        written = os.pwrite(descriptor, raw.data, offset)
        raw, offset = raw[written:], offset + written
