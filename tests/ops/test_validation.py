"""Invalid arguments raise errors that name the parameter and the received value."""

import math

import numpy as np
import pytest
import torch

import ivts_gpu as iv
from ivts_gpu.ops import native_backend

X = torch.zeros(3, 2, 10, 2)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (np.zeros((3, 10)), ValueError, r"shape \(3, 10\).*\(n, d, T, 2\).*point values"),
        (np.zeros((10, 2)), ValueError, r"shape \(10, 2\).*one series use x\[None\]"),
        (np.zeros((3, 2, 10)), ValueError, r"shape \(3, 2, 10\)"),
        (np.zeros((3, 0, 10, 2)), ValueError, "d >= 1"),
        (np.zeros((1, 3, 2, 10, 2)), ValueError, r"shape \(1, 3, 2, 10, 2\)"),
        (np.zeros((3, 1, 0, 2)), ValueError, "x has 0"),
        (X.to(torch.complex64), TypeError, "complex64.*real"),
        (X.bool(), TypeError, "bool"),
        (np.full((1, 4, 2), "1"), TypeError, "<U1"),
        (None, TypeError, "object"),
        ([[[0, 1], [0, 1]], [[0, 1]]], ValueError, "pad.*NaN"),
        (torch.zeros(1, 1, 1, 2).expand(1, 1, 2**30 + 1, 2), ValueError, "split it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_recurrence_plot_rejects_invalid_batches(x, error, message):
    with pytest.raises(error, match=message):
        iv.recurrence_plot(x)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dimension": 4, "time_delay": 4}, ValueError, "spans 13 steps, but x has 10"),
        ({"dimension": 0}, ValueError, "dimension.*at least 1, got 0"),
        ({"dimension": 2.0}, TypeError, "dimension.*integer.*got 2.0"),
        ({"time_delay": -1}, ValueError, "time_delay.*got -1"),
        ({"threshold": -0.5}, ValueError, "threshold is -0.5.*0 or more"),
        ({"threshold": math.nan}, ValueError, "threshold is nan"),
        ({"threshold": torch.tensor([1.0, -2.0])}, ValueError, "threshold is -2.0"),
        ({"threshold": np.array([1.0, math.nan])}, ValueError, "threshold is nan"),
        ({"threshold": np.ones(3)}, ValueError, r"shape \(3,\).*\(3, 2\).*\[:, None\]"),
        ({"threshold": "point"}, TypeError, "threshold"),
        ({"threshold": 1, "rate": 0.1}, ValueError, "only one"),
        ({"sweep": [1, -1]}, ValueError, "threshold is -1"),
        ({"sweep": []}, ValueError, "flat list"),
        ({"sweep": [1, 2, 3], "kernel": ["K1", "K2"]}, ValueError, "2 kernels.*3 thresholds"),
        ({"rate": 0}, ValueError, r"rate is 0.*\(0, 1\]"),
        ({"rate": 10}, ValueError, "rate is 10.*0.1 for 10%"),
        ({"rate": torch.tensor(0.1, requires_grad=True)}, TypeError, "learn a threshold"),
        ({"kernel": "K6"}, ValueError, "'K6'.*'K5'"),
        ({"kernel": [[1, 2], [3, 4]]}, ValueError, r"not symmetric.*K \+ K.T"),
        ({"kernel": torch.tensor([[1.0, 2], [3, 4]])}, ValueError, "not symmetric"),
        ({"kernel": ["K1", np.array([[1, 2], [3, 4]])]}, ValueError, "not symmetric"),
        ({"kernel": [[math.nan, 0], [0, 1]]}, ValueError, "finite"),
        ({"kernel": np.eye(3)}, ValueError, r"shape \(3, 3\).*2×2"),
        ({"kernel": []}, ValueError, "0 kernels"),
        ({"sharpness": 0}, ValueError, "sharpness is 0"),
        ({"sharpness": [1, 2]}, ValueError, "one number"),
        ({"straight_through": True}, ValueError, "needs a sharpness"),
        ({"sharpness": 1, "dtype": torch.uint8}, ValueError, "uint8.*floating"),
        ({"size": 4, "dtype": bool}, ValueError, "bool.*floating"),
        ({"size": 0}, ValueError, "size.*got 0"),
        ({"dtype": torch.int32}, TypeError, "int32.*uint8"),
        ({"other": X[:2]}, ValueError, "length only"),
        ({"other": X[:, :, :1], "dimension": 2}, ValueError, "other has 1"),
        ({"norm": "supremum"}, ValueError, "norm must be.*'maximum'.*got 'supremum'"),
        ({"theiler_window": -1}, ValueError, "theiler_window.*-1"),
        ({"neighbour_count": 0}, ValueError, "neighbour_count.*got 0"),
        ({"neighbour_count": 2, "rate": 0.1}, ValueError, "omit threshold, rate"),
        ({"backend": "cuda"}, ValueError, "'cuda'.*'native'"),
        ({"out": torch.zeros(3, 10, 9)}, ValueError, r"\(3, 10, 9\).*\(3, 10, 10\)"),
        ({"out": torch.zeros(3, 10, 10), "dtype": bool}, ValueError, "torch.bool"),
        ({"out": np.broadcast_to(np.float32(0), (3, 10, 10))}, ValueError, "read-only"),
        ({"out": torch.zeros(3, 10, 10, requires_grad=True)}, ValueError, "autograd"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_recurrence_plot_rejects_invalid_options(options, error, message):
    with pytest.raises(error, match=message):
        iv.recurrence_plot(X, **options)


@pytest.mark.parametrize("options", [{}, {"threshold": 1}, {"sharpness": 1}])
def test_recurrence_plot_rejects_a_result_larger_than_memory(backend, options):
    x = backend.make_series(4, 1, 1_000_000, dtype=torch.float32, grad=True)
    with pytest.raises(MemoryError, match=r"16,000.0 GB.*size="):
        backend.recurrence_plot(x, **options)


def test_missing_native_module_raises_only_for_the_native_backend(monkeypatch):
    monkeypatch.setattr(native_backend, "module", None)
    assert iv.recurrence_plot(X).all()
    with pytest.raises(RuntimeError, match=r"not built.*compiler.*backend='torch'"):
        iv.recurrence_plot(X, backend="native")


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        (torch.float32, 1e-24),
        (torch.float32, 1e25),
        (torch.float64, 1e-170),
        (torch.float64, 1e170),
    ],
)
def test_recurrence_plot_rejects_series_whose_squares_are_out_of_range(backend, dtype, scale):
    x = torch.randn(2, 40, 2, dtype=dtype, generator=torch.Generator().manual_seed(0))
    x[0] = 0  # ties at 0 are valid
    assert iv.recurrence_plot(x, backend=backend)[1].mean() < 0.2
    with pytest.raises(ValueError, match="Rescale x"):
        iv.recurrence_plot(x * scale, backend=backend)
    with pytest.raises(ValueError, match="Rescale x"):
        iv.recurrence_plot(x * scale, neighbour_count=3, backend=backend)
