"""CuPy arrays in and out, with no copy, on CuPy's current stream."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import ivts_gpu as iv
from ivts_gpu.ops.array_interop import convert_to_batch
from tests.gpu.common import enqueue_sleep

X = np.random.default_rng(0).integers(0, 9, (3, 2, 20, 2)).astype(np.float32)


@pytest.fixture
def cupy(cuda_device):
    return pytest.importorskip("cupy")


@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x[::-1, :, ::2], lambda x: x.astype(np.int32)],
    ids=["plain", "reversed", "integers"],
)
def test_cupy_input_returns_cupy_array(cupy, view):
    actual = iv.distance_plot(view(cupy.asarray(X)), backend="native")
    assert type(actual) is cupy.ndarray
    assert_array_equal(actual.get(), iv.distance_plot(view(X)), strict=True)


def test_cupy_per_thread_default_stream_is_supported(cupy):
    with cupy.cuda.Stream.ptds:
        actual = iv.recurrence_plot(cupy.asarray(X), backend="native").get()
    assert_array_equal(actual, iv.recurrence_plot(X))


def test_input_and_out_are_not_copied(cupy):
    x, out = cupy.asarray(X), cupy.zeros((3, 20, 20), np.bool_)
    assert convert_to_batch(x).data_ptr() == x.data.ptr
    thresholds = iv.thresholds(x, rate=0.5)
    assert iv.recurrence_plot(x, threshold=thresholds, out=out) is out
    assert_array_equal(out.get(), iv.recurrence_plot(X, threshold=thresholds.get(), dtype=np.bool_))


def test_op_runs_on_current_cupy_stream(cupy):
    x, updated_x = cupy.zeros(X.shape, X.dtype), cupy.asarray(X)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        iv.recurrence_plot(x, backend="native")  # a first allocation on this stream may synchronize
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            enqueue_sleep()
        enqueue_sleep(3)  # torch's own stream, which the op must not join
        x.data.copy_from_device_async(updated_x.data, x.nbytes, stream)
        actual = iv.recurrence_plot(x, backend="native")
        stream.synchronize()
        assert not torch.cuda.default_stream().query()
        assert_array_equal(actual.get(), iv.recurrence_plot(X))
