"""Invariants of the operator, on seeded random shapes."""

import random

import pytest
import torch

from ivts_gpu import ops


def generate_case(backend, seed):
    """Return `(x, options)`. x has multiples of 1/8, so shifts are exact and distances tie."""
    rng = random.Random(seed)
    options = {
        "kernel": rng.choice(["K1", "K2", "K3", "K4", "K5", "hausdorff"]),
        "dimension": rng.choice([1, 1, 2, 3, 4, 7, 9]),
        "time_delay": rng.randint(1, 4),
    }
    length = (options["dimension"] - 1) * options["time_delay"] + rng.randint(1, 70)
    dtype = rng.choice([torch.float32, torch.float64])
    x = backend.make_series(rng.randint(1, 5), rng.randint(1, 4), length, dtype=dtype, seed=seed)
    return (x * 8).round() / 8, options


def compute_outputs(backend, x, options):
    return [
        backend.distance_plot(x, **options),
        backend.recurrence_plot(x, **options),
        backend.recurrence_plot(x, threshold=2, dtype=torch.uint8, joint=False, **options),
    ]


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("seed", range(20))
def test_plots_are_symmetric_and_invariant_to_shift_order_and_strides(backend_with_isa, seed):
    x, options = generate_case(backend_with_isa, seed)
    before = x.clone()
    expected = distance, by_rate, by_threshold = compute_outputs(backend_with_isa, x, options)

    assert_identical([image.mT for image in expected], expected)
    assert not distance.diagonal(0, -2, -1).any()
    assert by_rate.diagonal(0, -2, -1).all()
    assert by_threshold.diagonal(0, -2, -1).all()
    assert_identical(compute_outputs(backend_with_isa, x + 1000, options), expected)

    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(seed))
    assert_identical(
        compute_outputs(backend_with_isa, x[order], options), [image[order] for image in expected]
    )

    strided = x.new_zeros(*[2 * side + 1 for side in x.shape])[1::2, 1::2, 1::2, 1::2].copy_(x)
    bounds_first = x.permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0)
    misaligned = x.new_zeros(x.numel() + 1)[1:].view(x.shape).copy_(x)
    for view in (strided, bounds_first, misaligned):
        assert_identical(compute_outputs(backend_with_isa, view, options), expected)
    repeated = x[:1].expand(3, -1, -1, -1)
    assert_identical(
        compute_outputs(backend_with_isa, repeated, options),
        [image[[0, 0, 0]] for image in expected],
    )
    assert_identical(x, before)


@pytest.mark.parametrize("seed", range(20))
def test_native_kernels_agree_bit_for_bit(native_backend, seed):
    x, options = generate_case(native_backend, seed)
    x = x + native_backend.make_series(*x.shape[:3], dtype=x.dtype) / 100
    expected = [image.cpu() for image in compute_outputs(native_backend, x, options)]
    try:
        for name in ops.native_backend.module.list_instruction_sets():
            ops.native_backend.module.set_instruction_set(name)
            assert_identical(compute_outputs(native_backend, x.cpu(), options), expected)
    finally:
        ops.native_backend.module.set_instruction_set(
            ops.native_backend.module.list_instruction_sets()[0]
        )


@pytest.mark.parametrize(
    ("sample_count", "length", "dimension"), [(1, 600, 1), (1, 400, 9), (90, 50, 2)]
)
def test_results_are_independent_of_the_thread_count(
    native_backend, sample_count, length, dimension
):
    x = native_backend.make_series(sample_count, 2, length, dtype=torch.float32, grad=True)

    def compute_results(thread_count):
        torch.set_num_threads(thread_count)
        options = {"dimension": dimension, "time_delay": 2}
        pooled = native_backend.recurrence_plot(x, sharpness=2, size=37, **options)
        return [
            *compute_outputs(native_backend, x, options),
            pooled,
            *torch.autograd.grad(pooled.sum(), x),
        ]

    previous_count = torch.get_num_threads()
    try:
        assert_identical(compute_results(5), compute_results(1))
    finally:
        torch.set_num_threads(previous_count)
