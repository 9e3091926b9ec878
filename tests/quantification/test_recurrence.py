"""`recurrence_quantification` against loops over the stored plot."""

import math
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
import torch

import ivts_gpu as iv
from ivts_gpu.ops import torch_backend
from ivts_gpu.quantification import chunks
from ivts_gpu.quantification.measures import MEASURE_NAMES
from tests.quantification import reference
from tests.quantification.series import make_series

ARRAY_NAMES = [field.name for field in fields(iv.RecurrenceMeasures) if field.name != "axes"]


def convert_points(points):
    return np.stack([points, points], -1)[None].astype(float)


def quantify_series(backend, x, other=None, **options):
    """Return the arrays of the result by name, in NumPy."""
    other = None if other is None else backend.make_tensor(other)
    result = iv.recurrence_quantification(
        backend.make_tensor(x), other=other, backend=backend.name, histograms=True, **options
    )
    return {name: getattr(result, name).cpu().numpy() for name in ARRAY_NAMES}


def select_plot(arrays, index):
    return {name: array[index] for name, array in arrays.items()}


def assert_measures_close(actual, expected):
    for name in ARRAY_NAMES:
        np.testing.assert_allclose(actual[name], expected[name], 1e-12, 1e-12, err_msg=name)


def assert_matches_reference(backend, x, threshold, other=None, theiler_window=0, **options):
    actual = quantify_series(
        backend, x, other, threshold=threshold, theiler_window=theiler_window, **options
    )
    min_lengths = {name: options.pop(name) for name in list(options) if name.startswith("min_")}
    distances = iv.distance_plot(x, other=other, backend="torch", **options)
    for sample, plot in enumerate(distances):
        states = reference.classify_pixels(plot, threshold, theiler_window)
        expected = reference.quantify_plot(states, other is not None, **min_lengths)
        assert_measures_close(select_plot(actual, sample), expected)


@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 64, 97, 161])
def test_measures_match_reference_at_each_length(backend_with_isa, length):
    x = np.concatenate([make_series(1, 1, length), make_series(1, 1, length, is_smooth=True)])
    assert_matches_reference(backend_with_isa, x, 2.1)


@pytest.mark.parametrize(
    "options",
    [
        {"dimension": 2, "time_delay": 3},
        {"dimension": 9, "kernel": "K4"},
        {"dimension": 3, "norm": "maximum"},
        {"dimension": 2, "norm": "manhattan"},
        {"kernel": "hausdorff", "theiler_window": 1},
        {"theiler_window": 7, "min_diagonal_length": 1, "min_vertical_length": 4},
        {"theiler_window": 45, "min_diagonal_length": 5, "min_vertical_length": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_measures_match_reference_with_options_and_missing_values(backend_with_isa, options, dtype):
    x = make_series(2, 2, 100, is_smooth=True, missing_fraction=0.004).astype(dtype)
    x[0, 1, 50, 0] = np.inf
    assert_matches_reference(backend_with_isa, x, 3.1, **options)


@pytest.mark.parametrize("lengths", [(70, 70), (12, 100), (150, 37), (72, 41)])
@pytest.mark.parametrize("options", [{}, {"dimension": 9, "theiler_window": 3}], ids=str)
def test_cross_measures_match_reference(backend_with_isa, lengths, options):
    x = make_series(2, 1, lengths[0], is_smooth=True)
    other = make_series(2, 1, lengths[1], seed=1, is_smooth=True, missing_fraction=0.005)
    assert_matches_reference(backend_with_isa, x, 4.1 if options else 1.1, other, **options)


@pytest.mark.parametrize("options", [{}, {"theiler_window": 4, "dimension": 2}], ids=str)
def test_rate_selects_the_thresholds_of_recurrence_plot(backend, options):
    x = backend.make_series(3, 2, 60)
    images = iv.recurrence_plot(x, rate=0.2, backend="torch", **options).cpu().numpy()
    actual = quantify_series(backend, x, rate=0.2, **options)
    for sample, image in enumerate(images):
        states = reference.classify_pixels(1 - image[None], 0, options.get("theiler_window", 0))
        assert_measures_close(select_plot(actual, sample), reference.quantify_plot(states))


@pytest.mark.parametrize(
    "channels", [{"sweep": [1.1, 2.1]}, {"kernel": ["K4", "K5"]}, {"rate": [0.1, 0.4]}], ids=str
)
def test_channels_and_variables_match_separate_calls(backend, channels):
    x = make_series(2, 3, 45, missing_fraction=0.01)
    actual = quantify_series(backend, x, joint=False, **channels)
    assert actual["determinism"].shape == (2, 2, 3)
    ((name, values),) = channels.items()
    for channel, variable in np.ndindex(2, 3):
        option = {name.replace("sweep", "threshold"): values[channel]}
        expected = quantify_series(backend, x[:, variable], **option)
        assert_measures_close(select_plot(actual, np.s_[:, channel, variable]), expected)


@pytest.mark.parametrize("chunk_size", [1, 500, 3000, 2**18])
@pytest.mark.parametrize("options", [{"threshold": [[1.1], [2.1], [3.1]]}, {"rate": 0.2}], ids=str)
def test_windows_match_calls_on_slices(backend, monkeypatch, chunk_size, options):
    x, other = make_series(3, 2, 50), make_series(3, 2, 50, seed=1)
    expected = [
        quantify_series(
            backend, x[:, :, i : i + 20], other[:, :, i : i + 20], dimension=2, **options
        )
        for i in (0, 7, 14, 21, 28)
    ]
    monkeypatch.setattr(chunks, "THREAD_CHUNK_SIZE", chunk_size)
    monkeypatch.setattr(chunks, "DEVICE_CHUNK_SIZE", chunk_size)
    actual = quantify_series(backend, x, other, dimension=2, window=20, stride=7, **options)
    assert actual["trend"].shape == (3, 5)
    for index, window in enumerate(expected):
        assert_measures_close(select_plot(actual, np.s_[:, index]), window)


@pytest.mark.parametrize("chunk_size", [1, 1000])
def test_torch_counter_continues_lines_across_bands(backend, monkeypatch, chunk_size):
    monkeypatch.setattr(torch_backend, "CPU_CHUNK_SIZE", chunk_size)
    x = make_series(2, 1, 40, is_smooth=True, missing_fraction=0.01)
    assert_matches_reference(backend, x, 1.1, theiler_window=2)


def test_measures_equal_those_of_pyunicorn(backend):
    """The expected values are from pyunicorn 1.0.0, whose denominators have an added 1e-8."""
    points = np.sin(0.3 * np.arange(120)) + np.sin(np.arange(120) ** 2) / 4
    actual = quantify_series(
        backend, convert_points(points), kernel="K1", threshold=0.6, dimension=3, time_delay=2
    )
    expected = {
        "recurrence_rate": 0.1474435196,
        "determinism": 0.7655246253,
        "mean_diagonal_length": 6.1111111108,
        "max_diagonal_length": 71,
        "diagonal_entropy": 2.103659352,
        "laminarity": 0.9248991935,
        "trapping_time": 3.0481727574,
        "max_vertical_length": 6,
        "vertical_entropy": 1.3660762387,
        "mean_recurrence_time": 13.7224880381,
        "max_recurrence_time": 41,
        "recurrence_time_entropy": 2.4035197705,
    }
    assert {name: actual[name][0] for name in expected} == pytest.approx(expected, rel=1e-8)


def test_constant_series_has_lines_from_border_to_border(backend):
    actual = select_plot(quantify_series(backend, np.ones((1, 64, 2))), 0)
    assert actual["diagonal_histogram"].tolist() == [0] + [2] * 63 + [0]
    assert actual["vertical_histogram"].tolist() == [0] * 64 + [64]
    assert actual["recurrence_rate"] == actual["laminarity"] == 1
    assert actual["vertical_entropy"] == actual["mean_recurrence_time"] == 0
    assert actual["trend"] == pytest.approx(0, abs=1e-15)


def test_measures_of_lines_are_zero_without_lines(backend):
    actual = select_plot(quantify_series(backend, convert_points(np.arange(10)), threshold=0.1), 0)
    for name in ("determinism", "mean_diagonal_length", "diagonal_entropy", "max_diagonal_length"):
        assert actual[name] == 0
    assert actual["laminarity"] == actual["trapping_time"] == actual["vertical_entropy"] == 0
    assert (actual["recurrence_rate"], actual["max_vertical_length"]) == (0.1, 1)
    assert actual["divergence"] == math.inf


@pytest.mark.parametrize(("value", "theiler_window"), [(np.nan, 0), (1.0, 10), (1.0, 10**12)])
def test_measures_are_nan_without_valid_pairs(backend, value, theiler_window):
    actual = quantify_series(backend, np.full((1, 10, 2), value), theiler_window=theiler_window)
    for name in MEASURE_NAMES:
        np.testing.assert_equal(actual[name], [0 if name.startswith("max_") else np.nan], name)


def test_nan_padding_changes_no_measure(backend):
    x = make_series(2, 1, 50, is_smooth=True)
    padded = np.pad(x, [(0, 0), (0, 0), (3, 40), (0, 0)], constant_values=np.nan)
    actual, expected = (quantify_series(backend, series, dimension=2) for series in (padded, x))
    for name in MEASURE_NAMES:
        np.testing.assert_allclose(actual[name], expected[name], 1e-12, err_msg=name)


def test_empty_batch_gives_empty_arrays(backend):
    actual = quantify_series(backend, np.zeros((0, 2, 30, 2)), rate=[0.1, 0.2], window=10)
    assert actual["trend"].shape == (0, 3, 2)
    assert actual["diagonal_histogram"].shape == (0, 3, 2, 11)


def test_result_has_the_array_type_of_x_and_no_gradient():
    x = make_series(2, 1, 20)
    from_numpy = iv.recurrence_quantification(x)
    from_torch = iv.recurrence_quantification(torch.tensor(x, requires_grad=True))
    assert (from_numpy.trend.dtype, from_numpy.max_vertical_length.dtype) == (np.float64, np.int64)
    assert from_numpy.diagonal_histogram is None
    np.testing.assert_array_equal(from_torch.trend.numpy(), from_numpy.trend)


def test_meta_tensors_give_shapes():
    result = iv.recurrence_quantification(torch.empty(3, 2, 40, 2, device="meta"), joint=False)
    assert result.trend.is_meta
    assert result.trend.shape == (3, 2)


def test_to_dataframe_indexes_rows_by_the_axes():
    x = make_series(2, 3, 30)
    result = iv.recurrence_quantification(x, joint=False, sweep=[1, 2], window=20, stride=5)
    frame = result.to_dataframe()
    assert frame.index.names == ["sample", "window_start", "channel", "variable"]
    assert tuple(frame.columns) == MEASURE_NAMES
    assert frame.loc[(1, 10, 0, 2), "determinism"] == result.determinism[1, 2, 0, 2]
    frame = iv.recurrence_quantification(torch.tensor(x)).to_dataframe()
    assert (frame.index.name, frame.index.tolist()) == ("sample", [0, 1])


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"min_diagonal_length": 0}, "min_diagonal_length"),
        ({"min_vertical_length": 1.5}, "min_vertical_length"),
        ({"theiler_window": -1}, "theiler_window"),
        ({"window": 31}, r"`window` must be from 1 steps .* to 30 .*, got 31"),
        ({"window": 4, "dimension": 3, "time_delay": 2}, "from 5 steps"),
        ({"window": 10, "stride": 0}, "stride"),
        ({"stride": 2}, "`stride` requires `window`"),
        ({"window": 10, "other": np.zeros((1, 20, 2))}, r"length of x \(30\), got 20"),
        ({"rate": 0.1, "threshold": 1}, "threshold"),
        ({"backend": "numba"}, "backend"),
    ],
)
def test_invalid_arguments_are_rejected(options, pattern):
    with pytest.raises((TypeError, ValueError), match=pattern):
        iv.recurrence_quantification(np.zeros((1, 30, 2)), **options)


def test_quantification_imports_neither_pandas_nor_scikit_learn():
    program = (
        "import sys, ivts_gpu; ivts_gpu.recurrence_quantification([[[0, 1], [1, 2]]]); "
        "print({'pandas', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
