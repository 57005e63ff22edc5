"""A stub classifier that records its fits and fails on request."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_info

X, Y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2
VALIDATION = np.arange(20) >= 14
RANGE = {"clf__x": {"low": 0.0, "high": 1.0}}


class Toy(ClassifierMixin, BaseEstimator):
    """Scores `x`. Each fit appends a line in `directory`. If a file ``fit_limit`` exists there,
    fits beyond the count in it block."""

    def __init__(self, x=-1.0, behavior="fit", directory=None):
        self.x, self.behavior, self.directory = x, behavior, directory

    def fit(self, X, y, on_epoch=None):
        self.classes_ = np.unique(y)
        if self.directory:
            self._record_fit(Path(self.directory))
        if self.behavior == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.behavior == "diverge" or (
            self.behavior == "flaky" and len(self._list_own_fits()) == 1
        ):
            raise FloatingPointError("the loss is NaN")
        for epoch in (1, 2, 3):
            on_epoch(epoch, {"valid_loss": 2 - self.x + 1 / epoch})
        return self

    def predict(self, X):
        return np.zeros(len(X), dtype=int)

    def _list_own_fits(self):
        return [fit for fit in read_fits(self.directory) if fit["behavior"] == self.behavior]

    def _record_fit(self, directory):
        earlier = len(read_fits(directory))
        threads = max(pool["num_threads"] for pool in threadpool_info())
        note = {"x": self.x, "behavior": self.behavior, "pid": os.getpid(), "threads": threads}
        with (directory / "fits").open("a") as file:
            print(json.dumps(note | {"cwd": str(Path.cwd())}), file=file)
        try:
            while earlier >= int((directory / "fit_limit").read_text()):
                time.sleep(0.05)
        except FileNotFoundError:
            pass


def extract_features(X, directory):
    """Work for joblib on a large argument; it kills the first worker that takes it."""
    return joblib.Parallel()([joblib.delayed(_kill_first_worker)(np.tile(X, (50, 1)), directory)])[
        0
    ][: len(X)]


def _kill_first_worker(rows, directory):
    if not (marker := Path(directory, "killed")).exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return rows


def read_fits(directory):
    file = Path(directory, "fits")
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def get_score(estimator, X, y):
    return np.nan if estimator.behavior == "nan" else estimator.x


def run_search(directory=None, space=RANGE, X=X, **options):
    from skdx.tuning import search

    pipeline = Pipeline([("clf", Toy(directory=directory and str(directory)))])
    defaults = {"validation": VALIDATION, "scoring": get_score}
    return search(pipeline, space, X, Y, **defaults | options)


def build_command(directory, **options):
    """Return the command that runs a search in a separate process."""
    # Tests started in a shell's background would pass on their ignored SIGINT.
    restore_sigint = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    call = f"toy.run_search({str(directory)!r}, **{options!r})"
    return [sys.executable, "-c", f"{restore_sigint}; import toy; {call}"]


def wait_until(condition, timeout=240):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"The condition was not met within {timeout} s."
        time.sleep(0.05)


def load_study_records(store, name="search"):
    """The trials of the store's one study, its parent run and that run's children."""
    import optuna

    uri = store.optuna_uri
    (study,) = optuna.get_all_study_names(uri)
    trials = optuna.load_study(study_name=study, storage=uri).trials
    runs = store.open_client().search_runs([store.get_or_create_experiment(name)])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = [run for run in runs if run is not parent]
    assert {run.data.tags["mlflow.parentRunId"] for run in children} <= {parent.info.run_id}
    return trials, parent, children


def assert_study_is_complete(store, count, name="search"):
    """`count` finished trials at different points, each with one finished run."""
    trials, parent, children = load_study_records(store, name)
    assert [trial.state.name in ("COMPLETE", "PRUNED") for trial in trials] == [True] * count
    assert len({str(trial.params) for trial in trials}) == count
    assert sorted(int(run.data.tags["skdx.trial"]) for run in children) == list(range(count))
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
