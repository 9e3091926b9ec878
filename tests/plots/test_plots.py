"""The contents of each figure."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.scores import score_predictions
from ivts_gpu.imaging.recurrence import recurrence_plot
from ivts_gpu.plots import plot_attention, plot_confusion, plot_history, plot_images, plot_intervals
from ivts_gpu.plots.figure import save_figure
from ivts_gpu.training.classifier import IntervalClassifier

INVALID_MATHTEXT = r"$\nosuch$"
X = (
    np.sort(np.random.default_rng(0).normal(size=(6, 2, 16, 2)))
    + np.arange(0, 60, 10)[:, None, None, None]
)
DATA = Dataset(X, ["b", INVALID_MATHTEXT] * 3, variables=["u", INVALID_MATHTEXT])


def assert_saves(figure, directory):
    save_figure(figure, directory / "plot.png")
    assert np.array(Image.open(directory / "plot.png").convert("L")).std() > 10


def test_plot_intervals_shares_a_scale_within_each_row(tmp_path):
    figure = plot_intervals(DATA)
    assert_saves(figure, tmp_path)
    for variable, (left, right) in enumerate(np.reshape(figure.axes, (2, 2))):
        low, high = left.get_ylim()
        assert right.get_ylim() == (low, high)
        assert low < X[:2, variable].min() < X[:2, variable].max() < high


def test_plot_images_has_a_row_per_kernel_and_a_column_per_class(tmp_path):
    figure = plot_images(X, DATA.y, kernel=["K1", "K2", "K5"], rate=0.3)
    assert_saves(figure, tmp_path)
    ax = np.reshape(figure.axes, (3, 2))[1, 0]
    np.testing.assert_array_equal(
        ax.images[0].get_array(), recurrence_plot(X, kernel="K2", rate=0.3)[1]
    )


def test_plot_confusion_has_true_classes_as_rows(tmp_path):
    figure = plot_confusion(score_predictions(DATA, np.array(["b"] * 6)))
    assert_saves(figure, tmp_path)
    assert {text.get_position(): text.get_text() for text in figure.axes[0].texts} == {
        (1, 0): "3",
        (1, 1): "3",
    }


def test_plot_history_groups_curves_by_metric():
    history = [{"loss": 2 / i, "validation_loss": 3 / i, "accuracy": i / 4} for i in (1, 2)]
    loss, accuracy = plot_history(history).axes
    assert [line.get_ydata().tolist() for line in loss.lines] == [[2, 1], [3, 1.5]]
    assert accuracy.lines[0].get_xydata().tolist() == [[1, 0.25], [2, 0.5]]


@pytest.mark.parametrize("settings", [{}, {"preset": "paper", "rate": 0.3, "dimension": 2}])
def test_plot_attention_overlays_the_image_and_the_series(settings, tmp_path):
    model = IntervalClassifier(random_state=0, epochs=1, members=1, width=4, **settings).fit(
        X, DATA.y
    )
    figure = plot_attention(model, DATA, window=3)
    assert plot_history(model).axes[0].lines
    assert_saves(figure, tmp_path)
    attention = model.attention(X[3:4])[1][0].mean(axis=0)
    np.testing.assert_allclose(figure.axes[1].images[1].get_array(), attention)
    np.testing.assert_allclose(figure.axes[2].images[0].get_array()[0], attention.mean(axis=0))


@pytest.mark.parametrize("plot", [plot_intervals, plot_images])
@pytest.mark.parametrize(
    "arguments",
    [(DATA,), (X, DATA.y), (torch.tensor(X, requires_grad=True), DATA.y), (Dataset(X), DATA.y)],
)
def test_plot_selects_windows_of_any_input_type(plot, arguments):
    titles = [ax.get_title() for ax in plot(*arguments, window=[4, 0]).axes]
    assert list(filter(None, titles)) == ["window 4: b", "window 0: b"]


def test_plot_intervals_draws_the_first_five_windows_of_numeric_targets():
    titles = [ax.get_title() for ax in plot_intervals(X[:, 0], np.arange(6) / 3).axes]
    assert (len(titles), titles[1]) == (5, "window 1: 0.333333")


@pytest.mark.parametrize("window", [6, -1, [], 1.5])
def test_plot_rejects_an_invalid_window(window):
    with pytest.raises(ValueError, match="0 to 5"):
        plot_intervals(X, window=window)


def test_plot_images_has_a_row_for_each_channel_and_variable():
    options = {"kernel": "K1", "rate": [0.1, 0.4], "joint": False}
    axes = plot_images(DATA, window=2, **options).axes
    assert axes[2].get_ylabel() == "channel 1, u"
    expected = recurrence_plot(X, **options)[2].reshape(4, 16, 16)
    np.testing.assert_array_equal([ax.images[0].get_array() for ax in axes], expected)


def test_plot_draws_in_the_axes_of_the_caller(tmp_path):
    figure = Figure(layout="constrained")
    axes = figure.subplots(2, 2)
    assert plot_intervals(DATA, window=0, ax=axes[0]) is figure
    assert plot_confusion(DATA, DATA.y, ax=axes[1, 0]) is figure
    assert [len(ax.collections) for ax in axes[0]] == [1, 1]
    assert axes[1, 0].get_title() == "accuracy 100.0%"
    assert plot_images(DATA, kernel=["K1", "K2"], ax=axes[1, 1]) is figure
    assert_saves(figure, tmp_path)
    assert [ax.get_position().x0 > 0.5 for ax in figure.axes[4:]] == [True] * 4
    with pytest.raises(ValueError, match=r"\(5, 2\) axes, got shape \(2,\)"):
        plot_images(DATA, ax=axes[0])


def test_plot_confusion_accepts_label_arrays():
    (ax,) = plot_confusion(torch.tensor([0, 0, 1]), [0, 1, 1]).axes
    assert {text.get_position() for text in ax.texts} == {(0, 0), (1, 0), (1, 1)}
    with pytest.raises(ValueError, match="`predicted`"):
        plot_confusion(DATA)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_figure_displays_in_a_notebook_and_through_pyplot():
    pyplot.switch_backend("agg")
    figure = plot_intervals(X)
    assert np.array(Image.open(io.BytesIO(figure._repr_png_())).convert("L")).std() > 10
    assert not pyplot.get_fignums()
    figure.show()
    assert pyplot.gcf() is figure
    pyplot.close(figure)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_plot_intervals_imports_neither_torch_nor_pyplot():
    program = """
import sys, numpy, ivts_gpu as iv
iv.plots.plot_intervals(numpy.zeros((1, 5, 2)))
print(sorted({"torch", "sklearn", "matplotlib.pyplot"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
