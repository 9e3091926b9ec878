"""Creation and saving of figures."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from ivts_gpu.utils.files import StrPath, atomic_write, check_output

AxesArgument = Axes | Sequence[Axes] | np.ndarray | None

_MAX_PANEL_COUNT = 400
_DPI = 110


class DisplayableFigure(Figure):
    """A figure that IPython and `show` can display, although pyplot did not create it."""

    def show(self, warn: bool = True) -> None:
        from matplotlib import pyplot  # importing it selects a GUI backend

        pyplot.figure(self)
        pyplot.show()

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=_DPI)
        return buffer.getvalue()


def create_subplots(
    ax: AxesArgument, shape: tuple[int, int], width: float, height: float | Sequence[float]
) -> tuple[Figure, np.ndarray]:
    """Return a figure and an array of `shape` axes: new ones, those in `ax`, or its subdivisions.

    `width` and `height` are the inches of each new panel; `height` may have one value per row.
    """
    row_count, column_count = shape
    if (panel_count := row_count * column_count) > _MAX_PANEL_COUNT:
        raise ValueError(
            f"a figure has at most {_MAX_PANEL_COUNT} panels, got {row_count} by {column_count}; "
            "select fewer windows or variables"
        )
    heights = np.broadcast_to(height, row_count).tolist()
    if ax is None:
        size = column_count * width + 0.6, sum(heights) + 0.6
        figure = DisplayableFigure(figsize=size, layout="constrained")
        return figure, figure.subplots(*shape, squeeze=False, height_ratios=heights)

    axes = np.asarray(ax, object)
    if not all(isinstance(item, Axes) for item in axes.flat):
        raise TypeError(f"ax must be a matplotlib Axes or an array of them, got {ax!r}")
    if axes.size == 1 < panel_count and (spec := axes.item().get_subplotspec()):
        axes.item().set_axis_off()
        axes = spec.subgridspec(*shape, height_ratios=heights).subplots(squeeze=False)
    if axes.size != panel_count:
        raise ValueError(f"ax must be one subplot or {shape} axes, got shape {axes.shape}")
    return cast(Figure, axes.flat[0].get_figure(root=True)), axes.reshape(shape)


def escape_mathtext(text: object) -> str:
    """Return `text` with its dollar signs escaped, so that matplotlib does not parse it."""
    return str(text).replace("$", r"\$")


def validate_figure_path(path: StrPath) -> None:
    """Raise ValueError unless `path` is writable and has the extension of a figure format."""
    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"cannot write {path}: the extension must be .png, .svg or .pdf")
    check_output(path)


def save_figure(figure: Figure, path: StrPath) -> None:
    """Write `figure` atomically, in the format of the extension of `path`."""
    validate_figure_path(path)
    with atomic_write(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=_DPI)
