"""Uniform and per-series bins. test_fields.py covers the fitted quantiles and ranges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ivts_gpu as iv

X = np.random.default_rng(0).normal(size=(4, 2, 30, 2))


def test_fit_bins_divides_the_range_of_the_valid_intervals_uniformly():
    x = X.copy()
    x[0, 0, 0] = np.nan, 100
    valid_values = X[:, 0].reshape(-1, 2)[1:], X[:, 1]
    expected = [np.histogram_bin_edges(values, 5)[1:-1] for values in valid_values]
    assert_allclose(iv.fit_bins(iv.Dataset(x), n_bins=5, strategy="uniform"), expected)


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
def test_fit_bins_per_series_equals_separate_calls(strategy):
    x = np.concatenate([X, np.full_like(X[:1], np.nan)])
    bins = iv.fit_bins(x, strategy=strategy, per_series=True)
    assert_array_equal(bins[:-1], [iv.fit_bins(series[None], strategy=strategy) for series in X])
    assert np.isnan(iv.markov_transition_field(x, bins=bins)[-1]).all()


def test_fit_bins_rejects_an_unknown_strategy():
    with pytest.raises(ValueError, match="'uniform', got 'normal'"):
        iv.fit_bins(X, strategy="normal")
