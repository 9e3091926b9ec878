"""The backends, CPU instruction sets and devices that are available to the tests."""

from dataclasses import dataclass

import torch

import ivts_gpu as iv
from ivts_gpu.ops import native_backend

INSTRUCTION_SETS = native_backend.module.list_instruction_sets() if native_backend.module else []
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
TORCH_BACKENDS = [f"torch-{device}" for device in DEVICES]
NATIVE_BACKENDS = [
    f"native-{device}"
    for device in DEVICES
    if not native_backend.get_unavailable_reason(torch.device(device))
]
NARROW_ISA_BACKENDS = [f"native-cpu-{name}" for name in INSTRUCTION_SETS[1:]]

# The implementations of a function that has no `backend` keyword.
IMPLICIT_BACKENDS = ["torch-cpu", *(f"auto-{device}" for device in DEVICES), *NARROW_ISA_BACKENDS]


@dataclass
class Backend:
    """The public functions bound to one backend, and factories of inputs on its device."""

    name: str
    device: str

    def make_tensor(self, values, dtype=None):
        return torch.as_tensor(values, dtype=dtype).to(self.device)

    def make_series(self, *shape, dtype=torch.float64, seed=0, grad=False):
        values = torch.randn(*shape, 2, generator=torch.Generator().manual_seed(seed), dtype=dtype)
        return values.to(self.device).requires_grad_(grad)

    def distance_plot(self, x, **options):
        return iv.distance_plot(x, backend=self.name, **options)

    def thresholds(self, x, **options):
        return iv.thresholds(x, backend=self.name, **options)

    def recurrence_plot(self, x, **options):
        return iv.recurrence_plot(x, backend=self.name, **options)


def create_backend(request):
    """Return the Backend that `request.param` names, and select its instruction set."""
    name, device, *instruction_set = request.param.split("-")
    if instruction_set:
        native_backend.module.set_instruction_set(*instruction_set)
        request.addfinalizer(lambda: native_backend.module.set_instruction_set(INSTRUCTION_SETS[0]))
    return Backend(name, device)


def create_implicit_backend(request, monkeypatch):
    """Return `create_backend(request)`, and hide the native module from the torch backend."""
    backend = create_backend(request)
    if backend.name == "torch":
        monkeypatch.setattr(native_backend, "module", None)
    return backend
