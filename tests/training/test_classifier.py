import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ivts_gpu import Dataset, IntervalClassifier, simulate
from ivts_gpu.data.ceiling import optimal_predict
from ivts_gpu.models.imagers.multichannel import PLANES
from ivts_gpu.training.calibration import compute_calibration_error

ALL_VIEWS = {"members": 2, "filters": 128}


def test_ensemble_approaches_bayes_accuracy_with_calibrated_probabilities():
    x, y = simulate("DGP2", per_class=150, length=60)
    x_test, y_test = simulate("DGP2", per_class=300, length=60, seed=1)
    model = IntervalClassifier(random_state=0, preset="fast", filters=128).fit(x, y)
    probabilities = model.predict_proba(x_test)
    bayes_accuracy = np.mean(optimal_predict("DGP2", x_test) == y_test)
    assert np.mean(probabilities.argmax(1) == y_test) > bayes_accuracy - 0.02
    assert compute_calibration_error(probabilities, y_test) < 0.05
    assert model.held_out_accuracy_ == pytest.approx(bayes_accuracy, abs=0.08)


def test_networks_approach_bayes_accuracy_without_closed_form_views():
    x, y = simulate("DGP2", per_class=150, length=60)
    x_test, y_test = simulate("DGP2", per_class=100, length=60, seed=1)
    model = IntervalClassifier(random_state=0, members=1, epochs=6).fit(x, y)
    assert model.score(x_test, y_test) > np.mean(optimal_predict("DGP2", x_test) == y_test) - 0.04
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]


def make_pulse_pairs(seed):
    """Two identical pulses, 16 or 28 steps apart, at a random position."""
    rng, y = np.random.default_rng(seed), np.arange(80) % 2
    offsets = np.arange(80) - rng.integers(10, 40, (80, 1))
    pulses = [np.exp(-((offsets - gap) ** 2) / 4) for gap in (0, 16 + 12 * y[:, None])]
    centres = sum(pulses) + 0.1 * rng.normal(size=(80, 80))
    return np.stack([centres - 1, centres + 1], -1), y


def test_ridge_view_detects_long_shapes(make_small_classifier):
    with_ridge, without_ridge = (
        make_small_classifier(members=2, epochs=2, filters=count, views=[["distance", "level"]])
        .fit(*make_pulse_pairs(0))
        .score(*make_pulse_pairs(1))
        for count in (1024, 0)
    )
    assert with_ridge > 0.95
    assert without_ridge < 0.7


def test_held_out_accuracy_detects_overfitting(make_small_classifier, train_data):
    x, y = train_data[0], np.random.default_rng(0).permutation(train_data[1])
    model = make_small_classifier(members=4, views=[["distance", "level"]], epochs=20).fit(x, y)
    assert model.score(x, y) > 0.9
    assert model.held_out_accuracy_ < 0.7


def test_classifier_works_in_model_selection(make_small_classifier, train_data, test_data):
    model = make_small_classifier(loss="hinge")
    assert is_classifier(model)
    assert clone(model).get_params() == model.get_params()
    pipeline = make_pipeline(FunctionTransformer(np.negative), make_small_classifier())
    assert cross_val_score(pipeline, *train_data, cv=2).min() > 0.85
    search = GridSearchCV(make_small_classifier(), {"learning_rate": [1e-9, 1e-2]}, cv=2)
    assert search.fit(*train_data).best_params_ == {"learning_rate": 1e-2}
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert np.array_equal(copy.predict_proba(test_data[0]), search.predict_proba(test_data[0]))


@pytest.mark.parametrize("names", [["北京", "=Oslo"], [True, False], [7.0, -1.0]])
@pytest.mark.parametrize("container", [list, np.array])
def test_predict_returns_original_labels(make_small_classifier, train_data, names, container):
    y = container([names[label // 4] for label in train_data[1]])
    model = make_small_classifier().fit(train_data[0], y)
    assert model.classes_.tolist() == sorted(names)
    assert model.predict(train_data[0]).tolist() == list(y)


def add_gaps(x):
    return np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.nan, x)


def add_missing_variables(x):
    x = x.copy()
    x[::3, 1], x[0], x[1, 0, 0] = np.nan, np.nan, np.inf
    return x


EDGE_CASES = {
    "gaps": add_gaps,
    "missing variables and series": add_missing_variables,
    "unequal lengths": lambda x: [series[:, : 12 + i % 13] for i, series in enumerate(x)],
    "constant variable": lambda x: np.concatenate([x, np.full_like(x[:, :1], 760)], axis=1),
    "empty variable": lambda x: np.concatenate([x, np.nan * x[:, :1]], axis=1),
    "extreme scales": lambda x: (x + 50) * np.array([1e-12, 1, 1e12]).reshape(3, 1, 1),
    "integers": lambda x: np.round(4 * x).astype(np.int16),
    "no variable axis": lambda x: x[:, 0],
    "tensor": lambda x: torch.tensor(x, dtype=torch.float16, requires_grad=True),
}


@pytest.mark.filterwarnings("ignore:.*too few values")
@pytest.mark.parametrize("transform_input", EDGE_CASES.values(), ids=EDGE_CASES)
def test_fit_learns_from_edge_cases(make_small_classifier, train_data, test_data, transform_input):
    model = make_small_classifier(**ALL_VIEWS).fit(transform_input(train_data[0]), train_data[1])
    x = transform_input(test_data[0])
    np.testing.assert_allclose(model.predict_proba(x).sum(1), 1)
    assert model.score(x, test_data[1]) > 0.9


@pytest.mark.parametrize("name", ["constant variable", "empty variable", "gaps"])
def test_field_planes_learn_from_edge_cases(make_small_classifier, train_data, test_data, name):
    model = make_small_classifier(views=[PLANES]).fit(
        EDGE_CASES[name](train_data[0]), train_data[1]
    )
    assert model.score(EDGE_CASES[name](test_data[0]), test_data[1]) > 0.9


@pytest.mark.parametrize(("preset", "stride"), [("default", 4), ("fast", 10)])
def test_presets_learn_from_few_samples(train_data, test_data, preset, stride):
    model = IntervalClassifier(random_state=0, preset=preset)
    assert model.fit(train_data[0][::stride], train_data[1][::stride]).score(*test_data) > 0.9
    assert (model.held_out_accuracy_ is None) == (stride == 10)


def test_weights_favour_a_rare_class(make_small_classifier):
    x, y = simulate("DGP1", per_class=200, length=16)
    rows = np.r_[400:600, 600:620]

    def compute_recall(class_weight=None, sample_weight=None):
        model = make_small_classifier(class_weight=class_weight, **ALL_VIEWS)
        model.fit(x[rows], y[rows], sample_weight=sample_weight)
        return np.mean(model.predict(x[620:800]) == 3)

    weighted = compute_recall({3: 10.0})
    assert weighted > compute_recall() + 0.2
    assert weighted == compute_recall("balanced")
    assert weighted == compute_recall(sample_weight=np.where(y[rows] == 3, 5, 0.5))


def test_fit_ignores_series_of_zero_weight(make_small_classifier, train_data):
    (x, y), weights = train_data, np.arange(40) % 5 > 0
    weighted = make_small_classifier(**ALL_VIEWS).fit(x, y, sample_weight=weights)
    subset = make_small_classifier(**ALL_VIEWS).fit(x[weights], y[weights])
    assert np.array_equal(weighted.predict_proba(x), subset.predict_proba(x))


def test_every_member_trains_on_a_single_sample_class(make_small_classifier, train_data):
    x, y = train_data[0].copy(), train_data[1].copy()
    x[0], y[0] = x[0] + 10, 9
    assert make_small_classifier(**ALL_VIEWS, epochs=12).fit(x, y).predict(x[:1]) == [9]


def test_prediction_ignores_batch_and_padding(make_small_classifier, train_data, test_data):
    model, x = make_small_classifier(**ALL_VIEWS).fit(*train_data), test_data[0]
    single_sample_log_probs = model.predict_log_proba(x[:1, :, :15])
    batched = model.predict_log_proba([x[0, :, :15], *(1e6 * x[1:])])
    np.testing.assert_allclose(batched[:1], single_sample_log_probs, atol=1e-4)
    assert model.predict(x[:0]).shape == (0,)


def test_predict_accepts_much_longer_series(make_small_classifier, train_data):
    x, y = simulate("C2", per_class=5, length=2000)
    model = make_small_classifier(**ALL_VIEWS).fit(*train_data)
    assert model.score(x[y % 4 == 0], y[y % 4 == 0]) == 1


@pytest.mark.parametrize("settings", [ALL_VIEWS, {"preset": "paper", "rate": 0.2}], ids=str)
def test_empty_series_gets_uniform_probabilities(make_small_classifier, train_data, settings):
    model = make_small_classifier(epochs=1, **settings).fit(train_data[0][10:], train_data[1][10:])
    x = train_data[0][:2].copy()
    x[0] = np.nan
    with pytest.warns(UserWarning, match="1 of 2 series have too few values"):
        empty, valid = model.predict_proba(x)
    assert empty.tolist() == [0.5, 0.5] != valid.tolist()


def test_scores_agree_with_probabilities(make_small_classifier, train_data):
    x, y = train_data
    binary = make_small_classifier(epochs=1).fit(X=x, y=y)
    log_probs = np.log(binary.predict_proba(X=x))
    np.testing.assert_allclose(binary.predict_log_proba(x), log_probs)
    np.testing.assert_allclose(binary.decision_function(x), log_probs[:, 1] - log_probs[:, 0])
    ternary = make_small_classifier(epochs=1).fit(x, np.arange(40) % 3)
    assert np.array_equal(ternary.decision_function(x).argmax(1), ternary.predict(x))


def test_embeddings_separate_the_classes(make_small_classifier, train_data, test_data):
    pipeline = make_pipeline(make_small_classifier(**ALL_VIEWS), KNeighborsClassifier())
    assert pipeline.fit(*train_data).score(*test_data) > 0.9
    assert pipeline[0].transform(test_data[0]).shape == (100, 3 * 8 * 16)


def test_dataset_supplies_labels_and_variables(make_small_classifier, train_data):
    data = Dataset(*train_data, variables=["a", "b", "c"])
    model = make_small_classifier().fit(data)
    assert model.variables_ == ["a", "b", "c"]
    assert model.score(data) == model.score(*train_data) > 0.9
    with pytest.raises(ValueError, match=r"\['b', 'a', 'c'\].*\['a', 'b', 'c'\]"):
        model.predict(Dataset(data.x, variables=["b", "a", "c"]))


def test_seed_determines_model_and_global_state_is_preserved(make_small_classifier, train_data):
    def get_state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before, x = get_state(), train_data[0].copy()
    first, same_seed, other, unseeded = (
        make_small_classifier(random_state=seed, epochs=1, augmentation=1.0, **ALL_VIEWS)
        .fit(*train_data)
        .predict_proba(x)
        for seed in (1, 1, 2, None)
    )
    assert get_state() == before
    assert np.array_equal(train_data[0], x)
    assert np.array_equal(first, same_seed)
    assert not np.array_equal(first, other)
    assert not np.array_equal(first, unseeded)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_fit_enables_autograd(make_small_classifier, train_data, test_data, mode):
    with mode():
        assert make_small_classifier(**ALL_VIEWS).fit(*train_data).score(*test_data) > 0.9


@pytest.mark.parametrize("settings", [ALL_VIEWS, {"preset": "adaptive", "threshold": 2.0}], ids=str)
def test_classifier_ignores_default_dtype(make_small_classifier, train_data, tmp_path, settings):
    model = make_small_classifier(epochs=1, **settings)
    expected = model.fit(*train_data).predict_proba(train_data[0])
    torch.set_default_dtype(torch.float64)
    try:
        model.fit(*train_data).save(tmp_path / "model")
        actual = IntervalClassifier.load(tmp_path / "model", "cpu").predict_proba(train_data[0])
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize(
    ("settings", "error_pattern"),
    [
        ({"preset": "best"}, "preset must.*'paper'.*got 'best'"),
        ({"loss": "mse"}, "loss must.*'hinge'.*got 'mse'"),
        ({"epochs": 0}, "epochs` must.*at least 1, got 0"),
        ({"loss": "hinge", "label_smoothing": 0.1}, "label_smoothing must"),
        ({"filters": -1}, "filters` must.*at least 0, got -1"),
        ({"learning_rate": 0}, "learning_rate must be a positive number, got 0"),
        ({"augmentation": -1}, "augmentation must.*or 0, got -1"),
        ({"views": [["colour"]]}, "'distance'.*got 'colour'"),
        ({"views": ["distance"]}, "views must be a non-empty list, got 'distance'"),
        ({"lags": [0]}, "lags` must.*got 0"),
        ({"lags": [24]}, r"lags is \[24\].*far apart"),
        ({"kernel": "K9"}, "K9"),
        ({"kernel": 3}, "kernel"),
        ({"threshold": 0.5}, "threshold is 0.5.*'paper'"),
        ({"preset": "paper", "kernel": ["K1", "K2"]}, "single kernel"),
        ({"preset": "paper", "dimension": 30}, "30"),
        ({"preset": "adaptive", "sharpness": None}, "sharpness"),
        ({"class_weight": "even"}, "class_weight must.*got 'even'"),
        ({"class_weight": {0: -1}}, r"class_weight\[0\] must"),
        ({"class_weight": {"0": 2}}, r"class_weight has the label '0'.*\[0, 4\]"),
        ({"early_stopping": 2}, "requires validation_data"),
        ({"device": "cuda:99"}, "cuda:99.*GPUs"),
        ({"device": "abacus"}, "abacus"),
        ({"random_state": -1}, "random_state must.*got -1"),
        ({"distributed": True}, "init_process_group"),
    ],
)
def test_fit_rejects_invalid_settings(make_small_classifier, train_data, settings, error_pattern):
    with pytest.raises(ValueError, match=error_pattern):
        make_small_classifier(**settings).fit(*train_data)


@pytest.mark.parametrize(
    ("make_arguments", "error_pattern"),
    [
        (lambda x, y: {"X": x[..., 0]}, r"shape \(40, 3, 24\)"),
        (lambda x, y: {"y": y[1:]}, r"y must have shape \(40,\)"),
        (lambda x, y: {"y": 0 * y}, "at least 2 classes"),
        (lambda x, y: {"y": np.where(y, y, np.nan)}, "missing"),
        (lambda x, y: {"y": pd.Series(["a", "b", None, "b"] * 10, dtype="string")}, "missing"),
        (lambda x, y: {"y": np.array(["a", 1] * 20, object)}, "one type"),
        (lambda x, y: {"y": y + 0.5}, "continuous"),
        (lambda x, y: {"X": x * np.nan}, "two valid steps"),
        (lambda x, y: {"X": [x[0, :2], *x[1:]]}, r"variable count, got \[2, 3\]"),
        (lambda x, y: {"variables": ["TEMP"]}, "1 names.*3 variables"),
        (lambda x, y: {"sample_weight": y - 1}, "sample_weight must be finite and non-negative"),
        (lambda x, y: {"groups": y[1:]}, r"groups must have shape \(40,\)"),
        (lambda x, y: {"groups": 0 * y}, "at least 2 distinct"),
        (lambda x, y: {"validation_data": x}, "validation_data must be"),
        (lambda x, y: {"validation_data": (x, y + 1)}, "validation_data has the label 1"),
    ],
)
def test_fit_rejects_invalid_data(make_small_classifier, train_data, make_arguments, error_pattern):
    x, y = train_data
    with pytest.raises(ValueError, match=error_pattern):
        make_small_classifier(members=2).fit(**{"X": x, "y": y} | make_arguments(x, y))


def test_predict_rejects_other_variables(make_small_classifier, train_data):
    with pytest.raises(NotFittedError):
        make_small_classifier().predict(train_data[0])
    model = make_small_classifier(epochs=1).fit(*train_data, variables=np.array(["a", "b", "c"]))
    model.check_variables(["a", "b", "c"])
    with pytest.raises(ValueError, match=r"\['b', 'a', 'c'\].*\['a', 'b', 'c'\]"):
        model.check_variables(["b", "a", "c"])
    with pytest.raises(ValueError, match=r"3 variables \(a, b, c\)"):
        model.predict(train_data[0][:, :2])
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(train_data[0][0, 0])


def test_settings_repr_lists_resolved_values(make_small_classifier, train_data):
    assert "crop=16" in repr(make_small_classifier(epochs=1).fit(*train_data).settings_)
