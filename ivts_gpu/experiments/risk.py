"""Section 3: the excess risk of a linear classifier on WS-DAN's features, and its bound."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ivts_gpu.data.simulation import simulate
from ivts_gpu.experiments.networks import fit_network
from ivts_gpu.experiments.tasks import Task
from ivts_gpu.training.losses import LOSSES

HINGE = LOSSES["hinge"]  # its Lipschitz constant is 1
SAMPLE_SIZES = (25, 100, 400, 1600, 6400)
DRAW_COUNT, STEP_COUNT = 5, 1000


def measure_excess_risk(
    settings: dict[str, Any], task: Task, population_size: int, device: str
) -> dict[str, Any]:
    """Return the excess risk of DRAW_COUNT fits at each sample size, and the bound's constants.

    The features of `population_size` new series are the population, so risks are exact means.
    The hypotheses have the norm bounds of the network's last layer.
    """
    model, seed = fit_network(settings, task.train, device), settings["random_state"]
    class_count = len(model.classes_)
    x, y = simulate(task.name, per_class=math.ceil(population_size / class_count), seed=seed + 2)
    embeddings = torch.from_numpy(model.transform(x.astype(np.float32)))
    z = embeddings * (model.settings_.feature_scale or 1)
    labels, wsdan = torch.from_numpy(y), model.network_.wsdan
    c_a, c_b = wsdan.head_weight.norm(dim=2).max().item(), wsdan.head_bias.abs().max().item()

    def compute_risk(indices: Tensor) -> float:
        fitted = minimize_risk(z[indices], labels[indices], class_count, c_a, c_b)
        return HINGE(F.linear(z, *fitted), labels).mean().item()

    min_risk, rng = compute_risk(torch.arange(len(z))), np.random.default_rng(seed)
    sizes = [size for size in SAMPLE_SIZES if size <= len(z)] or [len(z)]
    draws = [torch.from_numpy(rng.integers(len(z), size=(DRAW_COUNT, size))) for size in sizes]
    return {
        "sizes": sizes,
        "excess": [[compute_risk(indices) - min_risk for indices in draw] for draw in draws],
        "least_risk": min_risk,
        "c_A": c_a,
        "c_B": c_b,
        "c_Z": z.norm(dim=1).max().item(),
        "features": z.shape[1],
        "classes": class_count,
    }


def minimize_risk(
    z: Tensor, labels: Tensor, class_count: int, c_a: float, c_b: float
) -> tuple[Tensor, Tensor]:
    """Return the weights (norms <= `c_a`) and biases (magnitudes <= `c_b`) of minimum risk."""
    # Adam converges faster on decorrelated features, and a rotation preserves the norms.
    axes = torch.linalg.eigh(z.T @ z).eigenvectors
    rotated = z @ axes
    weight = torch.zeros(class_count, z.shape[1], requires_grad=True)
    bias = torch.zeros(class_count, requires_grad=True)

    def constrain_parameters() -> tuple[Tensor, Tensor]:
        return c_a * F.normalize(weight, eps=1), c_b * bias.sin()

    optimizer = torch.optim.Adam([weight, bias], fused=True)
    for step in range(STEP_COUNT):
        optimizer.param_groups[0]["lr"] = 0.03 * (1 - step / STEP_COUNT) ** 3
        optimizer.zero_grad()
        HINGE(F.linear(rotated, *constrain_parameters()), labels).mean().backward()
        optimizer.step()
    best_weight, best_bias = (tensor.detach() for tensor in constrain_parameters())
    return best_weight @ axes.T, best_bias


def compute_bound_terms(result: dict[str, Any]) -> tuple[np.ndarray, float]:
    """Apply Theorem 3.1 to the two terms of Theorem 3.2: one for each size, and a constant.

    With M = c_A·c_Z + c_B, a parameter moved by ε times its bound moves a score by ε·M at
    most, and (1 + 2/ε)^k points cover a ball in k dimensions. The cover is at δ = 1/n.
    """
    n, max_score = np.array(result["sizes"]), result["c_A"] * result["c_Z"] + result["c_B"]
    log_cover = result["classes"] * (result["features"] + 1) * np.log1p(2 * max_score * n)
    offset = 1 / (4 * max_score)
    return 4 * (1 + log_cover) / (2 * offset * n), 4 * 4 * max_score * (1 + 4 * offset * max_score)
