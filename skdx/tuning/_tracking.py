"""Mirror a study's trials in MLflow, and complete that copy after an interruption."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import optuna
import sqlalchemy
from mlflow.exceptions import MlflowException
from optuna.trial import FrozenTrial, TrialState

from skdx.experiments import RunLogger, hash_content
from skdx.registry import Store, redact
from skdx.tuning._trial import STATE_NAMES
from skdx.tuning._trial_store import TrialStore, get_database_url, open_trial_store


@contextmanager
def open_study(
    store: Store, name: str, identity: object, run_params: Mapping[str, Any]
) -> Iterator[tuple[TrialStore, RunLogger]]:
    """Open the study that `identity` and `run_params` define; any change makes a new study."""
    url = get_database_url(store)
    study_name = f"{name}-{hash_content((identity, run_params))[:10]}"
    try:
        with (
            open_trial_store(url, study_name) as trials,
            RunLogger(store, name, study_name, trials.get_attribute("id"), run_params) as logger,
        ):
            _synchronize_runs(logger, trials)
            try:
                yield trials, logger
            except BaseException:
                trials.requeue_running_trials()
                _synchronize_runs(logger, trials)
                raise
    except (
        optuna.exceptions.StorageInternalError,
        sqlalchemy.exc.SQLAlchemyError,
        sqlite3.Error,
        MlflowException,
    ) as error:
        cause: BaseException = error
        while inner := getattr(cause, "orig", None) or cause.__cause__:
            cause = inner
        # Not chained, because the original may quote a URL with its password.
        raise OSError(
            f"The store cannot be used: {' '.join(map(redact, str(cause).split()))[:500]}. Check "
            "its free space and its server, then run the same command: finished trials are kept."
        ) from None


def log_trial(logger: RunLogger, trial: FrozenTrial) -> None:
    """Log a finished trial as a child run."""
    attributes = trial.user_attrs
    tags = {"skdx.trial": str(trial.number), "skdx.state": STATE_NAMES[trial.state]}
    logger.log_child_run(
        f"trial {trial.number}",
        {"model": attributes["model"], **trial.params},
        {"validation_score": get_score(trial), "validation_brier": attributes["brier"]},
        attributes["curves"],
        tags | ({"skdx.error": attributes["error"]} if attributes["error"] else {}),
        failed=trial.state == TrialState.FAIL,
        interval=(attributes["started"], attributes["started"] + attributes["seconds"]),
    )


def get_score(trial: FrozenTrial) -> float | None:
    """Return the score to display. `tune` stores it beside the value, which is a loss."""
    return trial.user_attrs.get("score", trial.value)


def _synchronize_runs(logger: RunLogger, trials: TrialStore) -> None:
    """Give every finished trial exactly one finished run."""
    logged_numbers = set()
    for run in logger.search_runs(f"tags.`mlflow.parentRunId` = '{logger.run_id}'"):
        if run.info.status == "RUNNING":
            logger.client.set_terminated(run.info.run_id, "KILLED")
        if run.info.status in ("RUNNING", "KILLED"):
            logger.client.delete_run(run.info.run_id)
        else:
            logged_numbers.add(run.data.tags.get("skdx.trial"))
    for trial in trials.list_trials(*STATE_NAMES):
        if str(trial.number) not in logged_numbers:
            log_trial(logger, trial)
