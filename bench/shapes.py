"""The batches that the benchmarks run on."""

import math
import random
from functools import partial
from typing import NamedTuple

import torch


class Shape(NamedTuple):
    n: int
    d: int
    length: int
    dimension: int

    def __str__(self):
        return ", ".join(map(str, self))

    @property
    def threshold(self):
        """A threshold that gives a moderate recurrence rate."""
        return math.sqrt(self.dimension) * (1.5 + math.log(self.d))

    def make_series(self, dtype=torch.float32, device="cpu"):
        generator = torch.Generator().manual_seed(0)
        return torch.randn(*self[:3], 2, dtype=dtype, generator=generator).to(device)


TYPICAL_SHAPES = [
    Shape(2500, 1, 150, 1),
    Shape(1500, 5, 150, 1),
    Shape(20000, 6, 30, 1),
    Shape(32, 1, 1024, 8),
    Shape(32, 1, 150, 1),
]
MEDIUM_SHAPES = [
    Shape(512, 1, 150, 1),
    Shape(128, 5, 150, 1),
    Shape(4000, 4, 30, 1),
    Shape(8, 1, 1024, 8),
]
EDGE_SHAPES = [
    Shape(1_000_000, 1, 8, 1),
    Shape(1, 1, 10_000, 1),
    Shape(200, 32, 100, 1),
    Shape(40, 1, 1000, 2),
    Shape(40, 1, 1030, 32),
]


def sample_log_uniform(rng, low, high):
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def sample_shapes(seed, count=6):
    """Yield random shapes with 10^6 to 10^8 pairs of intervals."""
    rng = random.Random(seed)
    sample = partial(sample_log_uniform, rng)
    for _ in range(count):
        d, dimension = [rng.choice([1, sample(2, 16)]) for _ in range(2)]
        length = sample(8, 3000) + dimension - 1
        yield Shape(max(1, sample(1e6, 1e8) // (d * length**2)), d, length, dimension)
