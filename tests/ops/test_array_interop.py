"""Conversion of torch and NumPy inputs, outputs and `out=` buffers."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import ivts_gpu as iv
from ivts_gpu.ops.array_interop import convert_to_batch

X = np.random.default_rng(0).integers(0, 9, (3, 2, 20, 2)).astype(np.float64)


def make_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "x",
    [
        make_read_only(X),
        np.asfortranarray(X),
        X[::-1, :, ::-1].copy()[::-1, :, ::-1],
        X.astype(">f8"),
        X.astype(np.uint8),
        X.astype(np.uint64),
        X.astype(np.longdouble),
        np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
        X.tolist(),
    ],
    ids=range(9),
)
def test_distance_plot_accepts_any_numpy_layout(x):
    actual = iv.distance_plot(x)
    assert type(actual) is np.ndarray
    assert_array_equal(actual, iv.distance_plot(torch.tensor(X)).numpy(), strict=True)


def test_conversion_shares_numpy_memory():
    for x in (X, make_read_only(X), X.astype(np.float32)):
        assert convert_to_batch(x).data_ptr() == x.ctypes.data
    assert isinstance(iv.recurrence_plot(X).base, torch.Tensor)


def test_conversion_treats_masked_values_as_missing():
    masked = np.ma.masked_equal(X, 4)
    assert_array_equal(iv.distance_plot(masked), iv.distance_plot(masked.filled(math.nan)))


def test_recurrence_plot_accepts_numpy_options():
    actual = iv.recurrence_plot(X, threshold=np.float32(3), dimension=np.int64(2), dtype=np.uint8)
    assert_array_equal(actual, iv.recurrence_plot(X, threshold=3, dimension=2))
    assert actual.dtype == np.uint8
    assert iv.thresholds(X, rate=np.array([0.1, 0.2]), kernel=np.eye(2)).shape == (3, 2, 2)


@pytest.mark.parametrize(
    ("input_dtype", "compute_dtype"),
    [
        (torch.float16, torch.float32),
        (torch.bfloat16, torch.float32),
        (torch.int16, torch.float64),
        (torch.uint8, torch.float64),
    ],
)
def test_distance_plot_promotes_narrow_and_integer_dtypes(backend, input_dtype, compute_dtype):
    x = backend.make_tensor(X)
    torch.testing.assert_close(
        backend.distance_plot(x.to(input_dtype)),
        backend.distance_plot(x.to(compute_dtype)),
        rtol=0,
        atol=0,
    )


def test_conversion_treats_three_axes_as_one_variable(backend):
    x = backend.make_tensor(X)
    for function in (backend.distance_plot, backend.recurrence_plot):
        assert torch.equal(function(x[:, 0]), function(x[:, :1]))


def test_recurrence_plot_accepts_an_empty_batch(backend):
    x = backend.make_series(0, 2, 9, grad=True)
    assert backend.recurrence_plot(x).shape == (0, 9, 9)
    assert backend.recurrence_plot(x, size=4, threshold=x.new_zeros(0, 2)).shape == (0, 4, 4)
    assert backend.thresholds(x, rate=0.1).shape == (0, 2)
    backend.recurrence_plot(x, sharpness=1).sum().backward()
    assert x.grad.shape == x.shape


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.uint8])
def test_out_is_filled_within_its_bounds(backend, dtype):
    x = backend.make_tensor(X)
    expected = backend.recurrence_plot(x, dtype=dtype)
    for slice_buffer in (lambda buffer: buffer[3:1203], lambda buffer: buffer[:2400:2]):
        buffer = torch.full((2500,), 7, dtype=dtype, device=backend.device)
        out = slice_buffer(buffer).view(3, 20, 20)
        assert backend.recurrence_plot(x, out=out) is out
        assert torch.equal(out, expected)
        assert (buffer == 7).sum() == 2500 - 1200
        assert out._version > 0


def test_out_accepts_a_memory_map(tmp_path):
    out = np.lib.format.open_memmap(tmp_path / "images.npy", "w+", np.bool_, (3, 20, 20))
    assert iv.recurrence_plot(X, out=out) is out
    assert_array_equal(np.load(tmp_path / "images.npy"), iv.recurrence_plot(X))


def test_out_may_overlap_the_input(backend):
    buffer = backend.make_series(600).flatten()
    x, out = buffer[:120].view(3, 20, 2), buffer.view(3, 1, 20, 20)
    expected = backend.distance_plot(x)
    assert torch.equal(backend.distance_plot(x, out=out), expected)
