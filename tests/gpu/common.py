"""Shared helpers of the GPU tests."""

import torch

import ivts_gpu as iv


def make_random_series(*shape, device, seed=0):
    return torch.randn(*shape, 2, generator=torch.Generator().manual_seed(seed)).to(device)


def run_all_kernels(x):
    """Return outputs of the quantile, image, pooling and backward kernels."""
    leaf = x.detach().requires_grad_()
    smooth = iv.recurrence_plot(leaf, sharpness=2.0, dimension=2, backend="native")
    return [
        iv.recurrence_plot(x, dtype=torch.uint8, backend="native"),
        iv.distance_plot(x, kernel=["K1", [[1.0, 0.2], [0.2, 3.0]]], size=8, backend="native"),
        smooth.detach(),
        *torch.autograd.grad(smooth.sum(), leaf),
    ]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def enqueue_sleep(seconds=1):
    """Occupy the current stream for approximately `seconds`."""
    torch.cuda._sleep(seconds * 2 * 10**9)
