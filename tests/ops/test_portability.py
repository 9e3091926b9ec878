"""Tracers, exporters and devices that support only part of torch."""

import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ivts_gpu as iv
from ivts_gpu.ops import array_interop, torch_backend


def test_pre_dispatch_trace_records_the_plot(backend):
    graph = make_fx(lambda x: backend.distance_plot(x), pre_dispatch=True)(
        backend.make_series(2, 1, 9)
    )
    x = backend.make_series(2, 1, 9, seed=1)
    assert_close(graph(x), backend.distance_plot(x))


@pytest.mark.parametrize("options", [{}, {"rate": [0.05, 1.0], "sharpness": 2.0, "size": 4}])
def test_torch_backend_converts_to_onnx(options):
    pytest.importorskip("onnxscript")
    from onnx.reference import ReferenceEvaluator

    layer = iv.RecurrencePlot(backend="torch", **options).eval()
    example, x = torch.randn(2, 3, 2, 9, 2, generator=torch.Generator().manual_seed(0))
    model = torch.onnx.export(layer, (example,), verbose=False).model_proto
    with np.errstate(divide="ignore"):  # log2 of the diagonal
        (actual,) = ReferenceEvaluator(model).run(None, {"x": x.numpy()})
    assert_close(torch.from_numpy(actual), layer(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_torch_thresholds_are_exact_at_every_magnitude(dtype):
    """Distances from the smallest to overflow, adjacent to the boundaries of the exponent keys."""
    info = torch.finfo(dtype)
    exponents = torch.linspace(math.log2(info.tiny * info.eps) - 2, math.log2(info.max) + 2, 30) / 2
    centers = torch.tensor(
        [2.0 ** (k + half) for k in exponents.round().tolist() for half in (0, 0.5)], dtype=dtype
    )
    values = torch.cat([centers * (1 + step * info.eps / 2) for step in (-2, -1, 0, 2)])
    x = torch.stack([values, torch.zeros_like(values)], -1)[None]
    options = {"other": x.new_zeros(1, 1, 2), "kernel": "hausdorff", "backend": "torch"}
    expected = iv.distance_plot(x, **options).flatten().sort().values
    assert (expected[0], expected[-1]) == (0, math.inf)
    rates = [(index + 1) / len(values) for index in range(len(values))]
    assert torch.equal(iv.thresholds(x, rate=rates, **options).flatten(), expected)


@pytest.mark.filterwarnings("error")
def test_torch_thresholds_in_several_bands_support_vmap(monkeypatch):
    x = torch.randn(3, 2, 20, 2, generator=torch.Generator().manual_seed(0))
    expected = torch.stack([iv.thresholds(batch, rate=0.3, backend="torch") for batch in x])
    monkeypatch.setattr(torch_backend, "CPU_CHUNK_SIZE", 100)
    actual = torch.vmap(lambda batch: iv.thresholds(batch, rate=0.3, backend="torch"))(x)
    assert torch.equal(actual, expected)


class MpsLimits(TorchDispatchMode):
    """Raises where MPS does: on float64, and on adaptive pooling of sizes that do not divide."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.device.type == "meta":
                assert tensor.dtype is not torch.float64, function
                if "adaptive_avg_pool" in function.name():
                    assert args[0].shape[-1] % tensor.shape[-1] == 0, function
        return result


@pytest.mark.parametrize(("options", "side"), [({}, 9), ({"threshold": 1.0, "size": 4}, 4)])
def test_torch_backend_stays_within_mps_limits(options, side, monkeypatch):
    """The meta device substitutes for MPS, whose tensors a Linux build of torch cannot index."""
    monkeypatch.setattr(array_interop, "_LIMITED_DEVICE_TYPES", ("meta",))
    with FakeTensorMode(), MpsLimits():
        x = torch.empty(2, 1, 9, 2, device="meta")
        image = iv.recurrence_plot(x, backend="torch", **options)
    assert (image.shape, image.device.type) == ((2, side, side), "meta")


def test_cupy_result_converts_on_the_per_thread_default_stream(monkeypatch):
    class CupyArray(SimpleNamespace):
        pass

    def from_dlpack(source):
        capsule = source.__dlpack__(stream=2) if hasattr(source, "__dlpack__") else source
        return CupyArray(tensor=torch.from_dlpack(capsule))

    cupy = SimpleNamespace(ndarray=CupyArray, from_dlpack=from_dlpack)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    result = torch.arange(4.0)
    assert (
        array_interop.convert_to_input_type(result, CupyArray()).tensor.data_ptr()
        == result.data_ptr()
    )
