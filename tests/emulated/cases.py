"""Cases for compare.cpp. tests/gpu runs `generate_variant_cases` as well."""

import itertools

from ivts_gpu.ops.params import OutputKind

DISTANCE, HARD, SMOOTH, STRAIGHT_THROUGH, THRESHOLD = OutputKind
FLOAT32, FLOAT64, FLOAT16, BFLOAT16, UINT8 = range(5)
# Every metric and code path: both pivots, indefinite matrices, and those of UnitSquare.
KERNELS = [
    "K5", [[0.3, 0.2], [0.2, 1.7]], [[0.2, 1.0], [1.0, 0.1]], "hausdorff", "K1", "K4",
    [[1.0, 0.5], [0.5, -0.2]],
]  # fmt: skip
DEFAULTS = {
    "n": 1, "d": 1, "dimension": 1, "time_delay": 1, "channels": 1, "kernel": 0, "joint": 0,
    "output": HARD, "double": 0, "height": 0, "width": 0, "backward": 0, "parameters": 1,
    "splits": 1, "inline": 0, "offset": 0, "specials": 1, "tail": 0, "seed": 0,
    "multiprocessors": 1, "norm": 0, "theiler_window": 0, "lines": 0, "dense": 0,
}  # fmt: skip


def make_case(row_count, column_count=0, **options):
    """The counts are of trajectories. A `column_count` makes it a cross plot."""
    options = DEFAULTS | options
    last_lag_offset = (options["dimension"] - 1) * options["time_delay"]
    options["length"] = row_count + last_lag_offset
    options["other"] = column_count and column_count + last_lag_offset
    is_binary = options["output"] == HARD and not options["height"]
    return {"dtype": UINT8 if is_binary else options["double"]} | options


def generate_variant_cases():
    """Yield (kernel, variant, case) for every compiled kernel and every launch geometry."""
    for double, dimension, time_delay in [(0, 1, 1), (0, 7, 1), (0, 3, 2), (1, 2, 1)]:
        common = {"double": double, "dimension": dimension, "time_delay": time_delay, "offset": 1}
        multichannel = {"n": 3, "channels": len(KERNELS)}
        for output in (DISTANCE, HARD, SMOOTH):
            image = common | {"output": output, "d": 2, "joint": output != DISTANCE}
            kernel = "hard" if output == HARD else "dense"
            yield kernel, "whole", make_case(19, **multichannel, **image)
            yield kernel, "rows", make_case(530, 3, **image)
            yield kernel, "regions", make_case(3, 530, **image)
            yield "pooled", "whole", make_case(9, height=4, width=7, **multichannel, **image)
            yield "pooled", "regions", make_case(5, 600, height=2, width=3, **image)
        for output in (DISTANCE, SMOOTH, THRESHOLD):
            gradient = common | {"output": output, "d": 2, "joint": output == SMOOTH, "backward": 1}
            yield "backward", "whole", make_case(11, **multichannel, **gradient)
            yield "backward", "regions", make_case(17, 135, splits=2, **gradient)
        yield "lines", "whole", make_case(19, d=2, joint=1, lines=1, **multichannel, **common)
        yield "lines", "regions", make_case(140, 250, lines=1, **common)
        yield "hard", "regions", make_case(150, multiprocessors=132, **common)
        yield "quantile", "whole", make_case(14, output=THRESHOLD, **multichannel, **common)
        yield "quantile", "regions", make_case(9, 530, output=THRESHOLD, **common)

    for norm, dimension, theiler_window in [(0, 1, 3), (1, 3, 0), (2, 5, 2)]:
        common = {"norm": norm, "dimension": dimension, "theiler_window": theiler_window}
        common |= {"channels": 4}
        yield "hard", "regions", make_case(150, multiprocessors=132, **common)
        yield "lines", "regions", make_case(130, lines=1, **common)
        yield "dense", "rows", make_case(530, 9, output=SMOOTH, **common)
        yield "pooled", "whole", make_case(19, height=4, width=7, **common)
        yield "quantile", "whole", make_case(20, output=THRESHOLD, **common)
        yield "backward", "whole", make_case(40, output=SMOOTH, backward=1, **common)

    # Each series is larger than shared memory.
    for double, output in itertools.product((0, 1), (HARD, SMOOTH, THRESHOLD)):
        unstaged = {"double": double, "output": output, "dimension": 2, "time_delay": 13_000}
        kernel = {HARD: "hard", SMOOTH: "dense", THRESHOLD: "quantile"}[output]
        yield kernel, "unstaged", make_case(11, **unstaged)
        if output == HARD:
            yield "lines", "unstaged", make_case(11, lines=1, **unstaged)
        if output == SMOOTH:
            yield "pooled", "unstaged", make_case(11, height=3, width=3, **unstaged)
            yield "backward", "unstaged", make_case(11, backward=1, **unstaged)
