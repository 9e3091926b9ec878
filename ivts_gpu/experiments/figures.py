"""The report's figures."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ivts_gpu.data.simulation import CORRELATIONS, simulate
from ivts_gpu.experiments.networks import THRESHOLD
from ivts_gpu.experiments.risk import compute_bound_terms
from ivts_gpu.plots.figure import create_subplots
from ivts_gpu.plots.images import plot_images


def plot_figure_2(seed: int) -> Figure:
    """Draw a DGP1 series for each correlation, under each kernel at the paper's threshold."""
    x, y = simulate("DGP1", per_class=1, seed=seed)
    figure = plot_images(x, y, threshold=THRESHOLD)
    for ax, correlation in zip(figure.axes, CORRELATIONS, strict=False):  # the top row
        ax.set_title(f"ρ = {correlation:g}".replace("-", "−"), fontsize="medium")
    return figure


def plot_risk(result: dict[str, Any]) -> Figure:
    """Draw the measured excess risk and the bound."""
    figure, ((ax,),) = create_subplots(None, (1, 1), 5.4, 3.6)
    sizes, excess = result["sizes"], np.array(result["excess"])
    decaying_term, constant_term = compute_bound_terms(result)
    ax.loglog(sizes, decaying_term + constant_term, "s-", color="C3", label="bound as printed")
    ax.loglog(sizes, decaying_term, "--", color="C1", label="its first term")
    ax.axhline(constant_term, linestyle=":", color="C3", label="its second term")
    ax.loglog(sizes, excess.mean(1), "o-", color="C0", label="measured: mean and range")
    ax.fill_between(sizes, excess.min(1), excess.max(1), color="C0", alpha=0.2)
    ax.set(xlabel="training samples, n", ylabel="excess hinge risk")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
