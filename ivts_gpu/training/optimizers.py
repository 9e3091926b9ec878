"""The optimizers and their learning-rate schedules. None reads from the device in a step."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

OPTIMIZERS = ("muon", "adamw", "sgd")
WARM_UP_FRACTION = 0.1
WEIGHT_DECAY = 0.05  # of Muon and AdamW


class BatchedMuon(Optimizer):
    """Muon (Jordan et al., 2024) for weights (members, outputs, inputs).

    It orthogonalizes each member's momentum, and so needs far fewer steps than AdamW.
    """

    MOMENTUM = 0.9
    RATE_FACTOR = 3.0  # relative to AdamW, which trains the other parameters

    def __init__(self, weights: Iterable[nn.Parameter], learning_rate: Tensor) -> None:
        super().__init__(weights, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate = self.RATE_FACTOR * group["lr"]
        decay = 1 - WEIGHT_DECAY * rate
        for weight in group["params"]:
            if weight.grad is None:
                continue
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - self.MOMENTUM)
            update = orthogonalize_matrices(weight.grad.lerp(momentum, self.MOMENTUM))
            shape_factor = max(weight.shape[1] / weight.shape[2], 1) ** 0.5
            weight.mul_(decay).addcmul_(update, rate, value=-shape_factor)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices` (n, rows, columns) near 1, by Newton–Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-9)
    for _ in range(4):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


def build_optimizers(name: str, module: nn.Module, learning_rate: Tensor) -> list[Optimizer]:
    """Return optimizers that read the current value of `learning_rate` in each step."""
    parameters = list(module.parameters())
    if name == "sgd":
        return [SGD(parameters, learning_rate, momentum=0.9, weight_decay=1e-5, fused=True)]
    optimizers: list[Optimizer] = []
    if name == "muon":
        optimizers.append(BatchedMuon([p for p in parameters if p.ndim == 3], learning_rate))
        parameters = [p for p in parameters if p.ndim != 3]
    options = {"weight_decay": WEIGHT_DECAY, "fused": True, "capturable": learning_rate.is_cuda}
    return [*optimizers, AdamW(parameters, learning_rate, **options)]  # type: ignore[arg-type]


def compute_learning_rate_factors(name: str, epoch_count: int, batch_count: int) -> np.ndarray:
    """Return the factor on the learning rate of each step, as (epochs, batches)."""
    steps = np.arange(epoch_count * batch_count).reshape(epoch_count, batch_count)
    if name == "sgd":
        return 0.9 ** (steps // batch_count // 2)
    progress = (steps + 0.5) / steps.size
    return np.minimum(progress / WARM_UP_FRACTION, (1 - progress) / (1 - WARM_UP_FRACTION))
