"""One trial. It reads no file and no database, so any worker can run or repeat it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skdx.experiments import Steps

STATE_NAMES = {
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
}


@dataclass
class Outcome:
    """How a trial ended. Optuna maximizes `value`, and stores `attributes` with it."""

    number: int
    state: TrialState = TrialState.FAIL
    value: float | None = None
    error: str = ""
    started: float = field(default_factory=time.time)
    seconds: float = 0.0
    attributes: dict[str, Any] = field(default_factory=lambda: {"brier": None, "curves": []})
    pipeline: Pipeline | None = None


#: Returns a trial's value and fills in its outcome, or raises ``optuna.TrialPruned``.
Objective = Callable[[Outcome], float]


def run_trial(number: int, objective: Objective) -> Outcome:
    """Evaluate `objective`; an exception fails this trial alone."""
    outcome = Outcome(number)
    try:
        outcome.value, outcome.state = objective(outcome), TrialState.COMPLETE
    except optuna.TrialPruned:
        outcome.state = TrialState.PRUNED
    except OSError:
        raise  # a full disk is not caused by the parameters, so the trial must stay queued
    except Exception as error:
        outcome.error = " ".join(f"{type(error).__name__}: {error}".split())[:1000]
    outcome.seconds = time.time() - outcome.started
    return outcome


def configure_steps(steps: Steps, params: Mapping[str, Any]) -> Steps:
    """Return clones of `steps` with `params` set."""
    return clone(Pipeline(steps)).set_params(**clone(dict(params), safe=False)).steps


def compute_intermediate_values(attributes: Mapping[str, Any]) -> dict[int, float]:
    """Return the first fold's Brier score, or else the lowest validation loss up to each epoch.

    Both are negated, because studies maximize.
    """
    if "first_fold_brier" in attributes:
        return {0: -attributes["first_fold_brier"]}
    records = [record for record in attributes.get("curves", []) if "valid_loss" in record]
    lowest = np.fmin.accumulate([record["valid_loss"] for record in records])
    return {int(r["epoch"]): -float(loss) for r, loss in zip(records, lowest, strict=True)}


def format_params(params: Mapping[str, Any]) -> str:
    """Format parameters as ``alpha=0.15, batch_size=32``."""
    return ", ".join(
        f"{name.replace('clf__', '')}={format(value, '.3g' if isinstance(value, float) else '')}"
        for name, value in params.items()
    )
