"""Hard images on a CPU equal the thresholded distances where fixed-point rounding could differ."""

import random

import pytest
import torch

import ivts_gpu as iv
from ivts_gpu.ops import native_backend
from tests.backends import INSTRUCTION_SETS, create_backend

pytestmark = pytest.mark.skipif(not native_backend.module, reason="the native module is not built")

TRANSFORMS = {
    "normal": lambda x: x,
    "ties": lambda x: x.round(decimals=1),
    "binary": lambda x: x.sign(),
    "large offset": lambda x: x + 1e5,
    "trend in both bounds": lambda x: x + 30 * x[..., :1].cumsum(2),
    "outliers": lambda x: x**5,
    "extreme corners": lambda x: x.sign() * (1 + x.abs() / 20),
    "missing in one sample": lambda x: torch.cat([x[:1].where(x[:1] < 2, torch.nan), x[1:]]),
    "tiny": lambda x: x * 1e-15,
    "huge": lambda x: x * 1e15,
}
KERNELS = ["K1", "K2", "K3", "K4", "K5", [[1, -1], [-1, 3]], [[1, 0.999], [0.999, 1]]]


@pytest.fixture(params=[f"native-cpu-{name}" for name in INSTRUCTION_SETS if name != "portable"])
def cpu_backend(request):
    return create_backend(request)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_hard_images_equal_thresholded_distances(cpu_backend, transform, dtype):
    rng = random.Random(transform)
    for seed, kernel in enumerate(2 * KERNELS):
        n, d = rng.randint(1, 3), rng.choice([1, 1, 3])
        x, other = (
            TRANSFORMS[transform](
                cpu_backend.make_series(n, d, rng.randint(60, 200), dtype=dtype, seed=2 * seed + i)
            )
            for i in range(2)
        )
        options = {
            "kernel": kernel,
            "other": rng.choice([None, None, other]),
            "dimension": rng.choice([1, 1, 2, 3, 6, 16]),
            "time_delay": rng.randint(1, 3),
        }
        distances = iv.distance_plot(x, **options)[:, None]
        # Each threshold equals a distance, or is one ulp below it.
        exact = iv.thresholds(x, rate=[0.02, 0.4, 0.99], **options)
        thresholds = torch.cat([exact, exact.nextafter(torch.zeros_like(exact))], 1)
        actual = iv.recurrence_plot(x, threshold=thresholds, dtype=torch.bool, **options)
        assert torch.equal(actual, (distances <= thresholds[..., None, None]).all(2))
