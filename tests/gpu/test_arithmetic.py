"""What the emulator cannot show: the GPU's approximate instructions, and full-size launches."""

from functools import partial

import pytest
import torch

import ivts_gpu as iv
from tests.gpu.common import assert_same, make_random_series


def test_sqrt_is_correctly_rounded_for_every_float32(device):
    """With x = [1, 0] and this kernel, the distance to [0, 0] is the root of the kernel's entry."""
    chunk_size, end = 2**24, 0x7F800000
    if device == "cpu":
        chunk_size, end = 2**8, 2**8
    x = torch.tensor([1.0, 0.0], device=device).expand(chunk_size, 1, 1, 2).contiguous()
    other, one = torch.zeros_like(x), x.new_ones(1, 1, 1)
    kernels = x.new_zeros(chunk_size, 1, 2, 2)
    for first in range(0, end, chunk_size):
        bits = torch.arange(first, first + chunk_size, dtype=torch.int32, device=device)
        kernels[:, 0, 1, 1] = values = bits.clamp(max=end - 1).view(torch.float32)
        settings = ([0], 0, False, 0, 1, 1, [], torch.float32)
        actual = torch.ops.ivts_gpu.plot(x, other, kernels, one, one, *settings)
        assert torch.equal(actual.flatten(), values.double().sqrt().float())


@pytest.mark.parametrize("scale", [1e-42, 1e-38, 1e-22, 1e-19, 1, 1e18, 1e19, 1e30])
@pytest.mark.parametrize("dimension", [1, 5])
def test_exact_outputs_match_cpu_at_any_scale(device, scale, dimension):
    x = make_random_series(6, 2, 50, device="cpu").round(decimals=1) * scale
    options = {"kernel": ["K1", "K3", "K4", "K5"], "dimension": dimension, "backend": "native"}
    for function in (
        iv.distance_plot,
        partial(iv.thresholds, rate=0.3),
        partial(iv.recurrence_plot, threshold=scale),
    ):
        assert_same(function(x.to(device), **options).cpu(), function(x, **options))


@pytest.mark.parametrize("sharpness", [0.01, 1, 10, 1000, 1e6])
@pytest.mark.parametrize("variable_count", [1, 4])
def test_smooth_images_are_within_1e_6_of_cpu(device, sharpness, variable_count):
    x = make_random_series(64, variable_count, 150, device="cpu")
    options = {"threshold": 3.0, "sharpness": sharpness, "backend": "native"}
    actual = iv.recurrence_plot(x.to(device), **options).cpu()
    torch.testing.assert_close(actual, iv.recurrence_plot(x, **options), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "shape", [(9000, 1, 8), (4001, 3, 30), (1100, 1, 149), (3, 2, 1001), (1, 1, 3000)], ids=str
)
@pytest.mark.parametrize("dimension", [1, 6])
def test_batches_that_fill_the_gpu_match_cpu(device, shape, dimension):
    n, *sample_shape = shape
    x = make_random_series(n if device == "cuda" else 1, *sample_shape, device="cpu").round(
        decimals=1
    )
    options = {"dimension": dimension, "backend": "native"}
    for dtype in (torch.uint8, torch.bfloat16, torch.float32):
        actual = iv.recurrence_plot(x.to(device), dtype=dtype, **options)
        assert_same(actual.cpu(), iv.recurrence_plot(x, dtype=dtype, **options))
    assert_same(iv.distance_plot(x.to(device), **options).cpu(), iv.distance_plot(x, **options))

    def compute_gradient(x, size):
        x = x.clone().requires_grad_()
        image = iv.recurrence_plot(x, threshold=3.0, sharpness=1.0, size=size, **options)
        weights = torch.arange(image.shape[-1], device=x.device) % 5
        return image.detach().cpu(), torch.autograd.grad((image * weights).sum(), x)[0].cpu()

    for size in (None, 7):
        pairs = zip(compute_gradient(x.to(device), size), compute_gradient(x, size), strict=True)
        for actual, expected in pairs:
            torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4 * expected.abs().max())
