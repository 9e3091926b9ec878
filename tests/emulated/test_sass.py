"""Limits on the sm_90 code that nvcc generates."""

import re
import subprocess

import pytest

from bench.cuda import sass_analysis
from ivts_gpu.ops import native_backend

pytestmark = pytest.mark.skipif(
    not native_backend.module or "90" not in native_backend.module.cuda_architectures.split(),
    reason="the module has no sm_90 code",
)


@pytest.fixture(scope="module")
def kernels():
    return sass_analysis.read_kernels(native_backend.module.__file__)


def test_float32_kernels_do_not_spill(kernels):
    spills = {
        name: kernel.count_spills() + kernel.stack_bytes
        for name, kernel in kernels.items()
        if "_kernel<float" in name
    }
    assert len(spills) == 22
    assert not any(spills.values()), spills


def test_full_size_images_use_16_byte_stores(kernels):
    image_kernels = [k for name, k in kernels.items() if name.startswith(("hard", "dense"))]
    assert {kernel.get_max_store_bytes() for kernel in image_kernels} == {16}


def test_hard_kernel_inner_loops_take_at_most_six_instructions_a_pixel(kernels):
    kernel = kernels[sass_analysis.HARD_KERNEL]
    tile_count, store_count = sass_analysis.count_hot_instructions(kernel)
    assert 4 < tile_count / 128 + store_count / 16 <= 6


def test_cuda_runtime_is_private_to_the_module():
    """Otherwise the dynamic linker could bind torch's copy, of any version, instead."""
    symbols = subprocess.check_output(
        ["nm", "--dynamic", native_backend.module.__file__], text=True
    )
    assert "PyInit__native" in symbols
    assert not re.findall(r" _*cuda\w+", symbols)
