"""A classifier's attention, over an image and over its series."""

from operator import index
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from ivts_gpu.plots.figure import AxesArgument, create_subplots, escape_mathtext
from ivts_gpu.plots.inputs import convert_to_dataset, select_windows
from ivts_gpu.plots.intervals import draw_bands

if TYPE_CHECKING:
    from ivts_gpu.training.classifier import IntervalClassifier


def plot_attention(
    model: "IntervalClassifier", x: Any, y: Any = None, *, window: int = 0, ax: AxesArgument = None
) -> Figure:
    """Draw a window's first image plane, and the mean attention over it and over each variable.

    Args:
        model: A fitted classifier.
        x: A `Dataset`, or a torch, NumPy or CuPy array of shape (n, d, T, 2) or (n, T, 2).
        y: Labels of shape (n,), for the title; by default those of the dataset.
        window: The window's index.
        ax: d + 2 Axes, or one subplot to subdivide. By default the figure is new.

    Raises:
        ValueError: If `x` does not match `model`, or `window` or the number of axes is invalid.

    Examples:
        >>> x, y = iv.simulate("DGP1", per_class=4, length=20)
        >>> model = iv.IntervalClassifier(preset="fast", epochs=1).fit(x, y)
        >>> iv.plots.plot_attention(model, x, y, window=3).savefig("attention.png")
    """
    ((_, data),) = select_windows(convert_to_dataset(x, y), index(window))
    (images, maps), settings = model.attention(data), model.settings_
    attention, probabilities = maps[0].mean(axis=0), model.predict_proba(data)[0]
    _, variable_count, length, _ = data.x.shape
    is_band = settings.images == "band"
    x_range = -0.5, length - (settings.dimension - 1) * settings.time_delay - 0.5
    y_range = (-0.5, len(settings.lags) - 0.5) if is_band else x_range

    heights = [1.0 if is_band else 3.6] * 2 + [1.2] * variable_count
    figure, axes = create_subplots(ax, (len(heights), 1), 6.4 if is_band else 4.6, heights)
    image_ax, overlay_ax, *series_axes = axes[:, 0]
    layout = {"origin": "lower", "aspect": "auto", "extent": (*x_range, *y_range)}
    for panel, alpha in ((image_ax, 1.0), (overlay_ax, 0.6)):
        panel.imshow(images[0, 0], cmap="binary", alpha=alpha, **layout)
        panel.set_ylabel("lag" if is_band else "step")
        panel.tick_params(labelbottom=False)
        if is_band:
            panel.set_yticks(range(len(settings.lags)), settings.lags)
    overlay = overlay_ax.imshow(attention, cmap="Oranges", alpha=0.7, **layout)
    overlay_ax.figure.colorbar(overlay, label="attention", aspect=6 if is_band else 20)

    draw_bands(series_axes, data)
    for panel in series_axes:
        layout["extent"] = (*x_range, *panel.get_ylim())
        panel.imshow(attention.mean(axis=0, keepdims=True), cmap="Oranges", alpha=0.5, **layout)
    for panel in axes.flat:
        panel.set_xlim(-0.5, length - 0.5)
    title = f"predicted {model.classes_[probabilities.argmax()]} ({probabilities.max():.0%})"
    suffix = "" if data.y is None else f", labelled {data.y[0]}"
    image_ax.set_title(escape_mathtext(title + suffix))
    return figure
