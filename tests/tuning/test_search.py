import mlflow
import numpy as np
import pandas as pd
import pytest
import sklearn
import toy
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skdx.errors import InputError
from skdx.tuning import Range, search


def run_search(*arguments, **options):
    return toy.run_search(*arguments, workers=1, **options)


def test_resumed_study_equals_uninterrupted_study(store, tmp_path):
    for trials in (2, 6, 8, 8):
        resumed = run_search(tmp_path, trials=trials)
    toy.assert_study_is_complete(store, 8)
    unbroken = run_search(trials=8, name="unbroken")
    columns = ["state", "clf__x"]
    pd.testing.assert_frame_equal(resumed.trials[columns], unbroken.trials[columns])
    assert resumed.pipeline["clf"].x == resumed.score == resumed.trials["clf__x"].max()


def test_child_runs_log_curves_data_hash_and_seed(store):
    result = run_search(trials=2, random_state=7)
    _, parent, children = toy.load_study_records(store)
    assert parent.data.metrics["validation_score"] == result.score
    for child in children:
        assert child.data.params["seed"] == "7"
        assert child.data.params["data_hash"] == parent.data.params["data_hash"]
        x = float(child.data.params["clf__x"])
        curve = store.open_client().get_metric_history(child.info.run_id, "valid_loss")
        assert {m.step: m.value for m in curve} == {n: 2 - x + 1 / n for n in (1, 2, 3)}


def test_median_pruning_is_disabled_for_grids(store):
    trials = run_search(trials=8).trials
    for number, trial in trials.iterrows():
        earlier = trials["score"][:number].dropna()
        behind = len(earlier) >= 2 and trial["clf__x"] < earlier.median()
        assert trial["state"] == ("pruned" if behind else "complete")
    assert set(trials["state"]) == {"pruned", "complete"}
    grid = run_search(space={"clf__x": Range(0.1, 0.6, step=0.1)}, trials=50)
    assert sorted(grid.trials["score"]) == pytest.approx(np.arange(1, 7) / 10)
    assert grid.untried == 0


def test_changed_inputs_create_new_study(store):
    changes = [
        {},
        {"X": toy.X + 1},
        {"validation": np.arange(20) >= 12},
        {"space": {"clf__x": Range(0.0, 2.0)}},
        {"space": {"clf__x": [0.1, 0.2]}},
        {"space": {"clf__x": [0.1, 0.3]}},
        {"scoring": "accuracy"},
        {"random_state": 1},
    ]
    studies = [run_search(trials=1, **change).study for change in changes]
    assert len(set(studies)) == len(changes)
    assert run_search(trials=1).study == studies[0]


def test_grid_retries_failed_trials_once(store, tmp_path):
    result = run_search(tmp_path, {"clf__behavior": ["fit", "diverge", "nan", "flaky"]})
    errors = dict(zip(result.holes["clf__behavior"], result.holes["error"], strict=True))
    assert errors == {
        "diverge": "FloatingPointError: the loss is NaN",
        "nan": "FloatingPointError: the validation score is nan.",
    }
    statuses = {
        run.data.params["clf__behavior"]: run.info.status
        for run in toy.load_study_records(store)[2]
    }
    assert statuses == {
        "fit": "FINISHED",
        "flaky": "FINISHED",
        "diverge": "FAILED",
        "nan": "FAILED",
    }
    assert run_search(space={"clf__x": [1, 2, 3, 4, 5]}, trials=2).untried == 3


def test_study_with_only_failed_trials_raises_and_restarts(store, tmp_path):
    space = toy.RANGE | {"clf__behavior": ["flaky"]}
    with pytest.raises(InputError, match=r"All 1 trials failed.*the loss is NaN"):
        run_search(tmp_path, space, trials=1)
    assert toy.load_study_records(store)[1].info.status == "FAILED"
    assert run_search(tmp_path, space, trials=1).holes.empty


def test_active_mlflow_run_is_unchanged(store, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri)
    with mlflow.start_run(experiment_id=store.get_or_create_experiment("mine")) as mine:
        run_search(trials=2)
        assert mlflow.active_run().info.run_id == mine.info.run_id
        (now,) = store.open_client().search_runs([store.get_or_create_experiment("mine")])
        assert (now.info.status, now.data.params, now.data.metrics) == ("RUNNING", {}, {})
    toy.assert_study_is_complete(store, 2)


@pytest.mark.parametrize(
    ("uri", "reason"),
    [
        ("sqlite:///mlruns/mlflow.db", "cannot share the database.*schema version"),
        ("mysql://ada:s3cret@127.0.0.1/optuna", "must be sqlite"),
        ("postgresql://ada:s3@cret@127.0.0.1/optuna", "written as %40"),
        ("postgresql://ada:s3cret/optuna", "must be sqlite"),
        ("ada:s3cret@127.0.0.1", "must be sqlite"),
    ],
)
def test_invalid_database_uri_error_omits_password(uri, reason, monkeypatch):
    monkeypatch.setenv("SKDX_OPTUNA_URI", uri)
    with pytest.raises(InputError, match=reason) as caught:
        run_search()
    assert "cret" not in str(caught.value)


@pytest.mark.parametrize("routing", [False, True])
def test_search_accepts_step_choices_and_lambdas(store, routing):
    X, y = load_iris(return_X_y=True, as_frame=True)
    steps = [("log", FunctionTransformer(lambda X: np.log(X))), ("reduce", PCA()), ("model", None)]
    pipeline = Pipeline(steps).set_params(model=LogisticRegression())
    space = {
        "reduce": ["passthrough", PCA(2)],
        "model": (LogisticRegression(), KNeighborsClassifier()),
    }
    with sklearn.config_context(enable_metadata_routing=routing):
        first = search(pipeline, space, X, y, trials=2, workers=1)
        result = search(pipeline, space, X, y, workers=1)
    assert (result.study, len(result.trials)) == (first.study, 4)
    assert result.pipeline.score(X, y) > 0.85
    assert not hasattr(pipeline["model"], "coef_")
    assert not hasattr(space["model"][0], "coef_")


class RecordingScaler(StandardScaler):
    seen = ()

    def fit(self, X, y=None, groups=None):
        type(self).seen += (set(groups),)
        return super().fit(X)


def test_unsearched_steps_are_fitted_once_on_training_groups(store):
    groups = np.arange(60) // 6
    X, y = groups[:, None] + 0.0, groups % 2
    pipeline = Pipeline(
        [("once", RecordingScaler()), ("each", RecordingScaler()), ("clf", LogisticRegression())]
    )
    result = search(pipeline, {"each__with_std": [True, False]}, X, y, groups=groups, workers=1)
    assert len(RecordingScaler.seen) == 3
    assert all(seen == RecordingScaler.seen[0] and len(seen) == 8 for seen in RecordingScaler.seen)
    assert result.pipeline["once"].mean_ == pytest.approx(np.mean(list(RecordingScaler.seen[0])))


def test_brier_score_breaks_ties(store):
    X, y = np.array([[-1.0], [1.0]] * 10), np.array(["a", "b"] * 10)
    space = {"logisticregression__alpha": [1.0, 0.01, 100.0]}
    result = search(make_pipeline(LogisticRegression()), space, X, y, workers=1)
    assert set(result.trials["score"]) == {1.0}
    assert result.params == {"logisticregression__alpha": 0.01}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"clf__xx": [1]}}, "Did you mean 'clf__x'"),
        ({"space": {"clf__x": 0.5}}, "give a list of choices"),
        ({"space": {"clf__x": []}}, "give a list of choices"),
        ({"space": {"clf__x": [1, 1]}}, "twice"),
        ({"space": {"clf__x": {"low": 2, "high": 1}}}, "must be below"),
        ({"space": {"clf__x": {"low": 0, "hihg": 1}}}, "Did you mean 'high'"),
        ({"space": {"clf__x": {"low": 0, "high": 1, "log": True}}}, "positive low"),
        ({"space": {"clf__x": Range(0, 10**9)}}, "set trials from 1 to"),
        ({"trials": 0}, "set trials from 1 to"),
        ({"workers": 0}, "1 or more"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "not both"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"validation": np.arange(20)}, "True or False"),
        ({"validation": np.ones(20, bool)}, "n_train=0, n_validation=20"),
        ({"X": toy.X[:5]}, "X has 5 rows but y has 20"),
    ],
)
def test_invalid_arguments_raise_before_store_creation(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        toy.run_search(**options)
    assert not (tmp_path / "mlruns").exists()
