"""Streaming images within a budget, and resuming after interruptions."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
import tracemalloc
import zipfile
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

from ivts_gpu.imaging.layers import RecurrencePlot
from ivts_gpu.imaging.recurrence import distance_plot, recurrence_plot
from ivts_gpu.streaming.pngs import write_pngs
from ivts_gpu.streaming.source import map_series
from ivts_gpu.streaming.stream import ImageStream
from ivts_gpu.streaming.writer import write_images

X = np.random.default_rng(0).normal(size=(41, 2, 37, 2))
MEMORY_BYTES = 200_000  # a few windows a batch
EXPECTED = recurrence_plot(X)
BATCH_SIZES = []


def compute_counted_plot(x, rate=0.1):
    BATCH_SIZES.append(len(x))
    return recurrence_plot(x, rate=rate)


@pytest.fixture
def interrupted_path(tmp_path, monkeypatch):
    """Return an existing output path, to which a run then failed to write with ENOSPC."""
    (path := tmp_path / "images.npy").write_bytes(b"old")
    pwrite, free_bytes = os.pwrite, [EXPECTED.nbytes // 2]

    def write_until_full(descriptor, content, offset):
        free_bytes[0] -= len(content)
        if free_bytes[0] < 0 and offset < EXPECTED.nbytes:
            raise OSError(errno.ENOSPC, "No space left on device")
        return pwrite(descriptor, content, offset)

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", write_until_full)
        with pytest.raises(OSError, match=r"No space.*resume"):
            write_images(ImageStream(X, compute_counted_plot, memory=MEMORY_BYTES), path)
    BATCH_SIZES.clear()
    return path


def test_stream_batches_fit_the_budget_and_cover_the_dataset():
    batches = list(ImageStream(X, memory=MEMORY_BYTES))
    assert all(images.nbytes <= MEMORY_BYTES / 3 for _, images in batches)
    assert [i for windows, _ in batches for i in range(41)[windows]] == list(range(41))
    np.testing.assert_array_equal(np.concatenate([images for _, images in batches]), EXPECTED)
    with pytest.raises(ValueError, match="`memory`"):
        ImageStream(X, memory=20_000)


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (recurrence_plot, {"dtype": torch.uint8, "joint": False}),
        (recurrence_plot, {"dtype": torch.bool, "kernel": ["K1", "K5"]}),
        (distance_plot, {"dtype": torch.float16, "size": 5}),
        (lambda x: x[..., :1] * x[..., None, :, 1], {}),
    ],
)
def test_write_images_matches_the_unbatched_function(function, options, device, tmp_path):
    stream = ImageStream(X, function, memory=MEMORY_BYTES, device=device, **options)
    write_images(stream, tmp_path / "images")
    expected = function(torch.from_numpy(X).to(device), **options).cpu().numpy()
    np.testing.assert_array_equal(np.load(tmp_path / "images"), expected, strict=True)
    assert os.listdir(tmp_path) == ["images"]


def test_write_images_accepts_an_empty_dataset(tmp_path):
    assert write_images(ImageStream(X[:0]), tmp_path / "none.npy").shape == (0, 37, 37)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "layout", [np.asarray, np.asfortranarray, lambda x: x.astype(">f8"), np.longdouble]
)
def test_stream_maps_any_npz_layout(save, layout, tmp_path):
    save(tmp_path / "data.npz", y=np.arange(41), x=layout(X))
    ((_, images),) = ImageStream(tmp_path / "data.npz")
    np.testing.assert_array_equal(images, EXPECTED)


def test_stream_reads_an_npz_member_without_a_suffix(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive, archive.open("x", "w") as member:
        np.save(member, X)
    ((_, images),) = ImageStream(tmp_path / "data.npz")
    np.testing.assert_array_equal(images, EXPECTED)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_map_series_does_not_load_the_array(save, tmp_path):
    save(tmp_path / "data.npz", x=np.zeros((10_000, 100, 2)))
    tracemalloc.start()
    x, _ = map_series(tmp_path / "data.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_write_images_resumes_after_enospc(interrupted_path):
    assert interrupted_path.read_bytes() == b"old"
    with pytest.raises(ValueError, match="pickle"):
        np.load(f"{interrupted_path}.partial")
    images = write_images(
        ImageStream(X, compute_counted_plot, memory=MEMORY_BYTES * 0.7), interrupted_path
    )
    np.testing.assert_array_equal(images, EXPECTED)
    assert 15 < sum(BATCH_SIZES) < 30
    assert os.listdir(interrupted_path.parent) == ["images.npy"]


@pytest.mark.parametrize(("x", "options"), [(X, {"rate": 0.5}), (X[[0, *range(40, 0, -1)]], {})])
def test_write_images_restarts_for_other_options_or_data(x, options, interrupted_path):
    images = write_images(
        ImageStream(x, compute_counted_plot, memory=MEMORY_BYTES, **options), interrupted_path
    )
    np.testing.assert_array_equal(images, recurrence_plot(x, **options))


@pytest.mark.parametrize(
    "build_options",
    [
        lambda value: {"kernel": value * torch.eye(2)},
        lambda value: {"function": RecurrencePlot(threshold=value, sharpness=2, learn="threshold")},
    ],
    ids=["tensor", "layer"],
)
def test_fingerprint_depends_only_on_the_values_of_tensors(build_options):
    x = np.concatenate([np.full_like(X[:1], np.nan), X])  # the first image is the same for all
    streams = [ImageStream(x, **build_options(value)) for value in (1.0, 1.0, 2.0)]
    first, equal, different = (stream.compute_fingerprint() for stream in streams)
    assert first == equal != different


def test_fingerprint_is_equal_across_hash_seeds():
    program = """
import numpy, torch, ivts_gpu as iv
layer = iv.DistancePlot(learn="kernel")
for name in "abcdefgh":  # torch keeps these names in a set
    layer.register_buffer(name, torch.ones((), dtype=torch.bfloat16), persistent=False)
print(iv.ImageStream(numpy.ones((2, 5, 2)), layer, device="cpu").compute_fingerprint())
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


def test_write_images_warns_and_continues_without_flock(tmp_path, monkeypatch):
    error = OSError(errno.ENOSYS, "Function not implemented")
    monkeypatch.setattr(fcntl, "flock", mock.Mock(side_effect=error))
    with pytest.warns(UserWarning, match=r"cannot lock .*images\.npy\.partial"):
        images = write_images(ImageStream(X), tmp_path / "images.npy")
    np.testing.assert_array_equal(images, EXPECTED)


def test_write_images_checks_disk_space_first(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match="are free"):
        write_images(ImageStream(X), tmp_path / "images.npy")
    assert not os.listdir(tmp_path)


def test_write_images_keeps_an_unrelated_partial_file(tmp_path):
    (user_file := tmp_path / "images.npy.partial").write_bytes(b"mine")
    with pytest.raises(ValueError, match="already exists"):
        write_images(ImageStream(X), tmp_path / "images.npy")
    assert user_file.read_bytes() == b"mine"


def test_stream_yields_the_shard_of_its_rank(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("WORLD_SIZE", "3")
    shards = []
    for rank in "012":
        monkeypatch.setenv("RANK", rank)
        shards += [windows for windows, _ in ImageStream(X)]
    assert shards == [slice(0, 13), slice(13, 27), slice(27, 41)]


def test_stream_ignores_rank_variables_without_torchrun(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert [windows for windows, _ in ImageStream(X)] == [slice(0, 41)]
    np.testing.assert_array_equal(write_images(ImageStream(X), tmp_path / "images.npy"), EXPECTED)


def test_image_writes_one_file_from_two_processes(tmp_path):
    np.savez(tmp_path / "data.npz", x=X)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "ivts_gpu", "image", tmp_path / "data.npz", "-o", tmp_path / "images.npy"]
    subprocess.run([*torchrun, *command, "--memory=0.1"], check=True, timeout=600)
    np.testing.assert_array_equal(np.load(tmp_path / "images.npy"), EXPECTED)


def test_write_pngs_matches_images_and_replaces_nothing(tmp_path):
    images = recurrence_plot(X[:11], joint=False, dtype=np.uint8)
    write_pngs(images, tmp_path / "pngs")
    assert len(os.listdir(tmp_path / "pngs")) == 22
    black = np.array(Image.open(tmp_path / "pngs" / "07_1.png")) == 0
    np.testing.assert_array_equal(black[::-1], images[7, 1])
    with pytest.raises(ValueError, match="already exists"):
        write_pngs(images, tmp_path / "pngs")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_stream_rejects_a_file_with_a_bad_crc(save, tmp_path):
    save(path := tmp_path / "data.npz", x=X)
    content = path.read_bytes()
    path.write_bytes(content[:1000] + bytes(8) + content[1008:])
    with pytest.raises(ValueError, match=r"data.npz is corrupt"):
        ImageStream(path)
