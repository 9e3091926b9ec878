"""The GPU benchmarks: python -m bench.cuda.benchmarks -o FILE. bench.cuda.check runs them."""

import argparse
import json
import math
import os
import sys
import traceback
from functools import partial
from pathlib import Path

import torch
from torch.nn.functional import adaptive_avg_pool2d

import ivts_gpu as iv
from bench import baselines
from bench.conftest import assert_images_close
from bench.cuda.baselines import make_cdist_baseline, make_cupy_baseline
from bench.cuda.targets import (
    CDIST,
    COMPILED,
    CUPY,
    EAGER,
    FILL,
    KTHVALUE,
    OURS,
    UNFUSED,
    evaluate_target,
    format_benchmark,
)
from bench.cuda.timing import measure_seconds
from bench.shapes import Shape

# Except where the result is small by design, it is at least three times an H100's 50 MB L2.
MEMORY_BOUND_SHAPES = [Shape(600_000, 1, 30, 1), Shape(24_000, 1, 150, 1), Shape(512, 1, 1024, 1)]
COMPUTE_BOUND_SHAPES = [Shape(8000, 5, 150, 1), Shape(180_000, 6, 30, 1), Shape(256, 1, 1024, 8)]
SHORT, MEDIUM, LONG = Shape(200_000, 1, 30, 1), Shape(8000, 1, 150, 1), Shape(180, 1, 1024, 1)
MIXED_SHAPES = [MEDIUM, Shape(2000, 5, 150, 1), Shape(50_000, 4, 30, 1), Shape(48, 1, 1024, 8)]
SMOKE_TEST_SHAPE = Shape(3, 2, 20, 2)
SHARPNESS = 2.0


# Each function returns, by name, a factory for each implementation. An implementation returns a
# newly allocated result.


def bind_plot(x, shape, **options):
    return partial(iv.recurrence_plot, x, dimension=shape.dimension, backend="native", **options)


def bind_fill(x, shape, dtype, image_count=1):
    pixel_count = shape.n * image_count * (shape.length - shape.dimension + 1) ** 2
    return partial(torch.ones, math.ceil(pixel_count * dtype.itemsize / 4), device=x.device)


def bind_gradient(compute_image, x):
    """Return the forward and backward pass of `compute_image`, for one random output gradient."""
    x.requires_grad_()
    image = compute_image()
    generator = torch.Generator(x.device).manual_seed(0)
    grad_output = torch.randn(image.shape, dtype=image.dtype, device=x.device, generator=generator)
    return lambda: torch.autograd.grad(compute_image(), x, grad_output)[0]


def build_hard_factories(x, shape, dtype):
    arguments = (*baselines.split_bounds(x), shape.threshold, shape.dimension, dtype)
    return {
        OURS: lambda: bind_plot(x, shape, threshold=shape.threshold, dtype=dtype),
        FILL: lambda: bind_fill(x, shape, dtype),
        EAGER: lambda: partial(baselines.compute_hard_images, *arguments),
        COMPILED: lambda: partial(
            baselines.compile_static(baselines.compute_hard_images), *arguments
        ),
        CDIST: lambda: make_cdist_baseline(x, shape.threshold, shape.dimension, dtype),
        CUPY: lambda: make_cupy_baseline(x, shape, dtype),
    }


def build_distance_factories(x, shape, dtype):
    arguments = (*baselines.split_bounds(x), shape.dimension)
    return {
        OURS: lambda: partial(iv.distance_plot, x, dimension=shape.dimension, backend="native"),
        FILL: lambda: bind_fill(x, shape, dtype, shape.d),
        COMPILED: lambda: partial(
            baselines.compile_static(baselines.compute_distance_images), *arguments
        ),
    }


def build_by_rate_factories(x, shape, dtype):
    return {
        OURS: lambda: bind_plot(x, shape),
        FILL: lambda: bind_fill(x, shape, dtype),
        KTHVALUE: lambda: partial(
            baselines.compute_images_by_rate, *baselines.split_bounds(x), 0.1, shape.dimension
        ),
    }


def build_smooth_factories(x, shape, dtype):
    arguments = (*baselines.split_bounds(x), shape.threshold, SHARPNESS, shape.dimension)
    return {
        OURS: lambda: bind_plot(x, shape, threshold=shape.threshold, sharpness=SHARPNESS),
        FILL: lambda: bind_fill(x, shape, dtype),
        COMPILED: lambda: partial(
            baselines.compile_static(baselines.compute_smooth_images), *arguments
        ),
    }


def build_smooth_with_backward_factories(x, shape, dtype):
    options = {"threshold": shape.threshold, "sharpness": SHARPNESS}

    def bind_formula(formula):
        return bind_gradient(
            lambda: formula(*baselines.split_bounds(x), dimension=shape.dimension, **options), x
        )

    return {
        OURS: lambda: bind_gradient(bind_plot(x, shape, **options), x),
        EAGER: lambda: bind_formula(baselines.compute_smooth_images),
        COMPILED: lambda: bind_formula(baselines.compile_static(baselines.compute_smooth_images)),
    }


def build_pooled_factories(x, shape, dtype, size, has_backward=False):
    plot = bind_plot(x, shape, threshold=shape.threshold, sharpness=SHARPNESS)
    wrap = partial(bind_gradient, x=x) if has_backward else lambda function: function
    return {
        OURS: lambda: wrap(partial(plot, size=size)),
        UNFUSED: lambda: wrap(lambda: adaptive_avg_pool2d(plot(), size)),
    }


def build_option_factories(x, shape, dtype, cross=False, **options):
    """Time a hard image with a less common option, which has no baseline."""
    x = x.double() if dtype == torch.float64 else x
    options |= {"threshold": shape.threshold, "dtype": dtype, "other": x.flip(2) if cross else None}
    return {
        OURS: lambda: bind_plot(x, shape, **options),
        FILL: lambda: partial(
            torch.ones, bind_plot(x, shape, **options)().nbytes // 4, device=x.device
        ),
    }


def build_quantification_factories(x, shape, dtype, time_delay=1):
    """Time noise, which has the most lines. The torch backend would take minutes."""
    options = {"threshold": shape.threshold, "dimension": shape.dimension, "time_delay": time_delay}
    quantify = partial(iv.recurrence_quantification, x, backend="native", **options)
    return {OURS: lambda: lambda: quantify().determinism}


IMPLEMENTATIONS = {
    "hard": build_hard_factories,
    "distance": build_distance_factories,
    "by rate": build_by_rate_factories,
    "smooth": build_smooth_factories,
    "smooth with backward": build_smooth_with_backward_factories,
    "pooled": build_pooled_factories,
    "pooled with backward": partial(build_pooled_factories, has_backward=True),
    "option": build_option_factories,
    "quantification": build_quantification_factories,
}
# (kind, shape, dtype, options)
CASES = [
    *[
        ("hard", shape, dtype, {})
        for shape in MEMORY_BOUND_SHAPES + COMPUTE_BOUND_SHAPES
        for dtype in ("uint8", "float32")
    ],
    *[(kind, s, "float32", {}) for kind in ("distance", "smooth") for s in (SHORT, MEDIUM, LONG)],
    *[("by rate", s, "float32", {}) for s in (SHORT, LONG, Shape(1, 1, 16_000, 1), *MIXED_SHAPES)],
    *[("smooth with backward", s, "float32", {}) for s in (*MIXED_SHAPES, Shape(32, 1, 150, 1))],
    *[
        (kind, shape, "float32", {"size": size})
        for kind in ("pooled", "pooled with backward")
        for shape, size in [(MEDIUM, 64), (LONG, 224)]
    ],
    ("quantification", Shape(1, 1, 50_250, 3), "float32", {"time_delay": 6}),
    ("quantification", Shape(10_000, 1, 150, 1), "float32", {}),
    ("option", Shape(8000, 1, 150, 3), "uint8", {"norm": "maximum"}),
    ("option", MEDIUM, "uint8", {"theiler_window": 5}),
    ("option", MEDIUM, "bfloat16", {}),
    ("option", MEDIUM, "float64", {}),
    ("option", MEDIUM, "uint8", {"cross": True}),
    ("option", MEDIUM, "uint8", {"kernel": "hausdorff"}),
    ("option", MEDIUM, "uint8", {"kernel": "K3"}),
    ("option", Shape(8000, 1, 150, 3), "uint8", {"time_delay": 2}),
    *[
        ("option", Shape(*shape), "uint8", {})
        for shape in [
            (8000, 1, 150, 32),
            (3_000_000, 1, 8, 1),
            (2000, 32, 150, 1),
            (512, 1, 1001, 1),
        ]
    ],
]


def run_benchmark(factories):
    """Time the implementations whose result equals ours. A failure does not stop the others."""
    seconds, errors, expected = {}, {}, None
    for name, make_implementation in factories.items():
        try:
            implementation = make_implementation()
            if name == OURS:
                expected = implementation()
            elif name != FILL and expected is not None:
                assert_images_close(implementation(), expected)
            seconds[name] = measure_seconds(implementation)
        except Exception as error:
            traceback.print_exc()
            differs = isinstance(error, AssertionError) and not error.args
            errors[name] = "its result differs from ours" if differs else repr(error)[:200]
    return {"seconds": seconds, "errors": errors}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, help="JSON, rewritten after each benchmark")
    parser.add_argument("--only", help="the name of one implementation, to run it alone")
    parser.add_argument("--shard", type=int, nargs=2, default=(0, 1), metavar=("INDEX", "COUNT"))
    parser.add_argument("--smoke-test", action="store_true", help="on the CPU, with one tiny shape")
    arguments = parser.parse_args()

    cases = CASES[arguments.shard[0] :: arguments.shard[1]]
    if arguments.smoke_test:
        cases = {kind: (kind, SMOKE_TEST_SHAPE, *rest) for kind, _, *rest in cases}.values()
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        torch.compiler.set_stance("force_eager")
    benchmarks = []
    for kind, shape, dtype, options in cases:
        x = shape.make_series(device="cpu" if arguments.smoke_test else "cuda")
        factories = IMPLEMENTATIONS[kind](x, shape, getattr(torch, dtype), **options)
        if arguments.smoke_test:
            factories.pop(CUPY, None)
        if arguments.only:
            factories = {name: item for name, item in factories.items() if name == arguments.only}
        if not factories:
            continue
        benchmark = {"kind": kind, "shape": shape._asdict(), "dtype": dtype, "options": options}
        benchmark |= run_benchmark(factories)
        benchmarks.append(benchmark | (evaluate_target(benchmark) or {}))
        print(format_benchmark(benchmark), flush=True)
        if arguments.output:
            arguments.output.write_text(json.dumps(benchmarks))
        torch.cuda.empty_cache()
    return any(benchmark["errors"] for benchmark in benchmarks)


if __name__ == "__main__":
    sys.exit(main())
