"""Training curves."""

__lazy_modules__ = ["pandas"]

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ivts_gpu.plots.figure import AxesArgument, create_subplots


def plot_history(history: Any, *, ax: AxesArgument = None) -> Figure:
    """Draw the training curves by epoch, with a panel for each metric.

    Curves whose names end in the same word, such as `loss` and `validation_loss`, share a panel.

    Args:
        history: A fitted model, or its `history_`: a mapping of metrics for each epoch.
        ax: An Axes for each metric, or one subplot to subdivide. By default the figure is new.

    Raises:
        ValueError: If the history is empty, or the number of axes is invalid.

    Examples:
        >>> history = [{"loss": 1.0, "accuracy": 0.5}, {"loss": 0.4, "accuracy": 0.9}]
        >>> [ax.get_ylabel() for ax in iv.plots.plot_history(history).axes]
        ['loss', 'accuracy']
    """
    records = getattr(history, "history_", []) if hasattr(history, "fit") else history
    curves = pd.DataFrame(records).drop(columns="epoch", errors="ignore").dropna(axis=1, how="all")
    if curves.empty:
        raise ValueError("there is no training history to draw")
    metrics = curves.columns.str.split("_").str[-1]
    figure, axes = create_subplots(ax, (1, metrics.nunique()), 3.6, 2.6)
    for panel, metric in zip(axes[0], metrics.unique(), strict=True):
        for name in curves.columns[metrics == metric]:
            panel.plot(curves.index + 1, curves[name], marker=".", label=name.replace("_", " "))
        panel.set(xlabel="epoch", ylabel=metric)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.legend(frameon=False)
    return figure
