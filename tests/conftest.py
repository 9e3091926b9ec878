"""Fixtures that run a test on each available backend, instruction set and device."""

import pytest

from tests.backends import NARROW_ISA_BACKENDS, NATIVE_BACKENDS, TORCH_BACKENDS, create_backend


@pytest.fixture(params=TORCH_BACKENDS + NATIVE_BACKENDS + NARROW_ISA_BACKENDS)
def backend_with_isa(request):
    """Return each backend on each device and CPU instruction set."""
    return create_backend(request)


@pytest.fixture(params=TORCH_BACKENDS + NATIVE_BACKENDS)
def backend(request):
    """Return each backend on each device."""
    return create_backend(request)


@pytest.fixture(params=NATIVE_BACKENDS)
def native_backend(request):
    """Return the native backend on each device."""
    return create_backend(request)
