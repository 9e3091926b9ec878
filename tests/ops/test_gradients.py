"""Gradients of the series, the kernel, the thresholds and the sharpness."""

import math

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import ivts_gpu as iv

MATRICES = [[[2.0, 1.0], [1.0, 1.0]], [[0.3, 0.2], [0.2, 1.7]], [[0.2, 1.0], [1.0, 0.1]]]


def make_leaf(backend, values):
    return backend.make_tensor(values, torch.float64).requires_grad_()


def compute_gradients(output, inputs, seed=0):
    """Backpropagate a random `grad_output`, which unlike that of a sum is not symmetric."""
    grad_output = torch.randn(output.shape, generator=torch.Generator().manual_seed(seed))
    return torch.autograd.grad(output, inputs, grad_output.to(output))


@pytest.mark.parametrize("matrix", MATRICES, ids=str)
@pytest.mark.parametrize(
    "options", [{}, {"joint": False}, {"dimension": 3, "time_delay": 2}, {"size": 3}], ids=str
)
def test_smooth_plot_passes_gradcheck(backend, matrix, options):
    def compute_image(x, kernel, threshold, sharpness):
        return backend.recurrence_plot(
            x, kernel=kernel, threshold=threshold, sharpness=sharpness, **options
        )

    inputs = [
        make_leaf(backend, matrix),
        make_leaf(backend, [[1.0, 2.0], [1.5, 3.0]]),
        make_leaf(backend, 0.8),
    ]
    assert gradcheck(
        compute_image, (backend.make_series(2, 2, 7, grad=True), *inputs), fast_mode=True
    )


@pytest.mark.parametrize("kernel", ["K1", "K5", "hausdorff"])
def test_distances_and_rates_pass_gradcheck(backend, kernel):
    x, other = (
        backend.make_series(1, 2, 6, grad=True),
        backend.make_series(1, 2, 5, seed=1, grad=True),
    )
    options = {"kernel": kernel, "dimension": 2}
    for function in [
        lambda x, other=None: backend.distance_plot(x, other=other, **options),
        lambda x, other=None: backend.thresholds(x, other=other, rate=[0.3, 0.8], **options),
        lambda x, other=None: backend.recurrence_plot(
            x, other=other, rate=0.3, sharpness=1.5, **options
        ),
    ]:
        assert gradcheck(function, (x,), fast_mode=True)
        assert gradcheck(function, (x, other), fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"joint": False, "dimension": 6, "time_delay": 2},
        {"straight_through": True, "dimension": 2},
        {"size": (7, 50)},
        {"size": 9, "other": 21},
        {"other": 50, "dimension": 3},
        {"threshold": None, "rate": [0.2, 0.4, 0.6]},
    ],
    ids=str,
)
def test_backward_matches_torch_autograd(backend_with_isa, options, dtype):
    x = backend_with_isa.make_series(2, 3, 37)
    x[0, 1, 5, 0], x[1, 0, 30:] = math.nan, math.inf
    arrays = {
        "x": x,
        "kernel": backend_with_isa.make_tensor([*MATRICES[:2], [[1.0, -0.5], [-0.5, 0.6]]]),
        "threshold": backend_with_isa.make_tensor([2.0, 3.0, 4.0]),
        "sharpness": backend_with_isa.make_tensor(1.5),
    } | options
    if "other" in options:
        arrays["other"] = backend_with_isa.make_series(2, 3, options["other"], seed=1)

    def compute_leaf_gradients(backend, dtype):
        leaves = {
            name: value.to(dtype, copy=True).requires_grad_()
            for name, value in arrays.items()
            if torch.is_tensor(value)
        }
        image = iv.recurrence_plot(**arrays | leaves, backend=backend)
        return compute_gradients(image, list(leaves.values()))

    for actual, expected in zip(
        compute_leaf_gradients(backend_with_isa.name, dtype),
        compute_leaf_gradients("torch", torch.float64),
        strict=True,
    ):
        assert expected.abs().max() > 0
        tolerance = 300 * torch.finfo(dtype).eps * expected.abs().max()
        torch.testing.assert_close(actual.double(), expected, rtol=0, atol=tolerance)


def test_backward_accepts_any_grad_output_layout(backend_with_isa):
    x = backend_with_isa.make_series(2, 2, 21, grad=True)
    image = backend_with_isa.distance_plot(x)
    values = backend_with_isa.make_series(2, 2, 42, 42)[..., 0]
    dense = values[..., :21, :21].contiguous()
    for view in [
        values[..., ::2, ::2],
        dense.mT,
        dense[..., :1],
        dense[:1, :, :1],
        dense[0, 0, 0, 0],
    ]:
        view = view.expand_as(image)
        actual, expected = [
            torch.autograd.grad(image, x, v, retain_graph=True) for v in (view, view.contiguous())
        ]
        torch.testing.assert_close(actual, expected)


def test_straight_through_has_the_smooth_gradient(backend):
    x = backend.make_series(2, 2, 15, grad=True)
    straight = backend.recurrence_plot(x, sharpness=3, straight_through=True)
    assert torch.equal(straight, backend.recurrence_plot(x))
    torch.testing.assert_close(
        compute_gradients(straight, x),
        compute_gradients(backend.recurrence_plot(x, sharpness=3), x),
    )


def test_hard_plot_has_no_gradient(backend):
    x, threshold = backend.make_series(1, 1, 9, grad=True), make_leaf(backend, 1.0)
    assert not backend.recurrence_plot(x, threshold=threshold).requires_grad
    assert not backend.recurrence_plot(x, size=3).requires_grad


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["K1", "K5"])
def test_backward_is_finite_on_ties_missing_values_and_underflow(backend_with_isa, dtype, name):
    x = backend_with_isa.make_series(3, 2, 20, dtype=dtype).round()
    x[0, 0] = 4  # constant
    x[1, 1] *= 1e6  # its factor underflows to 0
    x[2, 0, 4, 0], x[2, 1, 9, 1] = math.nan, math.inf
    kernel = backend_with_isa.make_tensor(iv.ops.operands.KERNELS[name], dtype).requires_grad_()
    threshold, sharpness = (
        make_leaf(backend_with_isa, [1.0, 0.0]),
        make_leaf(backend_with_isa, 20.0),
    )
    x.requires_grad_()
    smooth = backend_with_isa.recurrence_plot(
        x, kernel=kernel, threshold=threshold, sharpness=sharpness
    )
    by_rate = backend_with_isa.recurrence_plot(x, kernel=kernel, sharpness=sharpness)
    # The backward of square() passes a NaN grad_output for the missing pixels.
    squared_sum = backend_with_isa.distance_plot(x, kernel=kernel).square().nansum()
    for output, inputs in [
        (smooth, [threshold, sharpness]),
        (by_rate, [sharpness]),
        (squared_sum, []),
    ]:
        actual = compute_gradients(output, [x, kernel, *inputs])
        assert all(gradient.isfinite().all() for gradient in actual)
        assert not actual[0][0, 0].any()
        assert not actual[0][2, 0, 4].any()
        assert not actual[0][2, 1, 9].any()
        assert actual[0][2].any()


def test_thresholds_split_the_gradient_between_tied_pairs(backend_with_isa):
    x = make_leaf(backend_with_isa, [[[0, 0], [0, 1], [0, 2]]])
    (actual,) = torch.autograd.grad(backend_with_isa.thresholds(x, rate=0.3, kernel="K4").sum(), x)
    assert actual.tolist() == [[[0, -0.5], [0, 0], [0, 0.5]]]


def test_learned_kernel_is_symmetrized(backend):
    x, kernel = backend.make_series(1, 1, 8), make_leaf(backend, [[2.0, 0.5], [1.5, 1.0]])
    assert torch.equal(
        backend.distance_plot(x, kernel=kernel), backend.distance_plot(x, kernel="K5")
    )
    assert gradcheck(lambda kernel: backend.distance_plot(x, kernel=kernel), kernel, fast_mode=True)


def test_backward_is_deterministic(backend):
    x = backend.make_series(6, 2, 90, dtype=torch.float32, grad=True)
    kernel = make_leaf(backend, MATRICES[0])
    first, second = [
        compute_gradients(backend.recurrence_plot(x, kernel=kernel, sharpness=2), [x, kernel])
        for _ in range(2)
    ]
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_backward_saves_no_image_sized_tensor(native_backend):
    x = native_backend.make_series(2, 2, 100, grad=True)
    saved = []

    def record_size(tensor):
        saved.append(tensor.numel())
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record_size, lambda tensor: tensor):
        image = native_backend.recurrence_plot(x, sharpness=2)
    assert max(saved) == x.numel()
    image.mul_(2).sum().backward()
    assert x.grad.any()


def test_torch_backend_supports_forward_mode_and_second_derivatives():
    x = torch.randn(1, 2, 5, 2, generator=torch.Generator().manual_seed(0)).double()

    def compute_image(x):
        return iv.recurrence_plot(x, rate=0.4, sharpness=1.5, backend="torch")

    assert gradcheck(compute_image, x.requires_grad_(), check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(compute_image, x, fast_mode=True)
