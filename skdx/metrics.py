"""Scores of a diagnosis, per window and per recording.

``y_true`` and ``y_pred`` are both 1-D labels or both 2-D indicators, where the columns of a
DataFrame name the faults.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skdx.errors import InputError
from skdx.labels import NORMAL, is_healthy, to_labels

__all__ = ["confusion", "fault_scores", "row_labels", "score_intervals", "scores"]


def row_labels(y: ArrayLike) -> np.ndarray:
    """One label per row: 1-D labels as they are, an indicator's rows as ``a+b`` or ``normal``."""
    return to_labels(y) if np.ndim(y) == 2 else np.asarray(y)


def scores(y_true: ArrayLike, y_pred: ArrayLike) -> dict[str, float]:
    """Return every summary score.

    Returns
    -------
    dict
        ``accuracy``
            The fraction of rows that are entirely correct; for indicators, also ``exact_match``.
        ``balanced_accuracy``
            Its mean over the true labels, each combination of faults being one label.
        ``macro_recall``, ``macro_f1``, ``micro_f1``
            Over the classes, or over the faults of an indicator. One that is neither present nor
            predicted is left out.
        ``compound_accuracy``
            The accuracy on rows with two faults or more, if there are any.
        ``missed_rate``, ``false_alarm_rate``
            The fraction of faulty rows predicted as normal, and of normal rows predicted as faulty,
            where there are such rows. ``healthy`` and its other usual names count as ``normal``.

    Examples
    --------
    >>> result = scores(["normal", "wear", "wear", "crack"], ["normal", "wear", "normal", "crack"])
    >>> result["accuracy"], round(result["missed_rate"], 2)
    (0.75, 0.33)
    """
    ratios = _Predictions(y_true, y_pred).build_ratios()
    return {name: terms.compute_score() for name, terms in ratios.items()}


def fault_scores(y_true: ArrayLike, y_pred: ArrayLike) -> pd.DataFrame:
    """``precision``, ``recall``, ``f1`` and ``support`` of each class or fault; NaN for 0 / 0."""
    predictions = _Predictions(y_true, y_pred)
    true, predicted = predictions.true, predictions.predicted
    true_positives, support, predicted_count = (true & predicted).sum(), true.sum(), predicted.sum()
    return pd.DataFrame(
        {
            "precision": true_positives / predicted_count,
            "recall": true_positives / support,
            "f1": 2 * true_positives / (support + predicted_count),
            "support": support,
        }
    ).rename_axis("fault")


def confusion(y_true: ArrayLike, y_pred: ArrayLike) -> pd.DataFrame:
    """Row counts by true label (index) and predicted label (columns), as a square table."""
    predictions = _Predictions(y_true, y_pred)
    table = pd.crosstab(
        predictions.true_labels,
        predictions.predicted_labels,
        rownames=["true"],
        colnames=["predicted"],
    )
    labels = table.index.union(table.columns).to_list()
    return table.reindex(index=labels, columns=labels, fill_value=0)


def score_intervals(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    groups: ArrayLike,
    *,
    level: float = 0.95,
    n_resamples: int = 1000,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Return `scores` per window and per recording, with confidence intervals.

    The errors within one recording are correlated, so the recording is the sampling unit. The
    interval is a Bayesian bootstrap over recordings, with one pseudo-recording added: all wrong for
    the pessimistic bound, and all correct for the optimistic one. For the accuracy per recording,
    this is the Clopper-Pearson interval. It is wide for few recordings, also if all are correct.

    Parameters
    ----------
    groups : array (n_windows,)
        Each window's recording, or a larger independent unit such as its specimen. A recording's
        diagnosis is the most frequent prediction for its windows.
    level : float
        The confidence level.

    Returns
    -------
    DataFrame
        A row per score; columns ``window``, ``window_low``, ``window_high``, ``recording``,
        ``recording_low`` and ``recording_high``. The bounds are NaN for a single recording.

    Examples
    --------
    >>> table = score_intervals(["a", "b"], ["a", "b"], groups=[0, 1])
    >>> bool(table.loc["accuracy", "window_low"] < 0.2)
    True
    """
    predictions = _Predictions(y_true, y_pred)
    codes, unique_groups = pd.factorize(np.asarray(groups), use_na_sentinel=False)
    if len(codes) != len(predictions.true):
        reason = f"groups has {len(codes)} rows but y_true has {len(predictions.true)}."
        raise InputError(reason, parameter="groups")
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, not {level}.", parameter="level")
    # Exponential weights are Dirichlet weights up to a factor, which cancels in every ratio.
    rng = np.random.default_rng(random_state)
    weights = rng.exponential(size=(n_resamples, len(unique_groups) + 1))
    units = {"window": np.arange(len(codes)), "recording": predictions.select_majority_rows(codes)}
    table: dict[str, dict[str, float]] = {}
    for unit, rows in units.items():
        for name, ratios in predictions.build_ratios(rows).items():
            score = ratios.compute_score()
            low, high = ratios.compute_interval(codes[rows], weights, level)
            bounds = np.minimum(low, score), np.maximum(high, score)
            columns = unit, f"{unit}_low", f"{unit}_high"
            table.setdefault(name, {}).update(zip(columns, (score, *bounds), strict=True))
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("score")


class _Ratios(NamedTuple):
    """A score as the mean over columns of ``numerator.sum(0) / denominator.sum(0)``.

    Each array has a row per prediction.
    """

    numerator: np.ndarray
    denominator: np.ndarray

    def compute_score(self) -> float:
        totals = self.denominator.sum(axis=0)
        ratios = self.numerator.sum(axis=0)[totals > 0] / totals[totals > 0]
        # With no fault present and none predicted, there is no error.
        return float(ratios.mean()) if len(ratios) else 1.0

    def compute_interval(self, codes: np.ndarray, weights: np.ndarray, level: float) -> list[float]:
        """`weights` has a row per draw and a column per group, the pseudo-group's last."""
        if codes.max() == 0:
            return [np.nan, np.nan]
        columns = self.denominator.any(axis=0)
        if not columns.any():
            return [0.0, 1.0]
        numerator, denominator = (
            pd.DataFrame(array[:, columns], dtype=float).groupby(codes).sum().to_numpy()
            for array in self
        )
        # Normalize each column and pool them. A mean of resampled ratios would give no variance to
        # a class that has one group.
        totals = denominator.sum(axis=0)
        pooled_numerator = weights[:, :-1] @ (numerator / totals).sum(axis=1)
        group_sizes = (denominator / totals).sum(axis=1)
        # With the size-weighted mean size, a class with few groups widens the interval.
        pseudo = weights[:, -1] * np.average(group_sizes, weights=group_sizes)
        pooled_denominator = weights[:, :-1] @ group_sizes + pseudo
        return [
            np.quantile(pooled_numerator / pooled_denominator, (1 - level) / 2),
            np.quantile((pooled_numerator + pseudo) / pooled_denominator, (1 + level) / 2),
        ]


class _Predictions:
    """Truth and prediction, each as labels and as a Boolean table of classes or faults."""

    def __init__(self, y_true: Any, y_pred: Any) -> None:
        if np.shape(y_true) != np.shape(y_pred) or np.ndim(y_true) not in (1, 2) or not len(y_true):
            raise InputError(
                f"y_true has shape {np.shape(y_true)} and y_pred {np.shape(y_pred)}; give two "
                "label arrays or two indicators of one shape, with at least one row.",
                parameter="y_pred",
            )
        self.multilabel = np.ndim(y_true) == 2
        if self.multilabel:
            self.true, self.predicted = _align_indicators(y_true, y_pred)
            labels = np.concatenate([to_labels(self.true), to_labels(self.predicted)])
        else:
            labels = _merge_healthy_names(np.concatenate([y_true, y_pred], dtype=object))
            table = pd.get_dummies(labels)
            self.true = table[: len(y_true)]
            self.predicted = table[len(y_true) :].reset_index(drop=True)
        self.true_labels, self.predicted_labels = np.split(labels, 2)

    def select_majority_rows(self, recordings: np.ndarray) -> np.ndarray:
        """Return, for each recording and true label, a row with its most frequent prediction."""
        rows = pd.DataFrame(
            {"recording": recordings, "true": self.true_labels, "predicted": self.predicted_labels}
        )
        rows["votes"] = rows.groupby(list(rows)).transform("size")
        return rows.groupby(["recording", "true"])["votes"].idxmax().to_numpy()

    def build_ratios(self, rows: np.ndarray | slice = slice(None)) -> dict[str, _Ratios]:
        """Return the terms of each score that is defined for these predictions."""

        def build_fraction(event: np.ndarray, condition: np.ndarray) -> _Ratios:
            condition = condition[rows].reshape(len(event[rows]), -1)
            return _Ratios(event[rows, np.newaxis] & condition, condition)

        true, predicted = (table.to_numpy(int)[rows] for table in (self.true, self.predicted))
        is_correct = (self.true == self.predicted).all(axis=1).to_numpy()
        f1 = _Ratios(2 * true * predicted, true + predicted)
        ratios = {
            "accuracy": build_fraction(is_correct, np.ones_like(is_correct)),
            "balanced_accuracy": build_fraction(
                is_correct, pd.get_dummies(self.true_labels).to_numpy()
            ),
            "macro_recall": _Ratios(true * predicted, true),
            "macro_f1": f1,
            "micro_f1": _Ratios(*(array.sum(axis=1, keepdims=True) for array in f1)),
        }
        is_normal, is_called_normal = map(_mask_healthy, (self.true_labels, self.predicted_labels))
        if self.multilabel:
            ratios["exact_match"] = ratios["accuracy"]
            is_compound = self.true.sum(axis=1).to_numpy() > 1
        else:
            is_compound = np.array(["+" in str(label).strip("+") for label in self.true_labels])
        conditional = {"compound_accuracy": (is_correct, is_compound)}
        if self.multilabel or is_normal.any() or is_called_normal.any():
            conditional["missed_rate"] = (is_called_normal, ~is_normal)
            conditional["false_alarm_rate"] = (~is_called_normal, is_normal)
        return ratios | {
            name: build_fraction(event, condition)
            for name, (event, condition) in conditional.items()
            if condition.any()
        }


def _align_indicators(y_true: Any, y_pred: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    names = next((y.columns for y in (y_true, y_pred) if isinstance(y, pd.DataFrame)), None)
    tables = [pd.DataFrame(y, columns=names).reset_index(drop=True) for y in (y_true, y_pred)]
    if not all(table.isin([0, 1]).all(axis=None) for table in tables):
        raise InputError(
            "Indicators hold only 0 and 1, for the same faults; pass the output of predict, not "
            "of predict_proba.",
            parameter="y_pred",
        )
    is_fault = ~_mask_healthy(tables[0].columns)
    return tables[0].loc[:, is_fault].astype(bool), tables[1].loc[:, is_fault].astype(bool)


def _mask_healthy(labels: Any) -> np.ndarray:
    codes, unique_labels = pd.factorize(labels, use_na_sentinel=False)
    return np.array([is_healthy(label) for label in unique_labels], dtype=bool)[codes]


def _merge_healthy_names(labels: np.ndarray) -> np.ndarray:
    """Replace the names of the healthy class by ``normal``, if there are several."""
    is_normal = _mask_healthy(labels)
    return np.where(is_normal, NORMAL, labels) if len(set(labels[is_normal])) > 1 else labels
