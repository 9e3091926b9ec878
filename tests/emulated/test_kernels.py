"""The CUDA kernels and their launch geometry, run on the CPU and compared with the CPU kernels."""

import random
import re
from typing import NamedTuple

import pytest

from bench.cuda import sass_analysis
from ivts_gpu.ops import native_backend
from tests.emulated.cases import (
    DISTANCE,
    HARD,
    KERNELS,
    SMOOTH,
    STRAIGHT_THROUGH,
    THRESHOLD,
    UINT8,
    generate_variant_cases,
    make_case,
)


class Launch(NamedTuple):
    symbol: str
    variant: str
    block_count: int


@pytest.fixture(params=["address", "thread"])
def emulate(request, run_program):
    """Run cases, and return the first launch of each. `symbols` collects those of all launches."""

    def run_cases(cases):
        lines = [" ".join(f"{name}={int(value)}" for name, value in c.items()) for c in cases]
        result = run_program(f"compare_{request.param}", text="\n".join(lines))
        *outputs, _ = result.stdout.split("done\n")
        assert result.returncode == 0, f"{lines[len(outputs)]}\n{result.stderr[:5000]}"
        assert len(outputs) == len(cases)
        run_cases.symbols = set(result.stdout.split()) - {"done"}
        first_launches = [output.split()[:3] for output in outputs]
        return [Launch(symbol, variant, int(count)) for symbol, variant, count in first_launches]

    run_cases.sanitizer = request.param
    return run_cases


def test_every_kernel_and_variant_matches_cpu(emulate):
    kernels, variants, cases = zip(*generate_variant_cases(), strict=True)
    actual = [(re.search(r"([a-z]+)_kernel", x.symbol)[1], x.variant) for x in emulate(cases)]
    assert actual == list(zip(kernels, variants, strict=True))
    if native_backend.module and native_backend.module.cuda_architectures:
        compiled = sass_analysis.list_kernel_symbols(native_backend.module.__file__)
        assert {symbol for symbol in emulate.symbols if "_kernel" in symbol} == compiled


def test_sides_around_tile_and_vector_boundaries_match_cpu(emulate):
    sides = [*range(1, 19), 23, 24, 25, 30, 31, 32, 33, 63, 64, 65]
    cases = [
        make_case(side, n=13 if side < 33 else 1, output=output, offset=side % 16, seed=side)
        for side in sides
        for output in (HARD, DISTANCE, THRESHOLD)
    ]
    assert {launch.variant for launch in emulate(cases)} == {"whole"}


def test_line_counts_around_band_and_window_boundaries_match_cpu(emulate):
    shapes = [
        (1, 0),
        (1, 5),
        (120, 0),
        (121, 0),
        (128, 0),
        (129, 0),
        (256, 0),
        (3, 260),
        (260, 128),
    ]
    cases = [
        make_case(*shape, lines=1, dense=dense, specials=not dense, theiler_window=theiler_window)
        for shape in shapes
        for dense, theiler_window in [(0, 0), (1, 0), (0, 37)]
    ]
    cases.append(make_case(1100, 2, lines=1, dense=1, specials=0))  # longer than the shared bins
    assert {launch.variant for launch in emulate(cases)} == {"whole", "regions"}


def test_regions_of_large_images_match_cpu(emulate):
    split = {"multiprocessors": 132}
    expected = [
        (make_case(512), "whole", 1),
        (make_case(513, offset=3), "regions", 6),
        (make_case(193, **split), "regions", 10),
        (make_case(130, 200, d=2, joint=1, **split), "regions", 12),
        (make_case(88, output=DISTANCE), "whole", 1),
        (make_case(97, output=SMOOTH, offset=1), "rows", 2),
        (make_case(40, 517, output=DISTANCE, offset=3), "regions", 3),
        (make_case(256, output=THRESHOLD, **split), "whole", 1),
        (make_case(257, output=THRESHOLD, **split), "regions", 3),
    ]
    launches = emulate([case for case, *_ in expected])
    assert [launch[1:] for launch in launches] == [item[1:] for item in expected]


def test_register_tiles_sum_every_lag_count_in_cpu_order(emulate):
    cases = [
        make_case(17, dimension=dimension, output=THRESHOLD, channels=2, kernel=kernel)
        for dimension in range(1, 21)
        for kernel in (0, 4)
    ]
    assert len(emulate(cases)) == len(cases)


def test_pooling_matches_cpu_for_any_bin_size(emulate):
    shapes = [(150, 0, 64, 64), (100, 0, 1, 1), (7, 9, 300, 20), (700, 40, 1, 40), (3, 1100, 3, 2)]
    cases = [
        make_case(*shape[:2], height=shape[2], width=shape[3], output=SMOOTH, backward=backward)
        for shape in shapes
        for backward in (0, 1)
    ]
    cases.append(make_case(12, n=40, height=5, width=5, output=DISTANCE))
    assert len(emulate(cases)) == len(cases)


def test_backward_matches_cpu_across_windows_and_splits(emulate):
    smooth = {"output": SMOOTH, "backward": 1}
    expected = [
        (make_case(30, n=17, parameters=0, **smooth), "whole", 5),
        (make_case(65, n=2, d=2, joint=1, seed=1, splits=2, **smooth), "regions", 4),
        (make_case(161, seed=3, **smooth), "rows", 2),
        (make_case(9, 1100, dimension=2, time_delay=3, **smooth), "whole", 1),
        (make_case(5, 70, splits=5, seed=2, **smooth), "regions", 3),  # two splits are empty
    ]
    launches = emulate([case for case, *_ in expected])
    assert [launch[1:] for launch in launches] == [item[1:] for item in expected]


def test_every_shape_gets_a_valid_launch(run_program):
    result = run_program("plans")
    assert result.returncode == 0, result.stderr


def test_batches_that_fill_cpu_lanes_match_cuda(emulate):
    common = {"n": 35, "d": 2, "dimension": 1}
    lagged = common | {"dimension": 5, "time_delay": 8}  # 32 rows of these are the longest series
    cases = [
        make_case(
            rows, columns, joint=rows % 2, double=double, offset=rows % 7, seed=rows, **options
        )
        for rows, columns in [(1, 0), (7, 0), (8, 0), (29, 0), (32, 0), (3, 32), (32, 5)]
        for double, options in enumerate([lagged, common] if rows % 4 else [common, lagged])
    ]
    assert {launch.variant for launch in emulate(cases)} == {"whole", "unstaged"}


def test_every_dtype_matches_cpu_at_every_alignment(emulate):
    cases = [
        make_case(
            *shape, n=2, output=output, dtype=dtype, double=offset % 2, offset=offset, seed=offset
        )
        for output, dtypes in [(HARD, range(5)), (DISTANCE, range(4))]
        for dtype in dtypes
        for offset in range(16 if dtype == UINT8 else 8)
        for shape in ([(7,), (3, 1)] if offset % 4 else [(17,), (2, 515)])
    ]
    cases.append(make_case(1100, 2, lines=1, dense=1, specials=0))  # longer than the shared bins
    assert {launch.variant for launch in emulate(cases)} == {"whole", "regions"}


def test_unstaged_series_match_cpu(emulate):
    cases = [
        make_case(8, d=900, joint=1, specials=0),
        make_case(70, d=64, joint=1, specials=0),  # it fits, but with too few warps
        make_case(20, dimension=2, time_delay=500, output=DISTANCE),  # most intervals are unused
        make_case(6, dimension=8300, specials=0, output=DISTANCE),
        make_case(9, dimension=3, time_delay=3100, d=2, joint=1, output=SMOOTH),
        make_case(3, dimension=8300, specials=0, output=THRESHOLD),
        make_case(5, dimension=3, time_delay=4500, specials=0, output=DISTANCE, backward=1),
    ]
    assert {launch.variant for launch in emulate(cases)} == {"unstaged"}


def test_indices_past_32_bits_do_not_overflow(emulate):
    last = {"inline": 1, "specials": 0, "tail": 2}
    many = last | {"n": 2**29}  # past 2³² rows, and values in the series
    cases = [
        make_case(1024, 1024, n=4200, **last | {"tail": 4}),  # past 2³² pixels
        make_case(150, n=300_000, **last),
        make_case(70_000, 70_000, **last | {"tail": 274}),  # in one image
        make_case(9, output=DISTANCE, dimension=2, **many),
        make_case(9, 12, height=6, width=6, **many),
        make_case(9, output=THRESHOLD, **many),
        make_case(9, output=SMOOTH, backward=1, **many),
    ]
    if emulate.sanitizer == "thread":
        cases = cases[:1]  # the same arithmetic, and its shadow memory is slow to map
    assert all(launch.block_count > 65_535 for launch in emulate(cases))


@pytest.mark.parametrize("seed", range(3))
def test_random_cases_match_cpu(emulate, seed):
    rng = random.Random(seed)

    def make_random_case():
        output = rng.choice([DISTANCE, HARD, HARD, SMOOTH, STRAIGHT_THROUGH, THRESHOLD])
        backward = output != HARD and rng.random() < 0.4
        is_pooled = output != THRESHOLD and rng.random() < 0.2
        return make_case(
            rng.randint(1, 70),
            rng.choice([0, 0, rng.randint(1, 90)]),
            n=rng.randint(1, 3),
            d=rng.randint(1, 3),
            channels=rng.randint(1, 2),
            kernel=rng.randrange(len(KERNELS)),
            dimension=rng.choice([1, 1, 2, 4, 5, 8, 13]),
            time_delay=rng.choice([1, 1, 2, 9]),
            output=output,
            joint=output not in (DISTANCE, THRESHOLD) and rng.random() < 0.5,
            double=rng.random() < 0.3,
            height=is_pooled and rng.randint(1, 30),
            width=is_pooled and rng.randint(1, 30),
            backward=backward,
            parameters=rng.randrange(2),
            splits=rng.randint(1, 2),
            inline=not backward and rng.random() < 0.5,
            offset=rng.randrange(16),
            multiprocessors=rng.choice([1, 132]),
            norm=rng.choice([0, 0, 1, 2]),
            theiler_window=rng.choice([0, 0, 0, 1, 4, 40]),
            seed=rng.randrange(10**6),
        )

    assert len({launch.symbol for launch in emulate([make_random_case() for _ in range(40)])}) > 10
