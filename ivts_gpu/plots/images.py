"""Recurrence images by class and kernel, as in the paper's figure 2."""

__lazy_modules__ = ["ivts_gpu.imaging.recurrence"]

from itertools import product
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from matplotlib.figure import Figure

from ivts_gpu.imaging.recurrence import recurrence_plot
from ivts_gpu.plots.figure import AxesArgument, create_subplots
from ivts_gpu.plots.inputs import (
    WindowIndices,
    convert_to_dataset,
    get_variable_names,
    select_windows,
)

if TYPE_CHECKING:
    from ivts_gpu.imaging.layers import RecurrenceOptions


def plot_images(
    x: Any,
    y: Any = None,
    *,
    window: WindowIndices = None,
    ax: AxesArgument = None,
    kernel: Any = ("K1", "K2", "K3", "K4", "K5"),
    threshold: Any = None,
    sharpness: float | None = None,
    **options: "Unpack[RecurrenceOptions]",
) -> Figure:
    """Draw recurrence images: a column for each window, and a row for each kernel or channel.

    Recurrences are black, and time runs right and up. With `joint=False` each variable has a row.

    Args:
        x: A `Dataset`, or a torch, NumPy or CuPy array of shape (n, d, T, 2) or (n, T, 2).
        y: Labels of shape (n,); by default those of the dataset.
        window: One index or several. By default each class's first window or, without classes,
            the first five.
        ax: An Axes for each panel, or one subplot to subdivide. By default the figure is new.
        kernel: One kernel or several, as in `recurrence_plot`.
        threshold: As in `recurrence_plot`, for the selected windows.
        sharpness: As in `recurrence_plot`.
        options: Other keywords of `recurrence_plot`, such as `rate`, `dimension` and `joint`.

    Raises:
        ValueError: If a shape, an index, an option or the number of axes is invalid.

    Examples:
        >>> x, y = iv.simulate("DGP1", per_class=2, length=30)
        >>> len(iv.plots.plot_images(x, y, kernel=["K1", "K5"], rate=0.2).axes)
        10
    """
    data = convert_to_dataset(x, y)
    titles, windows = zip(*select_windows(data, window), strict=True)
    series = np.concatenate([selected.x for selected in windows])
    images = recurrence_plot(
        series, kernel=kernel, threshold=threshold, sharpness=sharpness, **options
    )
    images = images.reshape(len(series), -1, *images.shape[-2:])
    variables = [""] if options.get("joint", True) else get_variable_names(data)
    channels = _get_channel_names(kernel, images.shape[1] // len(variables))

    figure, axes = create_subplots(ax, (images.shape[1], len(series)), 1.6, 1.6)
    for (row, column), panel in np.ndenumerate(axes):
        panel.imshow(images[column, row], cmap="binary", vmin=0, vmax=1, origin="lower")
        panel.set(xticks=[], yticks=[])
    for panel, names in zip(axes[:, 0], product(channels, variables), strict=True):
        panel.set_ylabel(", ".join(filter(None, names)))
    for panel, title in zip(axes[0], titles, strict=True):
        panel.set_title(title, fontsize="medium")
    return figure


def _get_channel_names(kernel: Any, channel_count: int) -> list[str]:
    kernels = kernel if isinstance(kernel, list | tuple) else [kernel]
    if len(kernels) == channel_count and all(isinstance(name, str) for name in kernels):
        return list(kernels)
    return [f"channel {i}" for i in range(channel_count)]
