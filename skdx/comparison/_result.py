"""From fits to tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skdx import metrics
from skdx.comparison._significance import corrected_t_test, welch_test
from skdx.datasets import WindowSet
from skdx.experiments import Fold, Study
from skdx.windows import concatenate_rows

_KEY = ["subset", "model"]


@dataclass(frozen=True)
class FitRecord:
    """What is stored of one Pipeline fitted on one fold. If it diverged, only `error`.

    `seconds` (of CPU time) and `size` (bytes, pickled) include the steps shared with other fits.
    """

    predicted: list[Any] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    validation_scores: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    seconds: float | None = None
    size: int | None = None
    n_parameters: int | None = None
    error: str | None = None


class Trial(NamedTuple):
    """One fit, with its fold, model and seed."""

    fold: Fold
    model: str
    seed: int
    fit: FitRecord

    @property
    def title(self) -> str:
        parts = self.model, self.fold.subset, f"fold {self.fold.number}", f"seed {self.seed}"
        return ", ".join(filter(None, parts))


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The outcome of a study. ``subset`` is empty unless the study has ``each``.

    Attributes
    ----------
    study : Study
    data : WindowSet
    notes : list of str
        How the data was split, and which fits diverged.
    summary : DataFrame
        Indexed by ``subset`` and ``model``. Of the study's metric: ``mean`` and ``std`` over the
        ``seeds`` that finished; ``p``, against the first model; ``validation``, its mean on the
        validation rows; ``low`` and ``high``, a 95% interval of the pooled predictions;
        and ``per_recording``, with one diagnosis a recording. Then the means
        of all `skdx.metrics.scores`, and a fit's CPU ``seconds``, ``size`` in bytes and
        ``n_parameters``.
    test : str
        The name of the significance test.
    scores : DataFrame
        ``subset``, ``model``, ``seed`` and every score: the mean over the folds, or pooled.
    fits : DataFrame
        The same for each ``fold``, with its cost and ``error``.
    fault_scores : DataFrame
        Precision, recall, F1 and support by ``subset``, ``model`` and ``fault``; means over seeds.
    points : dict
        For each model that is a point of a grid, ``(name in the study, {parameter: value})``.
    predictions, curves : dict
        By ``(subset, model)``, for its first seed: ``(y_true, y_pred)`` over all folds, and the
        first fold's record of each epoch.
    run_id : str
        The parent run in MLflow.
    """

    study: Study
    data: WindowSet
    notes: list[str]
    summary: pd.DataFrame
    test: str
    scores: pd.DataFrame
    fits: pd.DataFrame
    fault_scores: pd.DataFrame
    points: dict[str, tuple[str, dict[str, Any]]]
    predictions: dict[tuple[str, str], tuple[Any, np.ndarray]]
    curves: dict[tuple[str, str], list[dict[str, float]]]
    run_id: str


def summarize_trials(study: Study, trials: Sequence[Trial]) -> dict[str, Any]:
    """Return the tables of a `Comparison`. The first trial is of the reference model."""
    fits = pd.DataFrame([_build_fit_row(trial, study.metric) for trial in trials])
    rows, faults = [], {}
    intervals: list[dict[str, float]] = []
    predictions: dict[Any, Any] = {}
    curves: dict[Any, Any] = {}
    for key, table in fits.groupby([*_KEY, "seed"], sort=False):
        row = dict(zip([*_KEY, "seed"], key, strict=True))
        if table["error"].notna().any():
            rows.append(row | {study.metric: np.nan})
            intervals.append({})
            continue
        repeat = [trials[number] for number in table.index]
        true, predicted, groups = _pool_predictions(repeat)
        pooled = metrics.score_intervals(true, predicted, groups)
        score = pooled["window"] if study.split.pool else table[pooled.index].mean()
        rows.append(row | score.to_dict())
        intervals.append(
            pooled.loc[study.metric, ["window_low", "window_high", "recording"]].to_dict()
        )
        faults[key] = metrics.fault_scores(true, predicted)
        predictions.setdefault(key[:2], (true, predicted))
        curves.setdefault(key[:2], repeat[0].fit.history)
    scores = pd.DataFrame(rows)
    by_model = scores.drop(columns="seed").groupby(_KEY, sort=False)
    bounds = pd.DataFrame(
        intervals, columns=["window_low", "window_high", "recording"], dtype=float
    )
    bounds.columns = ["low", "high", "per_recording"]
    costs = ["validation", "seconds", "size", "n_parameters"]
    summary = pd.concat(
        [
            by_model[study.metric].agg(mean="mean", std="std", seeds="count"),
            bounds.join(scores[_KEY]).groupby(_KEY, sort=False).mean(),
            by_model.mean(),
            fits.astype(dict.fromkeys(costs, float)).groupby(_KEY, sort=False)[costs].mean(),
        ],
        axis=1,
    )
    has_folds = fits["fold"].max() > 0
    summary.insert(
        3, "p", [_compute_p_value(fits, key, study.metric, has_folds) for key in summary.index]
    )
    per_fault = pd.DataFrame()
    if faults:
        per_fault = pd.concat(faults, names=[*_KEY, "seed"])
        per_fault = per_fault.groupby([*_KEY, "fault"], sort=False).mean()
    return {
        "summary": summary,
        "test": "corrected resampled t-test over folds"
        if has_folds
        else "Welch's t-test over seeds",
        "scores": scores,
        "fits": fits,
        "fault_scores": per_fault,
        "predictions": predictions,
        "curves": curves,
    }


def _build_fit_row(trial: Trial, metric: str) -> dict[str, Any]:
    fold, fit = trial.fold, trial.fit
    return {
        "subset": fold.subset,
        "model": trial.model,
        "seed": trial.seed,
        "fold": fold.number,
        metric: np.nan,
        **fit.scores,
        "validation": fit.validation_scores.get(metric),
        "n_train": len(fold.split.train) + len(fold.split.validation),
        "n_test": len(fold.split.test),
        "seconds": fit.seconds,
        "size": fit.size,
        "n_parameters": fit.n_parameters,
        "error": fit.error,
    }


def _pool_predictions(trials: Sequence[Trial]) -> tuple[Any, np.ndarray, np.ndarray]:
    _, targets, groups = zip(*(trial.fold.get_test_rows() for trial in trials), strict=True)
    predicted = np.concatenate([trial.fit.predicted for trial in trials])
    return concatenate_rows(*targets), predicted, np.concatenate(groups)


def _compute_p_value(
    fits: pd.DataFrame, key: tuple[str, str], metric: str, has_folds: bool
) -> float:
    subset, model = key
    fits, first = fits[fits["subset"] == subset], fits["model"].iloc[0]
    if model == first:
        return np.nan
    pair = [fits[fits["model"] == name] for name in (first, model)]
    if not has_folds:
        return welch_test(*(table[metric].dropna() for table in pair))
    # Seeds reuse the folds, so they add no independent differences.
    means = pd.concat([table.groupby("fold")[metric].mean() for table in pair], axis=1).dropna()
    ratio = (fits["n_test"] / fits["n_train"]).mean()
    return corrected_t_test(means.iloc[:, 0], means.iloc[:, 1], ratio)
