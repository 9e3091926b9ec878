"""Offsets past 2³¹, and more images than a grid's second axis would hold."""

from functools import partial

import pytest
import torch

import ivts_gpu as iv
from tests.gpu.common import assert_same, make_random_series, run_all_kernels

compute_hard_image = partial(iv.recurrence_plot, threshold=1.5, dtype=torch.uint8, backend="native")


@pytest.fixture
def choose_size(device):
    """The function returns `count`, or 5 on a CPU, and skips unless `gigabytes` are free."""

    def check_free_memory(count, gigabytes):
        if device == "cpu":
            return 5
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info()[0] < gigabytes * 1e9:
            pytest.skip(f"needs {gigabytes} GB on the GPU")
        return count

    return check_free_memory


def test_batch_offsets_exceed_int32(device, choose_size):
    x = make_random_series(choose_size(2050, 3), 1024, device=device)
    out = torch.full((len(x), 1024, 1024), 7, dtype=torch.uint8, device=device)
    assert compute_hard_image(x, out=out).max() == 1
    assert_same(out[[0, -3, -2, -1]].cpu(), compute_hard_image(x[[0, -3, -2, -1]].cpu()))


def test_image_offsets_exceed_int32(device, choose_size):
    x = make_random_series(1, choose_size(46_400, 3), device=device)
    assert_same(
        compute_hard_image(x)[:, -3:].cpu(), compute_hard_image(x[:, -3:].cpu(), other=x.cpu())
    )


def test_grad_output_offsets_exceed_int32(device, choose_size):
    def compute_last_sample_gradient(x):
        image = iv.distance_plot(x.requires_grad_(), backend="native")
        return torch.autograd.grad(image, x, image.detach())[0][-1].cpu()

    x = make_random_series(choose_size(2050, 10), 1024, device=device)
    expected = compute_last_sample_gradient(x[-1:].cpu())
    torch.testing.assert_close(
        compute_last_sample_gradient(x), expected, rtol=0, atol=1e-4 * expected.abs().max()
    )


def test_image_count_exceeds_grid_y_limit(device, choose_size):
    x = make_random_series(choose_size(70_000, 1), 1, 9, device=device)
    torch.testing.assert_close(
        [result[-3:] for result in run_all_kernels(x)], run_all_kernels(x[-3:])
    )
