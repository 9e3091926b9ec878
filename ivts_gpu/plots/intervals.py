"""Interval series as bands."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.plots.figure import AxesArgument, create_subplots
from ivts_gpu.plots.inputs import (
    WindowIndices,
    convert_to_dataset,
    get_variable_names,
    select_windows,
)


def plot_intervals(
    x: Any, y: Any = None, *, window: WindowIndices = None, ax: AxesArgument = None
) -> Figure:
    """Draw windows as bands: a column for each window, and a row, on one scale, for each variable.

    Args:
        x: A `Dataset`, or a torch, NumPy or CuPy array of shape (n, d, T, 2) or (n, T, 2).
        y: Labels of shape (n,); by default those of the dataset.
        window: One index or several. By default each class's first window or, without classes,
            the first five.
        ax: An Axes for each panel, or one subplot to subdivide. By default the figure is new.

    Raises:
        ValueError: If a shape, an index or the number of axes is invalid.

    Examples:
        >>> x, y = iv.simulate("DGP1", per_class=2, length=30)
        >>> [ax.get_title() for ax in iv.plots.plot_intervals(x, window=[0, 7]).axes]
        ['window 0', 'window 7']
    """
    data = convert_to_dataset(x, y)
    windows = select_windows(data, window)
    figure, axes = create_subplots(ax, (data.x.shape[1], len(windows)), 2.6, 1.7)
    for column, (title, selected) in zip(axes.T, windows, strict=True):
        draw_bands(column, selected)
        column[0].set_title(title, fontsize="medium")
    for first, *others in axes:
        for panel in others:
            panel.sharey(first)
            panel.set_ylabel("")
            panel.tick_params(labelleft=False)
        first.autoscale(axis="y")
    return figure


def draw_bands(axes: list[Axes] | np.ndarray, data: Dataset) -> None:
    """Draw each variable of the first window of `data` in a column of `axes`, and label them."""
    # Each step is a rectangle, so that an interval between two missing ones is visible.
    edges = np.repeat(np.arange(data.x.shape[2] + 1) - 0.5, 2)[1:-1]
    for ax, bounds, name in zip(axes, data.x[0], get_variable_names(data), strict=True):
        lower, upper = np.repeat(bounds, 2, axis=0).T
        ax.fill_between(edges, lower, upper, facecolor="#9ecae1", edgecolor="#08519c", lw=0.6)
        ax.set(xlim=(edges[0], edges[-1]), ylabel=name)
        ax.tick_params(labelbottom=ax is axes[-1])
    start = data.start[0] if data.start is not None and data.start.dtype.kind == "M" else None
    axes[-1].set_xlabel("step" if start is None else f"steps from {start}")
