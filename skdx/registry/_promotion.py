"""The promotion rule: compare a new version with the champion on data that neither has seen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from skdx.datasets import WindowSet
from skdx.errors import InputError
from skdx.inference import Model, ModelCard, compare_labels
from skdx.labels import NORMAL, normalize_label, split_label
from skdx.registry._out_of_fold import OutOfFoldSummary


class Comparison(NamedTuple):
    """The balanced accuracies of two models on the same signals."""

    new_score: float
    champion_score: float
    signal_count: int
    recording_count: int


def compare_models(
    new: Model,
    champion: Model,
    data: object,
    *,
    new_diagnoses: pd.Series | None = None,
    champion_summary: OutOfFoldSummary | None = None,
) -> Comparison:
    """Score both models, or raise an `InputError` that says why the scores would decide nothing.

    Parameters
    ----------
    data : WindowSet
        The validation windows; with `new_diagnoses`, the training windows of `new`.
    new_diagnoses : Series, optional
        The out-of-fold diagnoses of `new`, indexed by row of `data`.
    champion_summary : OutOfFoldSummary, optional
        Supplies the champion's results on recordings that it was trained on.
    """
    if new.card.one_class or champion.card.one_class:
        raise InputError("A one-class model has no fault labels to score.")
    required_labels = _get_required_labels(champion.card)
    if missing := _find_missing_labels(new.card, champion.card):
        raise InputError(f"The new version lacks the champion's label(s) {', '.join(missing)}.")
    if not isinstance(data, WindowSet):
        raise InputError(
            "A comparison needs validation=, or train= with out_of_fold=, as a WindowSet; "
            f"got {type(data).__name__}.",
            parameter="validation",
        )
    if new_diagnoses is None:
        held_out, new_correct = _find_unseen_rows(new, data, "The new version"), None
    else:
        held_out = np.isin(np.arange(len(data)), new_diagnoses.index)
        new_correct = np.zeros(len(data))
        new_correct[new_diagnoses.index] = compare_labels(
            new_diagnoses.to_numpy(), data.y[new_diagnoses.index]
        )
    unseen = _find_unseen_rows(champion, data, "The champion")
    tables = [_score_signals(new, champion, data, held_out & unseen, new_correct)]
    if champion_summary and new_correct is not None:
        accuracy = champion_summary.compute_accuracy(data)
        rows = np.flatnonzero(held_out & ~unseen & ~np.isnan(accuracy))
        tables.append(_build_table(data, rows, new_correct[rows], accuracy[rows]))
    table = pd.concat(tables)
    if table.empty:
        raise InputError("No held-out window is disjoint from both versions' training data.")
    covered_labels = {normalize_label(label) for label in table["label"].unique()}
    if champion.card.multilabel:
        covered_labels |= {fault for label in covered_labels for fault in split_label(label)}
    if uncovered := sorted(required_labels - covered_labels):
        raise InputError(
            "The recordings that neither version was trained on include none with the label(s) "
            f"{', '.join(uncovered)}."
        )
    scores = table.groupby("label")[["new", "champion"]].mean().mean()
    # Rounding keeps the order of summation from breaking a tie.
    new_score, champion_score = scores.round(12).tolist()
    return Comparison(new_score, champion_score, len(table), table["hash"].nunique())


def _get_required_labels(card: ModelCard) -> set[str]:
    """Return the classes of a model, or ``normal`` and the faults of a multi-label model."""
    return {*map(normalize_label, card.labels), *([NORMAL] if card.multilabel else [])}


def _find_missing_labels(new: ModelCard, champion: ModelCard) -> list[str]:
    """Return the champion's labels that the new version cannot predict."""
    missing = _get_required_labels(champion) - _get_required_labels(new)
    if new.multilabel or champion.multilabel:
        faults = {fault for label in new.labels for fault in split_label(label)}
        missing = {label for label in missing if label == NORMAL or {*split_label(label)} - faults}
    return sorted(missing)


def _find_unseen_rows(model: Model, data: WindowSet, role: str) -> np.ndarray:
    """Return a mask of the windows that lie outside the time spans that `model` was trained on."""
    trained_on = model.card.trained_on
    if trained_on is None:
        raise InputError(
            f"{role} does not record its training recordings; it needs a WindowSet as train=.",
            parameter="train",
        )
    first, last = np.array([trained_on.get(key, (0, 0)) for key in data.meta["hash"]]).T
    start = data.meta["start"].to_numpy()
    return ((start + data.length) / data.fs <= first) | (start / data.fs >= last)


def _score_signals(
    new: Model, champion: Model, data: WindowSet, mask: np.ndarray, new_correct: np.ndarray | None
) -> pd.DataFrame:
    """Score both models on the masked windows, joined to the longer of their window lengths."""
    cards = new.card, champion.card
    length = max(round(card.window * data.fs / (card.fs or data.fs)) for card in cards)
    joined = list(_join_windows(data, mask, length))
    if not joined:
        if mask.any():
            raise InputError(f"No contiguous held-out signal has the {length} samples required.")
        return _build_table(data, np.arange(0), np.zeros(0), np.zeros(0))
    rows = np.array([members[0] for members, _ in joined])
    X = data.X.iloc[rows].assign(signal=pd.Series([x for _, x in joined], dtype=object).to_numpy())

    def score_model(model: Model) -> np.ndarray:
        diagnoses, _ = model.select_labels(model.predict_mean_proba(model.check_signals(X)))
        return compare_labels(diagnoses, data.y[rows]).astype(float)

    if new_correct is None:
        return _build_table(data, rows, score_model(new), score_model(champion))
    new_accuracy = np.array([new_correct[members].mean() for members, _ in joined])
    return _build_table(data, rows, new_accuracy, score_model(champion))


def _build_table(
    data: WindowSet, rows: np.ndarray, new_accuracy: np.ndarray, champion_accuracy: np.ndarray
) -> pd.DataFrame:
    identity = {"label": data.y[rows], "hash": data.meta["hash"].to_numpy()[rows]}
    return pd.DataFrame(identity | {"new": new_accuracy, "champion": champion_accuracy})


def _join_windows(
    data: WindowSet, mask: np.ndarray, length: int
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield signals of at least `length` samples, each with the contiguous rows that it joins."""
    rows: list[int] = []
    signal, end, previous_recording = np.empty((0, 0)), 0, None
    meta = data.meta.reset_index(drop=True)[mask].sort_values(["recording", "start"])
    for row, recording, start in meta[["recording", "start"]].itertuples():
        window = data.X["signal"].iloc[row]
        if rows and recording == previous_recording and start <= end:
            rows, signal = [*rows, row], np.hstack([signal, window[:, end - start :]])
        else:
            rows, signal = [row], window
        end, previous_recording = start + data.length, recording
        if signal.shape[1] >= length:
            yield rows, signal
            rows = []
