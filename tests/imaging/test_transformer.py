"""The scikit-learn transformers."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import ivts_gpu as iv

TRAIN, TEST = np.random.default_rng(0).normal(size=(2, 5, 2, 12, 2))
FIELD_TRANSFORMERS = [iv.GramianAngularTransformer, iv.MarkovTransitionTransformer]


def test_recurrence_transformer_supports_grid_search_and_pickle():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    # The classes differ only in their widths, which K1 ignores.
    centre = rng.normal(size=(60, 24))
    width = 2 + np.sin(np.arange(24) * (1 + y[:, None])) + 0.1 * rng.normal(size=(60, 24))
    x = np.stack([centre - width, centre + width], -1)

    pipeline = make_pipeline(iv.RecurrenceTransformer(flatten=True), LogisticRegression())
    search = GridSearchCV(pipeline, {"recurrencetransformer__kernel": ["K1", "K2"]}, cv=3).fit(x, y)
    assert search.best_params_ == {"recurrencetransformer__kernel": "K2"}
    assert search.best_score_ == 1

    transformer = pickle.loads(pickle.dumps(clone(iv.RecurrenceTransformer(rate=0.3, size=6))))
    assert np.array_equal(transformer.fit_transform(x), iv.recurrence_plot(x, rate=0.3, size=6))


@pytest.mark.parametrize(
    ("transformer", "compute_expected"),
    [
        (
            iv.RecurrenceTransformer(neighbour_count=2, theiler_window=2, joint=False),
            lambda: iv.recurrence_plot(TEST, neighbour_count=2, theiler_window=2, joint=False),
        ),
        (
            iv.RecurrenceTransformer(dimension=3, norm="manhattan"),
            lambda: iv.recurrence_plot(TEST, dimension=3, norm="manhattan"),
        ),
        (
            iv.GramianAngularTransformer(method="difference", size=4),
            lambda: iv.gramian_angular_field(TEST, method="difference", size=4),
        ),
        (
            iv.GramianAngularTransformer(per_series=False),
            lambda: iv.gramian_angular_field(TEST, scale=iv.fit_scale(TRAIN)),
        ),
        (
            iv.MarkovTransitionTransformer(n_bins=3, dtype="float32"),
            lambda: iv.markov_transition_field(TEST, n_bins=3, dtype="float32"),
        ),
        (
            iv.MarkovTransitionTransformer(strategy="uniform", per_series=False),
            lambda: iv.markov_transition_field(TEST, bins=iv.fit_bins(TRAIN, strategy="uniform")),
        ),
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy, iv.Dataset])
def test_transformer_matches_its_function(transformer, compute_expected, convert):
    actual = clone(transformer).fit(convert(TRAIN)).transform(convert(TEST))
    assert torch.is_tensor(actual) == (convert is torch.from_numpy)
    assert_array_equal(np.asarray(actual), compute_expected(), strict=True)


@pytest.mark.parametrize("transformer_type", FIELD_TRANSFORMERS)
@pytest.mark.parametrize("per_series", [False, True])
def test_field_transformer_passes_sklearn_checks(transformer_type, per_series):
    check_estimator(transformer_type(per_series=per_series, flatten=True), on_skip=None)


@pytest.mark.parametrize("transformer_type", FIELD_TRANSFORMERS)
def test_field_transformer_rejects_variables_that_differ_from_fit(transformer_type):
    transformer = transformer_type(per_series=False)
    with pytest.raises(NotFittedError):
        transformer.transform(TEST)
    with pytest.raises(ValueError, match="1 variables, as in fit, got 2"):
        transformer.fit(TRAIN[:, :1]).transform(TEST)
    transformer.fit(iv.Dataset(TRAIN, variables=["a", "b"]))
    with pytest.raises(ValueError, match=r"\['b', 'a'\]"):
        transformer.transform(iv.Dataset(TEST, variables=["b", "a"]))


@pytest.mark.baseline
def test_markov_transformer_with_uniform_bins_matches_pyts():
    points = TRAIN[:, 0, :, 0]
    baseline = pytest.importorskip("pyts.image").MarkovTransitionField(n_bins=3, strategy="uniform")
    actual = iv.MarkovTransitionTransformer(n_bins=3, strategy="uniform").fit_transform(points)
    assert_allclose(actual[:, 0, 0], baseline.fit_transform(points))
