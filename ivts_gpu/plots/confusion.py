"""The confusion matrix."""

__lazy_modules__ = ["ivts_gpu.data.scores"]

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.scores import Scores, score_predictions
from ivts_gpu.plots.figure import AxesArgument, create_subplots, escape_mathtext
from ivts_gpu.plots.inputs import convert_labels


def plot_confusion(y: Any, predicted: Any = None, *, ax: AxesArgument = None) -> Figure:
    """Draw the count of each true class (a row) by predicted class, shaded by its row's fraction.

    Args:
        y: The true labels of shape (n,), a labelled `Dataset`, or the result of
            `score_predictions`.
        predicted: The predicted labels of shape (n,), unless `y` holds scores.
        ax: The Axes to draw in. By default the figure is new.

    Raises:
        ValueError: If `predicted` is absent, or differs from `y` in length.

    Examples:
        >>> iv.plots.plot_confusion(["a", "a", "b"], ["a", "b", "b"]).axes[0].get_title()
        'accuracy 66.7%'
    """
    if isinstance(y, Scores) != (predicted is None):
        raise ValueError("pass either labels `y` and `predicted`, or scores alone")
    if not isinstance(y, Scores | Dataset):
        y = Dataset(np.empty((len(y), 0, 2)), convert_labels(y))
    scores = y if isinstance(y, Scores) else score_predictions(y, convert_labels(predicted))

    counts, names = scores.confusion, list(map(escape_mathtext, scores.classes))
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(2.2 + 0.35 * len(names), 30)
    figure, ((panel,),) = create_subplots(ax, (1, 1), side, side)
    panel.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if fractions[row, column] > 0.55 else "black"
        panel.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    panel.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(names)), names)
    panel.set(xlabel="predicted", ylabel="true", title=f"accuracy {scores.accuracy:.1%}")
    return figure
