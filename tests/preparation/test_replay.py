"""Stored options, applied to files that differ from the training files."""

import numpy as np
import pandas as pd
import pytest

from ivts_gpu.preparation.pipeline import prepare
from ivts_gpu.preparation.replay import replay_preparation

FRAME = pd.DataFrame({"v": 1.125 + np.arange(20)}, pd.date_range("2024-01-01", periods=20))


def test_replay_reads_files_in_either_format(tmp_path):
    FRAME.to_csv(path := tmp_path / "a.csv", sep=";", decimal=",", date_format="%d/%m/%Y")
    data, _ = prepare(path, values="v", window=5, decimal=",", date_order="dmy")
    np.testing.assert_array_equal(replay_preparation(data.preparation, path, False, {}).x, data.x)
    FRAME.to_csv(path, float_format="%.4f", date_format="%m/%d/%Y")
    np.testing.assert_array_equal(replay_preparation(data.preparation, path, False, {}).x, data.x)
    FRAME.to_csv(path)  # with the decimal comma, 1.125 would be 1125
    with pytest.raises(ValueError, match=r"different values .* `decimal`"):
        replay_preparation(data.preparation, path, False, {})


def test_replay_reads_one_series_without_the_series_column():
    data, _ = prepare(FRAME.assign(ticker="A"), values="v", window=5, series="ticker")
    np.testing.assert_array_equal(replay_preparation(data.preparation, FRAME, False, {}).x, data.x)
