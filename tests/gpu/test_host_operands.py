"""Operands on the host beside series on the GPU."""

from functools import partial

import numpy as np
import pytest
import torch

import ivts_gpu as iv
from tests.gpu.common import assert_same, make_random_series


@pytest.mark.parametrize("sample_count", [32, 33])  # a launch carries 64 values
def test_op_accepts_host_thresholds(device, sample_count):
    x, thresholds = (
        make_random_series(sample_count, 2, 20, device=device),
        1 + make_random_series(sample_count, device="cpu").abs(),
    )
    plot = partial(iv.recurrence_plot, threshold=thresholds, backend="native")
    assert_same(plot(x).cpu(), plot(x.cpu()))


def test_vmap_accepts_host_operands(device):
    x = make_random_series(40, 3, 2, 9, device=device)
    plot = partial(iv.distance_plot, kernel=np.eye(2), backend="native")
    assert_same(torch.vmap(plot)(x).flatten(0, 1), plot(x.flatten(0, 1)))

    leaf = x[0].requires_grad_()
    image = plot(leaf)

    def compute_gradient(grad_output):
        return torch.autograd.grad(image, leaf, grad_output, retain_graph=True)[0]

    grad_outputs = make_random_series(40, *image.shape, device=device)[..., 0]
    expected = torch.stack([compute_gradient(grad_output) for grad_output in grad_outputs])
    torch.testing.assert_close(torch.vmap(compute_gradient)(grad_outputs), expected)
