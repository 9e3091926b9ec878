"""QuantificationTransformer as a scikit-learn estimator."""

import numpy as np
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ivts_gpu as iv


def test_transformer_passes_the_estimator_checks():
    check_estimator(iv.QuantificationTransformer(), on_skip=None)


def test_feature_names_match_the_columns():
    x = torch.randn(4, 2, 30, 2, generator=torch.Generator().manual_seed(0))
    options = {"joint": False, "rate": [0.2, 0.4], "window": 20, "stride": 10}
    transformer = iv.QuantificationTransformer(measures=["trend", "laminarity"], **options)
    with pytest.raises(NotFittedError):
        transformer.get_feature_names_out()
    frame = transformer.set_output(transform="pandas").fit_transform(x)
    assert frame.shape == (4, 16)
    np.testing.assert_array_equal(
        frame["laminarity_window_start_10_channel_0_variable_1"],
        iv.recurrence_quantification(x, **options).laminarity[:, 1, 0, 1],
    )


def test_features_are_finite_without_diagonal_lines():
    features = iv.QuantificationTransformer(threshold=0.1).fit_transform(np.arange(20.0)[None])
    assert features.shape == (1, 14)
    assert np.isfinite(features).all()


def test_transform_rejects_a_dataset_with_reordered_variables():
    x = np.random.default_rng(0).normal(size=(3, 2, 20, 2))
    transformer = iv.QuantificationTransformer(joint=False)
    assert transformer.fit_transform(iv.Dataset(x, variables=["a", "b"])).shape == (3, 28)
    with pytest.raises(ValueError, match="variables"):
        transformer.transform(iv.Dataset(x, variables=["b", "a"]))


def test_pipeline_separates_random_walks_from_noise():
    noise = np.random.default_rng(0).normal(size=(40, 60))
    y = np.arange(40) % 2
    x = np.where(y[:, None], noise.cumsum(1), noise)
    pipeline = make_pipeline(iv.QuantificationTransformer(), StandardScaler(), LogisticRegression())
    assert pipeline.fit(x[:20], y[:20]).score(x[20:], y[20:]) >= 0.9


@pytest.mark.parametrize("measures", [[], ["DET"], "determinism"])
def test_fit_rejects_unknown_measures(measures):
    with pytest.raises(ValueError, match="measures must be a list of names from recurrence_rate"):
        iv.QuantificationTransformer(measures=measures).fit(np.zeros((2, 10)))
