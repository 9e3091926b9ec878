"""Every backend against the equations, and against pyts."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn.functional import adaptive_avg_pool2d

import ivts_gpu as iv
from ivts_gpu.ops import torch_backend
from tests import reference

KERNELS = [
    *reference.KERNELS,
    "hausdorff",
    [[0.3, 0.2], [0.2, 1.7]],  # the lower bound is the pivot
    [[1.0, 0.0], [0.0, 0.0]],
    [[0.0, 1.0], [1.0, 0.0]],  # no pivot at all
    [[1.0, 0.5], [0.5, -0.7]],
    [[-1.0, 0.0], [0.0, -1.0]],
    [[0.0, 0.0], [0.0, 0.0]],
]
FLOAT_DTYPES = [torch.float32, torch.float64]


def convert_to_numpy(tensor):
    return tensor.detach().cpu().double().numpy()


def insert_missing(x):
    x[0, 0, 3, 0], x[-1, -1, -1, 1], x[0, -1, 0, 0] = math.nan, math.inf, -math.inf
    return x


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_distance_plot_matches_the_reference(backend_with_isa, kernel, dtype):
    x = insert_missing(backend_with_isa.make_series(2, 2, 19, dtype=dtype))
    for dimension in (1, 2):
        actual = backend_with_isa.distance_plot(x, kernel=kernel, dimension=dimension)
        assert actual.dtype == dtype
        # Compare squares: the root magnifies rounding errors where an indefinite sum crosses 0.
        tolerance = 50 * torch.finfo(dtype).eps
        expected = reference.compute_distances(x, kernel, dimension)
        assert_allclose(convert_to_numpy(actual) ** 2, expected**2, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("length", "dimension", "time_delay"),
    [(1, 1, 1), (2, 2, 1), (9, 3, 4), (24, 3, 7), (40, 4, 1), (45, 5, 2), (50, 11, 1), (60, 14, 2)],
)
def test_trajectories_match_the_reference(backend_with_isa, length, dimension, time_delay):
    x = backend_with_isa.make_series(1, 2, length)
    options = {"dimension": dimension, "time_delay": time_delay}
    expected = reference.compute_distances(x, **options)
    threshold = 2.2 * math.sqrt(dimension)
    assert_allclose(
        convert_to_numpy(backend_with_isa.distance_plot(x, **options)), expected, rtol=1e-13
    )
    assert_array_equal(
        convert_to_numpy(backend_with_isa.recurrence_plot(x, threshold=threshold, **options)),
        (expected <= threshold).prod(1),
    )
    assert_allclose(
        convert_to_numpy(backend_with_isa.thresholds(x, rate=0.3, **options)),
        reference.compute_thresholds(expected, 0.3),
        rtol=1e-13,
    )


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("joint", [False, True])
def test_recurrence_plot_accepts_a_threshold_per_sample_and_variable(
    backend_with_isa, joint, dtype
):
    x = insert_missing(backend_with_isa.make_series(3, 2, 21, dtype=dtype))
    threshold = backend_with_isa.make_tensor([[0.5, 2.0], [1.0, 3.0], [0.0, 1.5]], dtype)
    distance, thresholds = (
        reference.compute_distances(x),
        convert_to_numpy(threshold)[..., None, None],
    )

    def reduce_variables(images):
        return images.prod(1) if joint else images

    hard = backend_with_isa.recurrence_plot(x, threshold=threshold, joint=joint)
    assert_array_equal(convert_to_numpy(hard), reduce_variables(distance <= thresholds))
    for sharpness in (0.5, 20, 1000):
        smooth = backend_with_isa.recurrence_plot(
            x, threshold=threshold, joint=joint, sharpness=sharpness
        )
        expected = reduce_variables(reference.compute_smooth_image(distance, thresholds, sharpness))
        assert_allclose(
            convert_to_numpy(smooth), expected, atol=(2 + 3 * sharpness) * torch.finfo(dtype).eps
        )
    straight = backend_with_isa.recurrence_plot(
        x, threshold=threshold, joint=joint, sharpness=2, straight_through=True
    )
    assert torch.equal(straight, hard)


@pytest.mark.parametrize("kernel", ["K5", "hausdorff"])
@pytest.mark.parametrize(
    ("row_count", "column_count", "dimension"), [(7, 40, 1), (33, 5, 2), (40, 37, 6)]
)
def test_cross_plots_match_the_reference(
    backend_with_isa, kernel, row_count, column_count, dimension
):
    x, other = (
        insert_missing(backend_with_isa.make_series(2, 2, row_count)),
        insert_missing(backend_with_isa.make_series(2, 2, column_count, seed=1)),
    )
    options = {"other": other, "kernel": kernel, "dimension": dimension}
    expected = reference.compute_distances(x, **options)
    assert_allclose(
        convert_to_numpy(backend_with_isa.distance_plot(x, **options)), expected, rtol=1e-13
    )
    assert_array_equal(
        convert_to_numpy(backend_with_isa.recurrence_plot(x, threshold=3, **options)),
        (expected <= 3).prod(1),
    )
    assert_allclose(
        convert_to_numpy(backend_with_isa.thresholds(x, rate=0.25, **options)),
        reference.compute_thresholds(expected, 0.25, cross=True),
        rtol=1e-13,
    )


@pytest.mark.parametrize(("dimension", "time_delay"), [(1, 1), (3, 2)])
@pytest.mark.baseline
def test_k1_matches_pyts_on_the_centres(backend_with_isa, dimension, time_delay):
    image = pytest.importorskip("pyts.image")
    multivariate = pytest.importorskip("pyts.multivariate.image")
    x = backend_with_isa.make_series(4, 3, 35)
    centres = convert_to_numpy(x).mean(-1)
    options = {"dimension": dimension, "time_delay": time_delay}
    assert_allclose(
        convert_to_numpy(backend_with_isa.distance_plot(x[:, 0], kernel="K1", **options))[:, 0],
        image.RecurrencePlot(**options).transform(centres[:, 0]),
        atol=1e-14,
    )
    assert_array_equal(
        convert_to_numpy(
            backend_with_isa.recurrence_plot(x, kernel="K1", threshold=1.4, **options)
        ),
        multivariate.JointRecurrencePlot(threshold=1.4, **options).transform(centres),
    )


@pytest.mark.parametrize("kernel", ["K1", "K2", "K5"])
def test_float32_is_accurate_far_from_zero(backend_with_isa, kernel):
    x = 760 + 0.1 * backend_with_isa.make_series(1, 1, 30, dtype=torch.float32)
    assert_allclose(
        convert_to_numpy(backend_with_isa.distance_plot(x, kernel=kernel)),
        reference.compute_distances(x, kernel),
        rtol=1e-6,
    )


def test_constant_series_recurs_everywhere(backend_with_isa):
    assert backend_with_isa.recurrence_plot(
        backend_with_isa.make_tensor(torch.full((1, 20, 2), 7.5))
    ).all()


def test_infinite_threshold_sets_all_valid_pixels(backend_with_isa):
    x = insert_missing(backend_with_isa.make_series(2, 2, 20))
    expected = ~np.isnan(reference.compute_distances(x))
    for sharpness in (None, 2):
        actual = backend_with_isa.recurrence_plot(
            x, threshold=math.inf, joint=False, sharpness=sharpness
        )
        assert_array_equal(convert_to_numpy(actual), expected)


def test_nan_padding_preserves_the_image_of_the_shorter_series(backend_with_isa):
    x = backend_with_isa.make_series(2, 3, 40)
    padded = torch.cat([x, torch.full_like(x[:, :, :9], math.nan)], 2)
    actual = backend_with_isa.recurrence_plot(padded, dimension=2)
    assert torch.equal(actual[:, :39, :39], backend_with_isa.recurrence_plot(x, dimension=2))
    assert actual.sum() == actual[:, :39, :39].sum()


def test_channels_equal_separate_calls(backend_with_isa):
    x = backend_with_isa.make_series(2, 3, 34, dtype=torch.float32)
    kernels = ["K1", "hausdorff", [[0.3, 0.2], [0.2, 1.7]]]
    thresholds, rates = [0.5, 2.0, 3.0], [0.05, 0.3, 0.9]

    def assert_channels_match(function, combined_options, channel_options, **options):
        separate = torch.stack([function(x, **item, **options) for item in channel_options], 1)
        assert torch.equal(function(x, **combined_options, **options), separate)

    for dimension in (1, 5):
        by_kernel = {"kernel": kernels}, [{"kernel": k} for k in kernels]
        by_rate = {"rate": rates}, [{"rate": r} for r in rates]
        by_threshold = {"sweep": thresholds}, [{"threshold": t} for t in thresholds]
        paired = (
            {"kernel": kernels, "sweep": thresholds},
            [{"kernel": k, "threshold": t} for k, t in zip(kernels, thresholds, strict=True)],
        )
        assert_channels_match(backend_with_isa.distance_plot, *by_kernel, dimension=dimension)
        assert_channels_match(backend_with_isa.thresholds, *by_rate, dimension=dimension)
        for channels in (by_kernel, by_rate, by_threshold, paired):
            for joint in (False, True):
                assert_channels_match(
                    backend_with_isa.recurrence_plot, *channels, dimension=dimension, joint=joint
                )
        assert_channels_match(
            backend_with_isa.recurrence_plot, *by_threshold, dimension=dimension, size=5
        )
    stacked = backend_with_isa.make_tensor([reference.KERNELS["K1"], reference.KERNELS["K5"]])
    assert torch.equal(
        backend_with_isa.distance_plot(x, kernel=stacked),
        backend_with_isa.distance_plot(x, kernel=["K1", "K5"]),
    )
    assert backend_with_isa.recurrence_plot(x, kernel=["K1"]).shape == (2, 1, 34, 34)


@pytest.mark.parametrize("size", [1, 8, 13, 40, 55, (5, 37)])
@pytest.mark.parametrize(("dimension", "time_delay"), [(1, 1), (6, 2)])
def test_size_matches_adaptive_average_pooling(backend_with_isa, size, dimension, time_delay):
    x = insert_missing(backend_with_isa.make_series(2, 2, 40 + (dimension - 1) * time_delay))
    for function, options in [
        (backend_with_isa.distance_plot, {}),
        (backend_with_isa.distance_plot, {"other": backend_with_isa.make_series(2, 2, 23, seed=1)}),
        (backend_with_isa.recurrence_plot, {"rate": 0.3}),
        (backend_with_isa.recurrence_plot, {"sweep": [1, 4], "sharpness": 2, "joint": False}),
    ]:
        options |= {"dimension": dimension, "time_delay": time_delay}
        full, pooled = function(x, **options), function(x, size=size, **options)
        expected = adaptive_avg_pool2d(full.flatten(0, -3), size).unflatten(0, full.shape[:-2])
        torch.testing.assert_close(pooled, expected, equal_nan=True, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    "dtype", [*FLOAT_DTYPES, torch.float16, torch.bfloat16, torch.uint8, torch.bool]
)
@pytest.mark.parametrize("input_dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("length", [3, 37])
def test_output_dtype_equals_a_cast_of_the_default(backend_with_isa, dtype, input_dtype, length):
    x = backend_with_isa.make_series(3, 2, length, dtype=input_dtype)
    hard = backend_with_isa.recurrence_plot(x, dtype=dtype)
    assert hard.dtype == dtype
    assert torch.equal(hard, backend_with_isa.recurrence_plot(x).to(dtype))
    if dtype.is_floating_point:
        # Down to float16's subnormal numbers, and up past its largest.
        x = x * backend_with_isa.make_tensor([1e-6, 1, 3e4], input_dtype).view(3, 1, 1, 1)
        x[1, 0, 0] = math.nan
        for function, options in [
            (backend_with_isa.distance_plot, {}),
            (backend_with_isa.recurrence_plot, {"sharpness": 4}),
        ]:
            actual, expected = function(x, dtype=dtype, **options), function(x, **options).to(dtype)
            torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def test_torch_backend_is_independent_of_the_chunk_size(monkeypatch):
    x = insert_missing(
        torch.randn(5, 2, 24, 2, generator=torch.Generator().manual_seed(0)).double()
    )
    x.requires_grad_()

    def compute_results():
        options = {"kernel": ["K1", "K5"], "dimension": 2, "backend": "torch"}
        images = [
            iv.recurrence_plot(x, **options),
            iv.recurrence_plot(x, sharpness=2, **options),
            iv.recurrence_plot(x, sharpness=2, size=5, **options),
        ]
        return images + [torch.autograd.grad(image.square().sum(), x)[0] for image in images[1:]]

    expected = compute_results()
    for chunk_size in (500, 5000):
        monkeypatch.setattr(torch_backend, "CPU_CHUNK_SIZE", chunk_size)
        torch.testing.assert_close(compute_results(), expected)
