"""Gramian angular and Markov transition fields, against pyts and reference loops."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn.functional import adaptive_avg_pool2d

import ivts_gpu as iv
from ivts_gpu.ops import native_backend
from tests.backends import (
    DEVICES,
    IMPLICIT_BACKENDS,
    create_implicit_backend,
)

METHODS = ["summation", "difference"]
FIELDS = [iv.gramian_angular_field, iv.markov_transition_field]


@pytest.fixture(params=IMPLICIT_BACKENDS)
def make_tensor(request, monkeypatch):
    """Select an implementation of the fields, and return a factory of tensors on its device."""
    backend = create_implicit_backend(request, monkeypatch)
    return lambda values, dtype=None: torch.tensor(values, dtype=dtype, device=backend.device)


def make_series(*shape, seed=0, has_missing=False):
    x = np.random.default_rng(seed).normal(size=(*shape, 2))
    if has_missing:
        x[0, 0, 2] = math.nan, 50
        x[0, -1, -1] = -50, math.inf
        x[-1, 0, 4:] = math.nan
        x[-1, -1] = -math.inf
    return x


def iterate_bounds(x):
    """Yield each image's index, its bound with NaN where missing, and the valid intervals."""
    for i, v, bound in np.ndindex(*x.shape[:2], 2):
        valid_mask = np.isfinite(x[i, v]).all(1)
        yield (i, v, bound), np.where(valid_mask, x[i, v, :, bound], math.nan), x[i, v, valid_mask]


def compute_angular_reference(x, method, scale=None):
    field = np.full((*x.shape[:2], 2, x.shape[2], x.shape[2]), math.nan)
    for index, values, valid_values in iterate_bounds(x):
        if len(valid_values):
            low, high = (
                (valid_values.min(), valid_values.max()) if scale is None else scale[index[1]]
            )
            angles = np.arccos(np.clip(2 * (values - low) / (high - low) - 1, -1, 1))
            for j, k in np.ndindex(field.shape[3:]):
                is_summation = method == "summation"
                a, b = angles[j], angles[k]
                field[index][j, k] = math.cos(a + b) if is_summation else math.sin(a - b)
    return field


def compute_markov_reference(x, bins):
    field = np.full((*x.shape[:2], 2, x.shape[2], x.shape[2]), math.nan)
    for index, values, _ in iterate_bounds(x):
        states = [None if math.isnan(v) else sum(v > bins[index[:2]]) for v in values]
        transitions = [transition for transition in pairwise(states) if None not in transition]
        for j, k in np.ndindex(field.shape[3:]):
            if None not in (transition := (states[j], states[k])):
                field[index][j, k] = transitions.count(transition) / max(
                    1, sum(m[0] == transition[0] for m in transitions)
                )
    return field


@pytest.mark.filterwarnings("ignore:Some quantiles")
@pytest.mark.parametrize("length", [2, 9, 30, 49])
@pytest.mark.parametrize(
    ("field", "pyts_name", "options"),
    [(iv.gramian_angular_field, "GramianAngularField", {"method": m}) for m in METHODS]
    + [(iv.markov_transition_field, "MarkovTransitionField", {"n_bins": n}) for n in (2, 5, 8)],
)
@pytest.mark.baseline
def test_fields_of_points_match_pyts(make_tensor, field, pyts_name, options, length):
    transformer = getattr(pytest.importorskip("pyts.image"), pyts_name)(**options)
    points = make_series(6, length)[..., 0]
    points[1], points[2] = 7.3, points[2].round()  # a constant series, and one with ties
    actual = field(make_tensor(np.stack([points, points], -1)), **options).cpu()
    assert actual.shape == (6, 1, 2, length, length)
    for bound in range(2):
        assert_allclose(actual[:, 0, bound], transformer.transform(points), atol=2e-7)


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("scale", [None, [[-1, 1], [0, 3]]])
@pytest.mark.parametrize("method", METHODS)
def test_angular_field_matches_reference(make_tensor, method, scale, has_missing):
    x = make_series(3, 2, 9, has_missing=has_missing)
    for requires_grad in (False, True):
        actual = iv.gramian_angular_field(
            make_tensor(x).requires_grad_(requires_grad), method=method, scale=scale
        )
        assert_allclose(
            actual.detach().cpu(), compute_angular_reference(x, method, scale), atol=1e-12
        )


@pytest.mark.parametrize("has_missing", [False, True])
def test_markov_field_matches_reference(make_tensor, has_missing):
    x = make_series(3, 2, 13, has_missing=has_missing).round(1)
    edges = np.broadcast_to([[-0.5, 0, 0.1], [-9, 0.3, 0.3]], (3, 2, 3))
    actual = iv.markov_transition_field(make_tensor(x), bins=edges[0])
    assert_allclose(actual.cpu(), compute_markov_reference(x, edges))

    quartiles = np.zeros((3, 2, 3))
    for (i, v, _), _, valid_values in iterate_bounds(x):
        if len(valid_values):
            ranks = [2 * (q * (len(valid_values) - 1) // 4) + 1 for q in (1, 2, 3)]
            quartiles[i, v] = np.sort(valid_values, axis=None)[ranks]
    assert_allclose(
        iv.markov_transition_field(make_tensor(x), n_bins=4).cpu(),
        compute_markov_reference(x, quartiles),
    )


@pytest.mark.parametrize("field", FIELDS)
def test_fields_depend_on_interval_width(field):
    centres = make_series(2, 20)[..., :1]
    narrow, wide = (field(centres + np.array([-radius, radius])) for radius in (0.1, 1))
    assert np.abs(narrow - wide).max() > 0.3


def test_fitted_scale_and_bins_make_fields_depend_on_offset(make_tensor):
    train = make_series(50, 2, 40, has_missing=True) * [[[1]], [[10]]]
    scale, bins = iv.fit_scale(make_tensor(train)), iv.fit_bins(make_tensor(train), n_bins=4)
    for v in range(2):
        values = train[:, v][np.isfinite(train[:, v]).all(-1)]
        assert scale[v].tolist() == [values.min(), values.max()]
        fractions = [np.mean(values <= edge) for edge in bins[v].tolist()]
        assert_allclose(fractions, [0.25, 0.5, 0.75], atol=1e-3)

    x = make_tensor(make_series(1, 2, 40, seed=1))
    for field, options in zip(FIELDS, [{"scale": scale}, {"bins": bins}], strict=True):
        torch.testing.assert_close(field(x + 1), field(x))
        assert (field(x + 1, **options) - field(x, **options)).abs().max() > 0.3


@pytest.mark.parametrize("value", [0, 760.1, 1e30])
def test_fields_of_constant_series_have_finite_gradient(make_tensor, value):
    x = make_tensor(np.full((1, 5, 2), value), torch.float32).requires_grad_()
    image = iv.gramian_angular_field(x)
    assert (image == 1).all()
    assert torch.autograd.grad(image.sum(), x)[0].isfinite().all()
    assert (iv.gramian_angular_field(x, method="difference") == 0).all()
    assert (iv.markov_transition_field(x) == 1).all()


def test_angular_field_is_accurate_in_float32_near_scale_ends(make_tensor):
    x = (760 + make_series(2, 1, 30)).astype(np.float32)
    x[:, :, 3, 1] = np.nextafter(x.max((2, 3)), 0)
    actual = iv.gramian_angular_field(make_tensor(x))
    assert_allclose(
        actual.cpu(), compute_angular_reference(x.astype(float), "summation"), atol=1e-6
    )


@pytest.mark.parametrize("field", FIELDS)
def test_fields_ignore_nan_padding(make_tensor, field):
    x = make_series(2, 2, 11)
    padded = field(
        make_tensor(np.pad(x, [(0, 0), (0, 0), (0, 4), (0, 0)], constant_values=math.nan))
    )
    torch.testing.assert_close(padded[..., :11, :11], field(make_tensor(x)))
    assert padded[..., 11:, :].isnan().all()


@pytest.mark.parametrize("size", [5, (4, 13), 20])
@pytest.mark.parametrize("field", FIELDS)
def test_size_matches_adaptive_pooling(make_tensor, field, size):
    x = make_tensor(make_series(3, 2, 13, has_missing=True))
    expected = adaptive_avg_pool2d(field(x).flatten(0, 1), size).unflatten(0, (3, 2))
    for batch in (x, x.clone().requires_grad_()):
        torch.testing.assert_close(field(batch, size=size), expected, equal_nan=True)


@pytest.mark.parametrize("options", [{}, {"method": "difference", "size": 3}])
def test_angular_field_passes_gradcheck(make_tensor, options):
    x, scale = (
        make_tensor(make_series(2, 1, 5)).requires_grad_(),
        make_tensor([-1.0, 1.1], torch.float64),
    )
    assert torch.autograd.gradcheck(
        lambda x: iv.gramian_angular_field(x, **options), x, check_forward_ad=True
    )
    assert torch.autograd.gradcheck(
        lambda x, scale: iv.gramian_angular_field(x, scale=scale, **options),
        (x, scale.requires_grad_()),
    )
    assert not iv.markov_transition_field(x).requires_grad


def test_angular_field_gradient_ignores_missing_values(make_tensor):
    x = make_tensor(make_series(3, 2, 9, has_missing=True)).requires_grad_()
    (gradient,) = torch.autograd.grad(iv.gramian_angular_field(x).square().nansum(), x)
    assert gradient.isfinite().all()
    assert (gradient[~x.isfinite().all(-1)] == 0).all()
    valid_steps = x[:1, :1, [0, 1, *range(3, 9)]]
    (expected,) = torch.autograd.grad(iv.gramian_angular_field(valid_steps).square().sum(), x)
    torch.testing.assert_close(gradient[0, 0], expected[0, 0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("field", FIELDS)
def test_fields_accept_array_types_dtypes_and_strides(make_tensor, field):
    x = np.random.default_rng(0).integers(0, 9, (3, 2, 10, 2))
    expected, float32_images = field(x.astype(float)), field(make_tensor(x, torch.float32))
    x.flags.writeable = False
    assert_array_equal(field(x[::-1])[::-1], expected, strict=True)
    assert_array_equal(field(x, dtype="float16"), expected.astype(np.float16), strict=True)
    assert_allclose(field(make_tensor(x).mT.contiguous().mT).cpu(), expected, atol=1e-12)
    with torch.autocast(float32_images.device.type):
        torch.testing.assert_close(
            field(make_tensor(x, torch.bfloat16).requires_grad_()), float32_images
        )
    assert field(x[:0]).shape == (0, 2, 2, 10, 10)
    assert field(x[:0], size=4).shape == (0, 2, 2, 4, 4)
    assert field(x[:, :, :1]).shape == (3, 2, 2, 1, 1)
    assert field(torch.empty(3, 10, 2, device="meta")).shape == (3, 1, 2, 10, 10)


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("device", DEVICES)
def test_fields_support_vmap_and_compile(device, field):
    x = torch.tensor(make_series(3, 2, 9, has_missing=True), device=device)
    for traced in (
        torch.vmap(lambda sample: field(sample[None])[0]),
        torch.compile(field, backend="eager", fullgraph=True),
    ):
        torch.testing.assert_close(traced(x), field(x), equal_nan=True)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (iv.gramian_angular_field, {"method": "sum"}, "'summation' or 'difference', got 'sum'"),
        (iv.gramian_angular_field, {"scale": [2, 1]}, r"ascending.*\[2.0, 1.0\]"),
        (iv.gramian_angular_field, {"scale": [0, math.inf]}, "finite"),
        (iv.gramian_angular_field, {"scale": 3}, "fit_scale"),
        (iv.gramian_angular_field, {"scale": np.ones((3, 2))}, r"\(4, 2, 2\).*\(3, 2\)"),
        (iv.gramian_angular_field, {"dtype": "uint8"}, "floating"),
        (iv.markov_transition_field, {"n_bins": 1}, "from 2"),
        (iv.markov_transition_field, {"n_bins": 10**10}, "to 4096"),
        (iv.markov_transition_field, {"n_bins": 2.5}, "2.5"),
        (iv.markov_transition_field, {"n_bins": 4, "bins": [0]}, "only one"),
        (iv.markov_transition_field, {"bins": 8}, "fit_bins"),
        (iv.markov_transition_field, {"bins": [0, 2, 1]}, "ascending"),
        (iv.markov_transition_field, {"size": 0}, "size.*got 0"),
    ],
)
def test_fields_reject_invalid_options(function, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(make_series(4, 2, 6), **options)


@pytest.mark.parametrize("fit", [iv.fit_scale, iv.fit_bins])
def test_fit_rejects_variable_without_values(fit):
    with pytest.raises(ValueError, match="variable 1"):
        fit(make_series(1, 2, 6, has_missing=True))


@pytest.mark.parametrize("field", FIELDS)
def test_fields_reject_oversized_result_unless_pooled(field):
    x = make_series(1, 400_000)
    with pytest.raises(MemoryError, match="size="):
        field(x)
    assert np.isfinite(field(x, size=8)).all()


@pytest.mark.parametrize("field", FIELDS)
def test_out_receives_the_result(make_tensor, field):
    x = make_tensor(make_series(3, 2, 9, has_missing=True))
    expected, pooled = field(x), field(x, size=4)
    for out, options, reference in [
        (torch.empty_like(expected), {}, expected),
        (torch.empty_like(expected).mT, {}, expected),
        (torch.empty_like(expected).half(), {}, expected.half()),
        (torch.empty_like(pooled), {"size": 4}, pooled),
    ]:
        assert field(x, out=out, **options) is out
        torch.testing.assert_close(out, reference, equal_nan=True)


@pytest.mark.parametrize("field", FIELDS)
def test_out_may_be_a_numpy_array_that_overlaps_x(field):
    out = np.random.default_rng(0).normal(size=(3, 1, 2, 5, 5))
    x = out.reshape(-1)[:30].reshape(3, 5, 2)
    expected = field(x)
    assert field(x, out=out) is out
    assert_array_equal(out, expected)


def test_out_rejects_wrong_shape_and_gradients():
    x, out = torch.tensor(make_series(2, 5)), torch.zeros(2, 1, 2, 5, 5, dtype=torch.float64)
    with pytest.raises(ValueError, match=r"out must be \(1, 1, 2, 5, 5\).*got \(2, 1, 2, 5, 5\)"):
        iv.markov_transition_field(x[:1], out=out)
    with pytest.raises(ValueError, match="gradient"):
        iv.gramian_angular_field(x.requires_grad_(), out=out)
    assert not out.any()


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize(("n", "length"), [(1, 1451), (3, 151), (20_000, 1), (9000, 3)])
def test_large_fields_match_torch_and_stay_in_bounds(monkeypatch, request, field, n, length):
    """The first shape is large enough for non-temporal stores."""
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    x = torch.tensor(make_series(n, length))
    buffer = torch.full((2 * n * length**2 + 20,), 7.0, dtype=x.dtype)
    actual = field(x, out=buffer[9:-11].view(n, 1, 2, length, length))
    monkeypatch.setattr(native_backend, "module", None)
    assert (actual - field(x)).abs().max() < 1e-14
    assert (torch.cat([buffer[:9], buffer[-11:]]) == 7).all()
