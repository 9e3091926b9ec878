"""Figures of series, images and results.

Each function returns a matplotlib `Figure` that a notebook displays, that `show()` opens in a
window, and that `savefig` writes. pyplot does not track it unless it is shown.
"""

from .attention import plot_attention
from .confusion import plot_confusion
from .images import plot_images
from .intervals import plot_intervals
from .training import plot_history

__all__ = ["plot_attention", "plot_confusion", "plot_history", "plot_images", "plot_intervals"]
