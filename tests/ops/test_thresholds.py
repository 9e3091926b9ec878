"""Thresholds by rate are exact, and agree with the images on every tie."""

import math
from functools import partial

import pytest
import torch
from numpy.testing import assert_array_equal

from tests import reference

DISTRIBUTIONS = {
    "smooth": lambda x: x,
    "rounded": lambda x: (x * 10).round() / 10 + 20,
    "three values": lambda x: x.round().clamp(-1, 1),
    "heavy tails": lambda x: x**9,
    "tiny": lambda x: x * torch.finfo(x.dtype).tiny ** 0.5 / 100,
    "half missing": lambda x: torch.where(x > 0.5, math.nan, x),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(
    "kernel", ["K1", "K5", [[3e-4, 1e-4], [1e-4, 7e-4]], [[0, 1], [1, 0]]], ids=str
)
def test_rate_threshold_and_distance_plots_agree_exactly(
    backend_with_isa, distribution, kernel, dtype
):
    x = DISTRIBUTIONS[distribution](backend_with_isa.make_series(3, 2, 41, dtype=dtype))
    for dimension in (1, 6):
        options = {"kernel": kernel, "dimension": dimension}
        distance = backend_with_isa.distance_plot(x, **options)
        for rate in (1e-9, 0.1, 0.5, 1):
            threshold = backend_with_isa.thresholds(x, rate=rate, **options)
            assert_array_equal(
                threshold.cpu(), reference.compute_thresholds(distance.cpu().numpy(), rate)
            )
            expected = (distance <= threshold[..., None, None]).to(dtype)
            plot_by_rate = partial(
                backend_with_isa.recurrence_plot, x, rate=rate, joint=False, **options
            )
            if distribution == "tiny" and x.is_cpu:
                with pytest.raises(ValueError, match="Rescale x"):
                    plot_by_rate()
            else:
                assert torch.equal(plot_by_rate(), expected)
            assert torch.equal(
                backend_with_isa.recurrence_plot(x, threshold=threshold, joint=False, **options),
                expected,
            )


@pytest.mark.parametrize("distribution", ["smooth", "three values", "half missing"])
@pytest.mark.parametrize(("sample_count", "dimension"), [(1, 1), (1, 5), (9, 1)])
def test_thresholds_are_exact_for_long_series(backend, distribution, sample_count, dimension):
    x = DISTRIBUTIONS[distribution](backend.make_series(sample_count, 1, 700, dtype=torch.float32))
    distance = backend.distance_plot(x, dimension=dimension).cpu().numpy()
    actual = backend.thresholds(x, rate=[0.1, 0.9], dimension=dimension).cpu()
    assert_array_equal(actual[:, 0], reference.compute_thresholds(distance, 0.1))
    assert_array_equal(actual[:, 1], reference.compute_thresholds(distance, 0.9))


@pytest.mark.parametrize("rate", [0.07, 0.14, 0.28, 0.55])
def test_thresholds_compute_the_rank_from_the_decimal_rate(backend, rate):
    x = backend.make_series(1, 1, 25)  # 300 pairs: in floats, 0.07 * 300 is just over 21
    recurrent_pair_count = (backend.recurrence_plot(x, rate=rate).sum().item() - 25) / 2
    assert recurrent_pair_count == round(rate * 300)


def test_joint_plot_uses_the_root_of_the_rate(backend):
    x = backend.make_series(4, 3, 60)
    threshold = backend.thresholds(x, rate=0.1 ** (1 / 3))
    image = backend.recurrence_plot(x)
    assert torch.equal(image, backend.recurrence_plot(x, threshold=threshold))
    assert 0.09 < image.mean() < 0.14


def test_thresholds_are_zero_without_valid_pairs(backend_with_isa):
    x = backend_with_isa.make_series(2, 1, 5)
    x[0], x[1, 0, 1:] = math.nan, math.nan
    assert backend_with_isa.thresholds(x, rate=0.5).tolist() == [[0], [0]]
    assert backend_with_isa.recurrence_plot(x).sum((1, 2)).tolist() == [0, 1]
    assert backend_with_isa.recurrence_plot(backend_with_isa.make_series(1, 1, 1)).tolist() == [
        [[1]]
    ]


def test_float64_threshold_is_compared_as_in_torch(backend):
    x = backend.make_series(1, 1, 12, dtype=torch.float32)
    distance = backend.distance_plot(x)
    below_distance = distance[:, :, 0, 1].double() - 1e-12
    for threshold in (below_distance, below_distance.item()):
        actual = backend.recurrence_plot(x, threshold=threshold, joint=False, dtype=torch.bool)
        assert torch.equal(actual, distance <= threshold)
