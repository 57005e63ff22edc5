import dataclasses
import shutil

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.pipeline import make_pipeline

from skdx import config
from skdx.comparison import Study, compare, corrected_t_test, describe, welch_test
from skdx.errors import InputError
from skdx.experiments import _identity
from skdx.metrics import scores
from skdx.registry import Store

DATA = {"simulate": "coupling", "options": {"n_recordings": 4, "duration": 12}, "length": 100}
FOREST = {"recipe": "forest", "params": {"clf__n_estimators": 3}}
CALLS = []


class StandardDeviation(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        CALLS.append(("transformer", len(X)))
        return self

    def transform(self, X):
        return np.array([[signal.std()] for signal in X.signal])


class RandomClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, seed=0, error=None):
        self.seed = seed
        self.error = error

    def fit(self, X, y, groups=None, validation=None):
        if self.error:
            raise self.error("The loss became nan.")
        CALLS.append(("classifier", groups, validation))
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.random.default_rng(self.seed).choice(self.classes_, len(X))


def build_pipeline(seed, error=None):
    return make_pipeline(StandardDeviation(), RandomClassifier(seed, error))


def parse_study(**table):
    return config.parse({"data": DATA, "metric": "accuracy", **table}, Study, "test")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))


@pytest.fixture(autouse=True)
def clear_calls():
    CALLS.clear()


def list_call_kinds():
    return [call[0] for call in CALLS]


def test_shared_step_is_fitted_once_on_training_rows(store):
    pipelines = {"first": build_pipeline, "second": lambda seed: build_pipeline(seed + 10)}
    result = compare(parse_study(augment=1), pipelines=pipelines, store=store)
    assert list_call_kinds() == ["transformer"] + 6 * ["classifier"]
    _, groups, validation = CALLS[1]
    assert CALLS[0][1] == (~validation).sum() == 2 * 2 * validation.sum()
    assert not set(groups[validation]) & set(groups[~validation])
    first, second = result.scores["accuracy"].to_numpy().reshape(2, 3)
    summary = result.summary.loc[""]
    assert summary.loc["first", ["mean", "std"]].to_list() == pytest.approx(
        [first.mean(), first.std(ddof=1)]
    )
    assert summary.loc["second", "p"] == welch_test(first, second)


def test_interrupted_study_resumes(store):
    def interrupted(seed):
        return build_pipeline(seed, KeyboardInterrupt if seed == 2 else None)

    plan = parse_study(name="resumed", random_state=1)
    with pytest.raises(KeyboardInterrupt):
        compare(plan, pipelines={"guess": interrupted}, store=store)
    resumed = compare(plan, pipelines={"guess": build_pipeline}, store=store)
    assert list_call_kinds().count("classifier") == 3
    again = compare(plan, pipelines={"guess": build_pipeline}, store=store, fresh=True)
    assert list_call_kinds().count("classifier") == 6
    assert resumed.scores.equals(again.scores)
    assert store.open_client().get_run(resumed.run_id).info.status == "FINISHED"


def test_changed_data_or_noise_invalidates_stored_fits(store):
    plans = [{}, {"noise": {"test_snr_db": 0}}, {"data": {**DATA, "length": 90}}]
    for plan in plans:
        compare(
            parse_study(seeds=[5], random_state=2, **plan),
            pipelines={"guess": build_pipeline},
            store=store,
        )
    assert list_call_kinds().count("classifier") == 3


def test_changed_skdx_code_invalidates_stored_fits(store, tmp_path, monkeypatch):
    package = tmp_path / "skdx"
    shutil.copytree(_identity._PACKAGE_DIRECTORY, package, ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(_identity, "_PACKAGE_DIRECTORY", package)
    monkeypatch.setattr(
        _identity, "_hash_installed_code", _identity._hash_installed_code.__wrapped__
    )
    plan = parse_study(seeds=[6], random_state=3)
    for appended_text, expected_fit_count in ("", 1), ("", 1), ("EDITED = True\n", 2):
        with (package / "metrics.py").open("a") as file:
            file.write(appended_text)
        compare(plan, pipelines={"guess": build_pipeline}, store=store)
        assert list_call_kinds().count("classifier") == expected_fit_count


def test_diverged_fit_is_reported_and_isolated(store):
    pipelines = {
        "bad": lambda seed: build_pipeline(seed, FloatingPointError),
        "good": build_pipeline,
    }
    result = compare(parse_study(seeds=[0]), pipelines=pipelines, store=store)
    assert result.summary["seeds"].to_list() == [0, 1]
    assert "bad, fold 0, seed 0 diverged: The loss became nan." in describe(result)


def test_fold_aggregation_and_corrected_t_test(store):
    plan = parse_study(models={"forest": FOREST}, metric="macro_f1", seeds=[0])
    plan = dataclasses.replace(
        plan, split=dataclasses.replace(plan.split, protocol="folds", n_splits=4)
    )
    result = compare(plan, pipelines={"guess": build_pipeline}, store=store)
    forest, chance = (table["macro_f1"] for _, table in result.fits.groupby("model"))
    assert result.summary["mean"].to_list() == pytest.approx([forest.mean(), chance.mean()])
    assert result.summary["p"].iloc[1] == pytest.approx(corrected_t_test(forest, chance, 1 / 3))
    plan = dataclasses.replace(plan, split=dataclasses.replace(plan.split, pool=True))
    pooled = compare(plan, store=store)
    expected = scores(*pooled.predictions["", "forest"])["macro_f1"]
    assert pooled.summary["mean"].item() == pytest.approx(expected)


def test_grid_points_are_separate_logged_models(store):
    grid = {**FOREST, "grid": {"features__n_fft": [16, 32]}, "seeds": [4]}
    result = compare(parse_study(name="grid", models={"forest": grid}), store=store)
    assert result.points["forest features__n_fft=32"] == ("forest", {"features__n_fft": 32})
    experiment = store.open_client().get_run(result.run_id).info.experiment_id
    runs = store.open_client().search_runs(
        [experiment], f"tags.`mlflow.parentRunId` = '{result.run_id}'"
    )
    logged = {run.data.params["model"]: run.data.metrics["test_accuracy"] for run in runs}
    assert logged == pytest.approx(result.summary.loc["", "mean"].to_dict())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "no models"),
        ({"models": {"f": FOREST}, "metric": "compound_accuracy"}, "No test row has a compound"),
        ({"models": {"f": FOREST}, "each": ["labels"]}, "Did you mean 'label'"),
        ({"split": {"protocol": "condition"}}, "column is required"),
        ({"split": {"protocol": "transfer"}}, "test_data"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"models": {"f": {"recipe": "forest", "gird": {}}}}, "Did you mean 'grid'"),
    ],
)
def test_invalid_settings_raise(store, table, message):
    with pytest.raises(InputError, match=message):
        compare(parse_study(**table), store=store)
