"""The emulator's kernels and variants on a GPU. compute-sanitizer runs this file too."""

import math

import pytest
import torch

import ivts_gpu as iv
from ivts_gpu.ops.params import NormKind
from tests.emulated.cases import (
    DISTANCE,
    HARD,
    KERNELS,
    SMOOTH,
    THRESHOLD,
    UINT8,
    generate_variant_cases,
)


def compute_case(case, device):
    generator = torch.Generator().manual_seed(0)
    dtype = torch.float64 if case["double"] else torch.float32

    def make_random(*shape):
        values = torch.randn(case["offset"] + math.prod(shape), dtype=dtype, generator=generator)
        return values.to(device)[case["offset"] :].view(shape)

    lengths = [length for length in (case["length"], case["other"]) if length]
    batches = [make_random(case["n"], case["d"], length, 2) for length in lengths]
    # A GPU's float64 arithmetic preserves a NaN's sign, and makes a negative one from infinity.
    batches[0][0, 0, 0, 0], batches[0][-1, -1, -1, 1] = -math.nan, math.inf
    x, other, *_ = *[batch.requires_grad_(bool(case["backward"])) for batch in batches], None
    options = {
        "other": other,
        "kernel": KERNELS[: case["channels"]],
        "dimension": case["dimension"],
        "time_delay": case["time_delay"],
        "norm": NormKind(case["norm"]).name.lower(),
        "backend": "native",
    }
    if case["theiler_window"]:
        options["theiler_window"] = case["theiler_window"]
    size = (case["height"], case["width"]) if case["height"] else None
    threshold = (2 + math.log(case["d"])) * math.sqrt(case["dimension"])

    if case["lines"]:
        measures = iv.recurrence_quantification(
            x, threshold=threshold, joint=bool(case["joint"]), histograms=True, **options
        )
        return [
            measures.diagonal_histogram,
            measures.vertical_histogram,
            measures.recurrence_time_histogram,
            measures.recurrence_rate_by_lag,
        ]
    if case["output"] == THRESHOLD:
        output = iv.thresholds(x, rate=0.3, **options)
    elif case["output"] == DISTANCE:
        output = iv.distance_plot(x, size=size, **options)
    else:
        output = iv.recurrence_plot(
            x,
            threshold=threshold,
            sharpness=None if case["output"] == HARD else 1.5,
            joint=bool(case["joint"]),
            dtype=torch.uint8 if case["dtype"] == UINT8 else None,
            size=size,
            **options,
        )
    if case["backward"]:
        return torch.autograd.grad(output, batches, make_random(*output.shape))
    return [output]


@pytest.mark.parametrize(("kernel", "variant", "case"), list(generate_variant_cases()))
def test_cuda_matches_cpu(device, kernel, variant, case):
    is_exact = kernel in ("hard", "dense", "quantile", "lines") and case["output"] != SMOOTH
    tolerance = 0 if is_exact else 1e-12 if case["double"] else 1e-4
    for actual, expected in zip(compute_case(case, device), compute_case(case, "cpu"), strict=True):
        scale = expected.nan_to_num().abs().max().item()
        assert scale > 0
        torch.testing.assert_close(
            actual.cpu(), expected, rtol=0, atol=tolerance * scale, equal_nan=True
        )
