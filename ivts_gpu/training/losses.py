"""Per-sample losses: cross-entropy, and the max losses of the paper's section 3."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]
MAX_EXPONENT = 10.0  # the exponential loss is linear beyond it, to prevent overflow


def compute_margins(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the logit of each true class minus the largest other logit."""
    index = labels[:, None]
    return logits.gather(1, index)[:, 0] - logits.scatter(1, index, -torch.inf).amax(1)


def _compute_exponential_loss(logits: Tensor, labels: Tensor) -> Tensor:
    negative_margin = -compute_margins(logits, labels)
    return negative_margin.clamp(max=MAX_EXPONENT).exp() * (
        1 + F.relu(negative_margin - MAX_EXPONENT)
    )


LOSSES: dict[str, Loss] = {
    "cross_entropy": lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
    "hinge": lambda logits, labels: F.relu(1 - compute_margins(logits, labels)),
    "squared_hinge": lambda logits, labels: F.relu(1 - compute_margins(logits, labels)).square(),
    "exponential": _compute_exponential_loss,
}
