"""Side effects of `import ivts_gpu` in a new interpreter, before or after `import torch`."""

import subprocess
import sys

import pytest
import torch

import ivts_gpu as iv
from ivts_gpu.ops import native_backend

pytestmark = pytest.mark.skipif(not native_backend.module, reason="the native module is not built")
IMPORTS = [
    "import torch, ivts_gpu",
    "import ivts_gpu, importlib.util; importlib.util.find_spec('torch'); import torch",
]


def run_python(program):
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.mark.parametrize("imports", IMPORTS)
def test_import_suffices_to_load_an_exported_program(imports, tmp_path):
    path = str(tmp_path / "layer.pt2")
    layer = iv.RecurrencePlot(backend="native")
    torch.export.save(torch.export.export(layer, (torch.zeros(2, 9, 2),)), path)
    program = f"{imports}\nprint(torch.export.load({path!r}).module()(torch.zeros(2, 9, 2)).sum())"
    assert run_python(program) == ["tensor(162.)"]


@pytest.mark.parametrize("imports", IMPORTS)
def test_first_call_in_a_forked_child_returns(imports):
    program = f"""{imports}
import os, signal
torch.set_num_threads(2)
x = torch.randn(8, 500, 2)
torch.ones(2**22).exp()  # starts the OpenMP threads
if os.fork() == 0:
    signal.alarm(30)
    ivts_gpu.distance_plot(x, backend="native")
    os._exit(0)
print(os.wait()[1])
"""
    assert run_python(program) == ["0"]


@pytest.mark.parametrize("module", ["ops.params", "utils.distributed"])
def test_submodule_that_imports_torch_first_registers_the_operator(module):
    program = f"import ivts_gpu.{module}, torch; print(torch.ops.ivts_gpu.plot)"
    assert run_python(program) == ["ivts_gpu.plot"]
