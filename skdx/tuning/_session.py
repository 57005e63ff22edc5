"""An open study: sample the missing trials, run them on the workers and record them."""

import json
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, Protocol

import pandas as pd
from optuna.trial import FrozenTrial, TrialState
from sklearn.pipeline import Pipeline

from skdx import progress
from skdx.errors import InputError
from skdx.experiments import RunLogger
from skdx.tuning._result import SearchResult
from skdx.tuning._space import Space
from skdx.tuning._tracking import get_score, log_trial
from skdx.tuning._trial import STATE_NAMES, Objective, Outcome, format_params, run_trial
from skdx.tuning._trial_store import TrialStore
from skdx.tuning._workers import Workers

#: A larger number of trials is taken for a mistake.
MAX_TRIALS = 10_000
DEFAULT_TRIALS = 8


class Candidate(Protocol):
    """A model whose `space` a study searches. `cost` is as in `skdx.catalog.Recipe`."""

    space: Space
    cost: int

    def prepare_rows(self) -> None:
        """Compute, once, what all its trials share."""

    def create_objective(self, params: dict[str, Any], rivals: Sequence[FrozenTrial]) -> Objective:
        """Return a trial's objective, which may prune it against the complete trials `rivals`."""


def count_trials(trials: int | None, space_size: float, default: int = DEFAULT_TRIALS) -> int:
    """Return the study's total: `trials`, or else all points of a finite space, or `default`."""
    if trials is None:
        trials = int(space_size) if math.isfinite(space_size) else default
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(
            f"A study cannot have {trials} trials; set trials from 1 to {MAX_TRIALS}.",
            parameter="trials",
        )
    return trials


@dataclass
class Session:
    """Runs the trials of `candidates`. `best_outcome` is set if this process ran the best one."""

    trials: TrialStore
    logger: RunLogger
    workers: Workers
    candidates: Mapping[str, Candidate]
    seed: int
    best_outcome: Outcome | None = None

    def __post_init__(self) -> None:
        self._space_size = sum(candidate.space.size for candidate in self.candidates.values())
        self._is_grid = False

    def run_trials(self, trial_count: int) -> None:
        """Bring the number of finished trials up to `trial_count`, or to the size of the space."""
        total = int(min(trial_count, self._space_size))
        self._is_grid = total == self._space_size
        if total < trial_count:
            progress.log_message(
                f"The space has {total} points, so there are no more trials than that."
            )
        if finished_count := len(self.trials.list_trials(*STATE_NAMES)):
            progress.log_message(
                f"Resuming {self.trials.name}: {finished_count} of {total} trials are finished."
            )
        for model in dict.fromkeys(self._schedule_models(total)):
            self.candidates[model].prepare_rows()
        isolated_retry_count = 0
        with progress.track_stage("Trials", max(total - finished_count, 0)) as advance:
            while models := self._schedule_models(total):
                # The cheap trials finish first, so that the others can be pruned against them.
                cheap = takewhile(lambda model: not self.candidates[model].cost, models)
                models = list(cheap) or models
                try:
                    self._run_batch(models[:1] if isolated_retry_count > 0 else models, advance)
                    isolated_retry_count -= 1
                except BrokenProcessPool as error:
                    # A pool cannot tell which trial killed it, so each now runs alone.
                    interrupted = self.trials.requeue_running_trials()
                    isolated_retry_count = len(interrupted)
                    if len(interrupted) == 1:
                        cause = f"Its worker died. {' '.join(str(error).split())}"
                        outcome = Outcome(interrupted[0].number, error=cause)
                        self._record_outcome(outcome, advance, retry=True)

    def list_complete_trials(self) -> list[FrozenTrial]:
        """Return the complete trials, best first; of equal values, the lower Brier score."""
        if complete := self.trials.list_trials(TrialState.COMPLETE):
            return sorted(complete, key=_get_ranking_key)
        failed = self.trials.list_trials(TrialState.FAIL)
        raise InputError(
            f"All {len(failed)} trials failed, so there is no model to register. "
            f"The first: {failed[0].user_attrs['error']}"
        )

    def get_params(self, trial: FrozenTrial) -> dict[str, Any]:
        """Return a trial's point as arguments of ``set_params``."""
        return self.candidates[trial.user_attrs["model"]].space.get_params(trial.params)

    def tabulate_trials(self, *attribute_names: str) -> pd.DataFrame:
        """Return a row for each finished trial, with its numeric `attribute_names`."""
        keys = *attribute_names, "seconds", "error"
        return pd.DataFrame(
            {
                "number": trial.number,
                "model": trial.user_attrs["model"],
                "state": STATE_NAMES[trial.state],
                "score": get_score(trial),
                **{key: trial.user_attrs.get(key) for key in keys},
                **self.get_params(trial),
            }
            for trial in self.trials.list_trials(*STATE_NAMES)
        ).astype(dict.fromkeys(("score", *attribute_names), float))

    def create_result(
        self,
        members: Sequence[FrozenTrial],
        model: str,
        score: float,
        pipeline: Pipeline,
        table: pd.DataFrame,
    ) -> SearchResult:
        """Log the winner, which is one trial or an average of `members`, to the parent run."""
        params: dict[str, Any] = {}
        stored_params: dict[str, Any] = {}
        for trial in members:
            prefix = f"{trial.user_attrs['model']}." if len(members) > 1 else ""
            params |= {prefix + name: value for name, value in self.get_params(trial).items()}
            stored_params |= {prefix + name: value for name, value in trial.params.items()}
        tags = {"best_trial": members[0].number, "best_model": model}
        tags["best_params"] = json.dumps(stored_params)
        self.logger.log_results({"validation_score": score}, tags)
        return SearchResult(
            pipeline=pipeline,
            model=model,
            params=params,
            score=float(score),
            number=members[0].number,
            trials=table,
            untried=self._space_size - len(table),
            curves=max((trial.user_attrs["curves"] for trial in members), key=bool),
            study=self.trials.name,
            run_id=self.logger.run_id,
        )

    def _schedule_models(self, total: int) -> list[str]:
        """Return the model of each remaining trial.

        Interrupted trials come first. Then the models take turns, in each round by cost.
        """
        queued = [t.user_attrs["model"] for t in self.trials.list_trials(TrialState.WAITING)]
        counts = Counter(trial.user_attrs["model"] for trial in self.trials.list_trials())
        turns = []
        for _ in range(total - counts.total()):
            available = (name for name, c in self.candidates.items() if counts[name] < c.space.size)
            model = min(available, key=counts.__getitem__)
            turns.append((counts[model], self.candidates[model].cost, model))
            counts[model] += 1
        queued += [model for *_, model in sorted(turns, key=lambda turn: turn[:2])]
        return queued[: max(total - len(self.trials.list_trials(*STATE_NAMES)), 0)]

    def _run_batch(self, models: Sequence[str], advance: Callable[[int], None]) -> None:
        stopped = threading.Event()

        def generate_tasks() -> Iterator[Callable[[], Outcome]]:
            queued = self.trials.list_trials(TrialState.WAITING)
            for index, model in enumerate(models):
                candidate = self.candidates[model]
                with self.trials.lock:
                    if stopped.is_set():
                        return
                    if index < len(queued):
                        trial = self.trials.set_state(queued[index].number, TrialState.RUNNING)
                    else:
                        earlier = self.trials.list_trials(model=model)
                        point = candidate.space.propose_point(earlier, self.seed)
                        trial = self.trials.add_trial(model, point, candidate.space.distributions)
                # A grid is run for the score of every point, so it is not pruned.
                rivals = [] if self._is_grid else self.trials.list_trials(TrialState.COMPLETE)
                objective = candidate.create_objective(self.get_params(trial), rivals)
                yield partial(run_trial, trial.number, objective)

        try:
            with self.workers.run_tasks(generate_tasks(), len(models)) as outcomes:
                for outcome in outcomes:
                    self._record_outcome(outcome, advance, retry=self._is_grid)
        finally:
            stopped.set()

    def _record_outcome(
        self, outcome: Outcome, advance: Callable[[int], None], retry: bool
    ) -> None:
        was_retried = self.trials.list_trials()[outcome.number].user_attrs.get("retried")
        if outcome.state == TrialState.FAIL and retry and not was_retried:
            self.trials.set_state(outcome.number, TrialState.WAITING, retried=True)
            return
        trial = self.trials.finish_trial(outcome)
        log_trial(self.logger, trial)
        if trial.value is not None and self.list_complete_trials()[0].number == trial.number:
            self.best_outcome = outcome
        progress.log_message(_format_trial(trial))
        advance(1)


def _get_ranking_key(trial: FrozenTrial) -> tuple[float, float]:
    brier = trial.user_attrs["brier"]
    return -trial.values[0], math.inf if brier is None else brier


def _format_trial(trial: FrozenTrial) -> str:
    attributes = trial.user_attrs
    point = f"{attributes['model']} {format_params(trial.params)}".strip()
    if trial.state == TrialState.FAIL:
        return f"  trial {trial.number:<3} failed  {point}: {attributes['error']}"
    result = "pruned" if trial.value is None else f"{get_score(trial):.4f}"
    return f"  trial {trial.number:<3} {result}  {point} ({attributes['seconds']:.0f} s)"
