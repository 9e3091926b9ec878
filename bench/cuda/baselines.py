"""The GPU baselines, besides those of bench/baselines.py. Both compute hard images under K5."""

import functools
import math
from pathlib import Path

import numpy as np
import torch

from bench.cuda.timing import measure_seconds

FUSED_SOURCE = Path(__file__).with_name("fused.cu")
TILES = [(5, 4), (8, 4), (10, 2), (15, 2), (16, 1)]  # a thread's rows and columns


def make_cdist_baseline(x, threshold, dimension, dtype):
    """K5 is the Euclidean distance of (upper, upper − lower). Projecting is not timed."""
    lower, upper = x.unbind(-1)
    points = torch.stack([upper, upper - lower], -1).unfold(2, dimension, 1).flatten(3).contiguous()

    def run():
        within = torch.cdist(points, points) <= threshold
        joint = within[:, 0] if x.shape[1] == 1 else within.all(1)
        return joint.view(dtype) if dtype == torch.uint8 else joint.to(dtype)

    return run


def get_compiler_options(shape, dtype, tile):
    """The compiler's options for fused.cu."""
    out = {torch.uint8: "bool", torch.float32: "float"}[dtype]
    names = ("VARIABLES", "LENGTH", "DIMENSION", "OUT", "ROWS", "COLUMNS")
    values = (shape.d, shape.length, shape.dimension, out, *tile)
    return ("-std=c++17", *[f"-D{name}={value}" for name, value in zip(names, values, strict=True)])


def make_cupy_baseline(x, shape, dtype):
    """fused.cu with its fastest tile. CuPy and torch share the default stream."""
    import cupy

    side = shape.length - shape.dimension + 1

    def run(kernel, threads):
        out = torch.empty(shape.n, side, side, dtype=dtype, device=x.device)
        series, images = np.uint64(x.data_ptr()), np.uint64(out.data_ptr())
        arguments = (series, np.float32(shape.threshold**2), images, np.uint32(threads))
        kernel((math.ceil(threads / 256),), (256,), arguments)
        return out

    candidates = [
        functools.partial(
            run,
            cupy.RawKernel(
                FUSED_SOURCE.read_text(), "hard_images", get_compiler_options(shape, dtype, tile)
            ),
            shape.n * math.ceil(side / tile[0]) * math.ceil(side / tile[1]),
        )
        for tile in TILES
        if max(tile) <= side
    ]
    return min(candidates, key=measure_seconds)
