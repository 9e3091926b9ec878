"""The choice of backend on a GPU that cannot load the kernels, with a mock module."""

import contextlib
import warnings
from unittest import mock

import pytest
import torch
from torch._subclasses import FakeTensorMode

import ivts_gpu as iv
from ivts_gpu.cli import main
from ivts_gpu.ops import native_backend, torch_backend

ERROR = "CUDA driver version is insufficient for CUDA runtime version"


@pytest.fixture(autouse=True)
def module(monkeypatch):
    module = mock.Mock(cuda_architectures="75 90")
    module.probe_device.return_value = ERROR
    monkeypatch.setattr(native_backend, "module", module)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    native_backend.probe_gpu.cache_clear()
    yield module
    native_backend.probe_gpu.cache_clear()


def test_auto_backend_falls_back_with_one_warning(monkeypatch):
    monkeypatch.setattr(torch_backend, "run", run_fallback := mock.Mock())
    with FakeTensorMode(), warnings.catch_warnings(record=True, action="always") as caught:
        x = torch.empty(2, 1, 9, 2, device="cuda:0")
        for _ in range(2):
            assert iv.distance_plot(x) is run_fallback.return_value
        with pytest.raises(RuntimeError, match=ERROR):
            iv.distance_plot(x, backend="native")
    assert len([warning for warning in caught if ERROR in str(warning.message)]) == 1


def test_info_reports_the_backend_of_each_gpu(module, monkeypatch, capsys):
    module.probe_device.side_effect = lambda index: ERROR if index else None
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "GPU")
    assert main(["info"]) == 0
    first, second = capsys.readouterr().out.splitlines()[-2:]
    assert first == "cuda:0 (GPU) runs: native"
    assert second.startswith("cuda:1 (GPU) runs: torch")
    assert ERROR in second
