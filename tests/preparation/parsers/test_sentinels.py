"""Fill values are missing or rejected, and extreme readings are kept."""

import numpy as np
import pandas as pd
import pytest

from ivts_gpu.preparation.pipeline import prepare

READINGS = [10, 11, 13, 14, 12]


def prepare_values(values, **options):
    frame = pd.DataFrame({"v": values})
    return prepare(frame, values="v", window=len(values), **options)[0].x[0, 0, :, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("code", [9.96921e36, 1e20, -3.4028235e38, 65535, -32768, 999.9, -999])
def test_prepare_masks_a_conventional_fill_value(code, dtype):
    values = np.array([10, code, *READINGS], dtype)
    np.testing.assert_array_equal(prepare_values(values), [10, np.nan, *READINGS])
    np.testing.assert_array_equal(prepare_values(values, keep=code), values)


@pytest.mark.parametrize("code", [-8888, -999.25, -9998, 6999, 32700, -777, 123456, -5e15])
def test_prepare_rejects_another_isolated_extreme(code):
    values = [10, code, *READINGS]
    with pytest.raises(ValueError, match=r"row 2: .*fill value; set `missing=.* or `keep="):
        prepare_values(values)
    np.testing.assert_array_equal(prepare_values(values, missing=code), [10, np.nan, *READINGS])
    np.testing.assert_array_equal(prepare_values(values, keep=code), values)


@pytest.mark.parametrize(
    "values",
    [
        [0, 0, 0.2, 0.4, 1, 310],
        [1e6, 2e6, 3e6, 4e7],
        [1e20, 2e20, 3e20],
        [700, 888, 750],
        [0, 5000],
    ],
)
def test_prepare_keeps_plausible_extremes(values):
    np.testing.assert_array_equal(prepare_values(values), values)


@pytest.mark.parametrize("code", [-200, -127, -1, 0])
def test_prepare_rejects_a_recurring_minimum_far_below_the_readings(code):
    values = np.linspace(20, 25, 40)
    values[[5, 9]] = code
    with pytest.raises(ValueError, match=rf"row 6 .*`missing={code}` or `keep={code}`"):
        prepare_values(values)
    np.testing.assert_array_equal(prepare_values(values, keep=code), values)


def test_prepare_keeps_the_zeros_of_a_device_that_is_often_off():
    values = np.linspace(990, 1000, 40) * (np.arange(40) % 2)
    np.testing.assert_array_equal(prepare_values(values), values)
