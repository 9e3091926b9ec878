"""Streams, graphs and devices: the op uses torch's current stream, and does not synchronize."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import ivts_gpu as iv
from tests.gpu.common import assert_same, enqueue_sleep, make_random_series, run_all_kernels


def test_op_is_asynchronous_on_non_default_stream(cuda_device):
    x, updated_x = (
        make_random_series(8, 2, 70, device=cuda_device),
        make_random_series(8, 2, 70, device=cuda_device, seed=1),
    )
    expected, side_stream = run_all_kernels(updated_x), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side_stream):
        run_all_kernels(x)  # a first allocation on this stream may synchronize
        enqueue_sleep()
        x.copy_(updated_x)
        actual = run_all_kernels(x)
    assert not side_stream.query()
    side_stream.synchronize()
    assert_same(actual, expected)


def test_graph_replays_on_changed_input(cuda_device):
    x, thresholds = (
        make_random_series(8, 2, 70, device=cuda_device),
        torch.ones(8, 2, device=cuda_device),
    )

    def run_kernels():
        return [*run_all_kernels(x), iv.recurrence_plot(x, threshold=thresholds, backend="native")]

    run_kernels()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = run_kernels()
    for seed in (1, 2):
        x.copy_(make_random_series(8, 2, 70, device=cuda_device, seed=seed))
        thresholds.add_(0.5)
        graph.replay()
        assert_same(captured, run_kernels())


def test_graph_captures_first_call_of_process(cuda_device):
    """The module's own CUDA runtime then starts, and loads its kernels, during the capture."""
    program = """
import torch, ivts_gpu as iv
x, graph = torch.randn(4, 30, 2, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    images = iv.recurrence_plot(x, backend="native")
x.normal_()
graph.replay()
assert torch.equal(images.cpu(), iv.recurrence_plot(x.cpu()))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_torch_compile_captures_the_op(cuda_device):
    def compute_image(x):
        return iv.recurrence_plot(x * 2, backend="native") + 1

    compiled_function = torch.compile(compute_image, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):  # it warms up, records, and then replays
        x = make_random_series(8, 2, 30, device=cuda_device, seed=seed)
        assert_same(compiled_function(x).clone(), compute_image(x))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA devices")
def test_op_runs_on_non_current_device():
    x = make_random_series(8, 2, 70, device="cuda:1")
    actual = run_all_kernels(x)
    assert {result.device for result in actual} == {x.device}
    assert torch.cuda.current_device() == 0
    assert_same([result.to("cuda:0") for result in actual], run_all_kernels(x.to("cuda:0")))


def test_stream_yields_batch_while_next_batch_computes(cuda_device):
    x, queued = make_random_series(40, 2, 37, device="cpu").numpy(), []

    def compute_images_delaying_second_batch(batch):
        images = iv.recurrence_plot(batch, backend="native")
        if len(queued) == 1:
            enqueue_sleep()
        queued.append(torch.cuda.current_stream())
        return images

    stream = iv.ImageStream(
        x, compute_images_delaying_second_batch, memory=200_000, device=cuda_device
    )
    queued.clear()
    batches = iter(stream)
    first = next(batches)[1].copy()
    assert not queued[1].query()
    rest = [images.copy() for _, images in batches]
    np.testing.assert_array_equal(np.concatenate([first, *rest]), iv.recurrence_plot(x))
