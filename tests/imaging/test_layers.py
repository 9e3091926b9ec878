"""The nn.Module layers."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import ivts_gpu as iv

LEARNABLE = ("kernel", "threshold", "sharpness")


@pytest.mark.parametrize("learn", [(), LEARNABLE])
@pytest.mark.parametrize("kernel", ["K1", ["K2", "K5"], np.array([[1, 0.5], [0.5, 3]])], ids=str)
def test_layer_initially_equals_its_function(backend, kernel, learn):
    x = backend.make_series(2, 3, 12, dtype=torch.float32)
    options = {
        "kernel": kernel,
        "threshold": torch.tensor([1.0, 2, 3]),
        "sharpness": 2,
        "dimension": 2,
    }
    layer = iv.RecurrencePlot(**options, learn=learn, backend=backend.name).to(backend.device)
    assert len(list(layer.parameters())) == len(learn)
    assert_close(layer(x), backend.recurrence_plot(x, **options), atol=1e-4, rtol=0)
    distance = iv.DistancePlot(kernel=kernel, learn=learn[:1], backend=backend.name).to(
        backend.device
    )
    assert_close(
        distance(x, x[:, :, :5]),
        backend.distance_plot(x, kernel=kernel)[..., :5],
        atol=2e-3,
        rtol=0,
    )


def test_layer_training_recovers_the_parameters_of_an_image(backend):
    x = backend.make_series(4, 1, 20, dtype=torch.float32)
    target = backend.recurrence_plot(x, kernel="K5", threshold=1.5, sharpness=2)
    layer = iv.RecurrencePlot(
        kernel="K1", threshold=1, sharpness=1, learn=LEARNABLE, backend=backend.name
    ).to(backend.device)
    optimizer = torch.optim.Adam(layer.parameters(), 0.05)
    for _ in range(300):
        optimizer.zero_grad()
        (layer(x) - target).square().mean().backward()
        optimizer.step()
    # The image determines the parameters only up to a common scale.
    actual = layer.settings()
    assert_close(
        actual["threshold"] * actual["sharpness"], backend.make_tensor(3.0), atol=0.05, rtol=0
    )
    expected = backend.make_tensor([[2.0, 1], [1, 1]]) / 1.5**2
    assert_close(actual["kernel"] / actual["threshold"] ** 2, expected, atol=0.02, rtol=0)


def test_learned_kernel_stays_positive_semidefinite():
    layer = iv.DistancePlot(kernel=["K1"] * 50, learn="kernel").double()
    torch.nn.init.normal_(*layer.parameters(), generator=torch.Generator().manual_seed(0))
    assert (torch.linalg.eigvalsh(layer.settings()["kernel"]) >= 0).all()


def test_layer_supports_copy_pickle_and_state_dict():
    x = torch.randn(2, 9, 2, generator=torch.Generator().manual_seed(0))
    layer = iv.RecurrencePlot(kernel="K3", threshold=torch.ones(1), sharpness=2, learn=["kernel"])
    restored = iv.RecurrencePlot(
        kernel="K4", threshold=torch.zeros(1), sharpness=2, learn=["kernel"]
    )
    restored.load_state_dict(layer.state_dict())
    for duplicate in (restored, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(duplicate(x), layer(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learn": ["kernel"]}, "requires a sharpness"),
        ({"learn": ["threshold"], "sharpness": 1}, "initial value"),
        ({"learn": ["rate"], "sharpness": 1}, "subset"),
        ({"learn": ["kernel"], "sharpness": 1, "kernel": "hausdorff"}, "semi-definite"),
        ({"learn": ["kernel"], "sharpness": 1, "kernel": [[0, 1], [1, 0]]}, "semi-definite"),
    ],
)
def test_layer_rejects_settings_that_cannot_be_learned(options, message):
    with pytest.raises(ValueError, match=message):
        iv.RecurrencePlot(**options)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dimensions": 3}, TypeError, "dimensions"),
        ({"other": None}, TypeError, "other"),
        ({"dimension": 0}, ValueError, "dimension"),
        ({"kernel": "K6"}, ValueError, "K6"),
        ({"backend": "gpu"}, ValueError, "gpu"),
        ({"norm": "sup"}, ValueError, "sup"),
        ({"size": 4, "dtype": "uint8"}, ValueError, "uint8"),
    ],
)
@pytest.mark.parametrize("layer_type", [iv.RecurrencePlot, iv.DistancePlot])
def test_layer_rejects_invalid_options_when_constructed(layer_type, options, error, message):
    with pytest.raises(error, match=message):
        layer_type(**options)


@pytest.mark.parametrize(
    "options", [{"threshold": np.array([[1, -2]])}, {"threshold": 1, "rate": 0.1}, {"rate": 10}]
)
def test_recurrence_layer_rejects_invalid_thresholds_when_constructed(options):
    with pytest.raises(ValueError, match=r"threshold|rate"):
        iv.RecurrencePlot(**options)


def test_layer_can_be_constructed_on_the_meta_device():
    with torch.device("meta"):
        layer = iv.RecurrencePlot(threshold=torch.ones(3), sharpness=2, learn="kernel")
        assert layer(torch.empty(4, 3, 9, 2)).shape == (4, 9, 9)


@pytest.mark.parametrize("sample_count", [0, 1, 4])
@pytest.mark.parametrize(
    ("options", "channel_count"),
    [
        ({}, 1),
        ({"kernel": ["K1", "K2"], "joint": False}, 6),
        ({"neighbour_count": 2, "theiler_window": 2, "dimension": 2, "norm": "maximum"}, 1),
        ({"threshold": torch.ones(1, 2, 3), "size": (4, 5)}, 2),
    ],
)
def test_as_channels_returns_four_axes(backend, options, channel_count, sample_count):
    x = backend.make_series(sample_count, 3, 9)
    layer = iv.RecurrencePlot(**options, as_channels=True, backend=backend.name).to(backend.device)
    actual, expected = layer(x), backend.recurrence_plot(x, **options)
    assert actual.shape == (sample_count, channel_count, *expected.shape[-2:])
    assert torch.equal(actual.flatten(), expected.flatten())


def test_as_channels_exports_with_dynamic_shapes():
    layer = iv.DistancePlot(kernel=["K1", "K2"], as_channels=True)
    shapes = {"x": {0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}}
    program = torch.export.export(layer, (torch.zeros(4, 3, 9, 2),), dynamic_shapes=shapes)
    x = torch.randn(5, 3, 7, 2, generator=torch.Generator().manual_seed(0))
    assert_close(program.module()(x), layer(x))
    np.testing.assert_array_equal(layer(iv.Dataset(x.numpy())), layer(x))
