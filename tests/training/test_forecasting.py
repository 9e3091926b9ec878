"""Classifiers that are fitted on a target, and applied to DataFrames."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_validate

import ivts_gpu as iv

OPTIONS = {"lower": "Low", "upper": "High", "transform": "relative", "window": 10, "stride": 1}
TARGET = {"target": "Close", "horizon": 5, "target_change": True, "bins": 0}


def make_prices(seed=0, day_count=400):
    close = 100 * np.exp(np.random.default_rng(seed).normal(0, 0.01, day_count).cumsum())
    days = pd.bdate_range("2020-01-01", periods=day_count)
    return pd.DataFrame({"Low": close * 0.99, "High": close * 1.01, "Close": close}, days)


@pytest.fixture(scope="module")
def frames():
    return {"AAA": make_prices(0), "BBB": make_prices(1)}


@pytest.fixture(scope="module")
def data(frames):
    return iv.prepare(frames, **OPTIONS, **TARGET)[0]


@pytest.fixture(scope="module")
def model(data, make_small_classifier, tmp_path_factory):
    path = tmp_path_factory.mktemp("forecast") / "model"
    classifier = make_small_classifier(members=4, filters=256, epochs=1, views=[["change"]])
    classifier.fit(iv.split_by_time(data)[0]).save(path)
    return iv.IntervalClassifier.load(path)


def test_forecast_of_random_walks_is_at_chance(model, data):
    unseen_data, _ = iv.prepare(make_prices(2, 3000), **OPTIONS | {"stride": 5}, **TARGET)
    scores = model.evaluate(unseen_data, all_windows=True)
    assert abs(model.held_out_accuracy_ - 0.5) < 0.1
    assert abs(scores.accuracy - 0.5) < 0.07
    assert "better" not in [baseline.verdict for baseline in scores.baselines.values()]
    frequency = np.mean(iv.split_by_time(data)[0].y == "up")
    assert np.abs(model.predict_proba(unseen_data)[:, 1] - frequency).max() < 0.05


def test_predict_table_scores_the_latest_window_without_a_target(model, frames):
    recent = {name: frame.drop(columns="Close") for name, frame in frames.items()}
    table = model.predict_table(recent, latest=True)
    assert table["end"].tolist() == [frames["AAA"].index[-1]] * 2
    last_window, _ = iv.prepare(frames["BBB"][-10:], **OPTIONS)
    expected = model.predict_proba(last_window)
    np.testing.assert_allclose(table.iloc[1:, -2:], expected, rtol=1e-6)
    np.testing.assert_allclose(model.predict_proba(recent["BBB"])[-1:], expected, rtol=1e-6)


def test_predict_table_names_a_short_series(model, frames):
    with pytest.warns(UserWarning, match="'new' is too short: .* 9 steps, and a window needs 10"):
        table = model.predict_table(frames | {"new": make_prices(day_count=9)})
    assert set(table["series"]) == {"AAA", "BBB"}


def test_evaluate_excludes_the_training_period_of_every_series(model, frames, data):
    train, test = iv.split_by_time(data)
    with pytest.warns(UserWarning, match="are not scored"):
        scores = model.evaluate({"other": frames["AAA"], "BBB": frames["BBB"]})
    assert scores.to_dict() == model.evaluate(test).to_dict() | {
        name: pytest.approx(getattr(scores, name)) for name in ("log_loss", "brier_score")
    }
    with pytest.raises(ValueError, match="do not follow the training period"):
        model.evaluate(train)
    with pytest.warns(UserWarning, match="optimistic"):
        model.score(train)
    assert model.evaluate(train, all_windows=True).confusion.sum() == len(train)


def test_evaluate_rejects_another_horizon(model, frames):
    other, _ = iv.prepare(frames, **OPTIONS, **TARGET | {"horizon": 2})
    with pytest.raises(ValueError, match="horizon 2, but the model was trained with horizon 5"):
        model.evaluate(iv.split_by_time(other, 0.1)[1])


def test_evaluate_warns_about_another_target_column(model, frames):
    other, _ = iv.prepare(frames, **OPTIONS, **TARGET | {"target": "Low"})
    with pytest.warns(UserWarning, match="target 'Low', but the model was trained on 'Close'"):
        model.evaluate(iv.split_by_time(other, 0.1)[1])


def test_evaluate_ignores_the_letter_case_of_a_target(make_small_classifier):
    states = np.random.default_rng(0).choice(["Rain", "Sun"], 400)
    frame = make_prices().assign(state=states)
    model = make_small_classifier(epochs=1).fit(iv.prepare(frame, **OPTIONS, target="state")[0])
    actual = model.evaluate(frame.assign(state=np.char.upper(states)), all_windows=True)
    assert actual.to_dict() == model.evaluate(frame, all_windows=True).to_dict()


def test_dated_model_reads_rows_without_dates_only_on_request(model, frames):
    undated = frames["AAA"].reset_index(drop=True)
    with pytest.raises(ValueError, match="no dates were found"):
        model.predict_table(undated, latest=True)
    assert model.predict_table(undated, latest=True, time="none")["end"].tolist() == [399]
    with pytest.warns(UserWarning, match="not comparable with the training period"):
        model.evaluate(undated, time="none")


def test_score_reads_the_labels_of_a_dataframe(model, frames):
    recent = frames["AAA"][-50:]
    assert model.score(recent) == model.evaluate(recent).accuracy


def test_walk_forward_evaluation_equals_cross_validation(make_small_classifier, data):
    classifier, splitter = make_small_classifier(epochs=1), iv.WalkForwardSplit(data, 2)
    results = cross_validate(classifier, data, data.y, cv=splitter, return_estimator=True)
    assert all(each.training_period_.is_forecast for each in results["estimator"])
    scores = classifier.evaluate(data, walk_forward=2)
    assert [each.accuracy for each in scores.periods.values()] == results["test_score"].tolist()
    assert scores.confusion.sum() == sum(len(test) for _, test in splitter.split())


def test_fit_keeps_validation_data_apart(make_small_classifier, data):
    train, validation = iv.split_by_time(data)
    classifier = make_small_classifier(epochs=1, early_stopping=1)
    with pytest.raises(ValueError, match="validation_data must follow the training period"):
        classifier.fit(train, validation_data=data)
    with pytest.raises(ValueError, match="do not follow the training period"):
        classifier.fit(train, validation_data=validation).evaluate(validation)


def test_predict_warns_about_raw_prices_and_other_lengths(model, frames):
    with pytest.warns(UserWarning, match=r"trained on relative\(Low..High\)"):
        model.predict(frames["AAA"][["Low", "High"]].to_numpy()[None, :10])
    with pytest.warns(UserWarning, match="have 5 steps, but the model was trained on 10"):
        model.predict(model.prepare(frames, window=5, latest=True))


@pytest.mark.parametrize("labels", [np.repeat(["a", "b"], 200), np.repeat(list("ab" * 10), 20)])
def test_prepare_needs_no_label_column(labels, make_small_classifier):
    frame = make_prices().assign(kind=labels)
    data, _ = iv.prepare({"all": frame}, **OPTIONS | {"stride": 10}, label="kind")
    model = make_small_classifier(epochs=1).fit(data)
    np.testing.assert_array_equal(model.prepare(frame).x, data.x)
    np.testing.assert_array_equal(model.prepare(frame.drop(columns="kind")).x, data.x)
    with pytest.raises(ValueError, match="do not follow the training period"):
        model.evaluate({"all": frame})


def test_prepare_requires_stored_options(make_small_classifier, train_data):
    with pytest.raises(ValueError, match="stores no preparation options"):
        make_small_classifier(epochs=1).fit(*train_data).predict("prices.csv")


def test_walk_forward_evaluation_handles_classes_absent_from_early_splits(make_small_classifier):
    frame = make_prices().assign(state=np.repeat(list("aaaababc"), 50))
    data, _ = iv.prepare(frame, **OPTIONS, target="state")
    classifier = make_small_classifier(epochs=1, class_weight={"c": 2})
    with pytest.warns(UserWarning, match="all training windows of a split are 'a'"):
        scores = classifier.evaluate(data, walk_forward=3)
    assert (scores.per_class["c"]["recall"], len(scores.periods)) == (0, 3)


def test_forecast_without_held_out_windows_predicts_the_frequencies(make_small_classifier, data):
    with pytest.warns(UserWarning, match="too few or overlap too much"):
        model = make_small_classifier(members=4, filters=0).fit(data[:24])
    frequency = np.mean(data.y[:24] == "up")
    assert np.abs(model.predict_proba(data[:24])[:, 1] - frequency).max() < 0.05
