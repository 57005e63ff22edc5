"""Which folds select the model, and which test it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from skdx.datasets import WindowSet
from skdx.errors import InputError
from skdx.experiments import Fold, Study, make_folds
from skdx.model_selection import Split
from skdx.tuning._cross_validation import Targets

#: Shaft speeds that differ by less than this fraction count as one speed.
SPEED_TOLERANCE = 0.1
_MAX_FOLD_COUNT = 3
# A shorter recording cannot spare a window on each side of a cut.
_MIN_WINDOWS_FOR_GAP = 10
_NO_ROWS = np.empty(0, dtype=int)


@dataclass(frozen=True, eq=False)
class Plan:
    """The folds of a study.

    Attributes
    ----------
    selection_folds : list of Fold
    test_fold : Fold or None
        Its test rows are in no selection fold. Without it, the score is a nested estimate.
    speed_fold : Fold or None
        Holds out one shaft speed, to decide between models that tie on `selection_folds`.
    """

    selection_folds: list[Fold]
    test_fold: Fold | None = None
    speed_fold: Fold | None = None

    @property
    def data(self) -> WindowSet:
        return self.selection_folds[0].data

    @property
    def final_fold(self) -> Fold:
        """Trains on every window."""
        split = Split(
            np.arange(len(self.data)), _NO_ROWS, _NO_ROWS, self.scored_folds[0].split.note
        )
        return self.selection_folds[0].replace_split(split)

    @property
    def scored_folds(self) -> list[Fold]:
        """The folds whose test rows give the reported score."""
        return [self.test_fold] if self.test_fold else self.selection_folds

    @cached_property
    def targets(self) -> Targets:
        return Targets.from_folds(self.selection_folds)

    @cached_property
    def speed_targets(self) -> Targets | None:
        return Targets.from_folds([self.speed_fold]) if self.speed_fold else None


def create_plan(study: Study) -> Plan:
    """Load the data of `study` and split it."""
    if study.each:
        raise InputError("tune registers one model, so each is not supported; use data.where.")
    data, spec, seed = study.data.load(), study.split, study.base_seed
    rows, test_fold = np.arange(len(data)), None
    min_group_count = pd.Series(data.groups).groupby(data.y).nunique().min()
    if spec.protocol == "recordings" and min_group_count < max(1 / spec.test_size, 3):
        folds = make_folds(study, data, None, split_by_unit(data, rows, seed))
    else:
        folds = make_folds(study, data, study.test_data.load() if study.test_data else None)
        if len(folds) > 1:
            return Plan(folds)
        (test_fold,) = folds
        rows = np.union1d(test_fold.split.train, test_fold.split.validation)
        folds = [test_fold.replace_split(split) for split in split_by_unit(data, rows, seed)]
    speed_split = _split_by_speed(data, rows) if len(study.models) != 1 else None
    return Plan(folds, test_fold, speed_split and folds[0].replace_split(speed_split))


def split_by_unit(data: WindowSet, rows: np.ndarray, seed: int) -> list[Split]:
    """Split `rows` for cross-validation by the largest unit of which each class has several.

    That unit is the group, or else the recording, or else a contiguous block of windows.
    """
    table = data.meta[["hash", "start"]].assign(label=data.y, group=data.groups, rpm=data.X["rpm"])
    table = table.iloc[rows].set_axis(rows)
    counts = table.groupby("label")[["group", "hash"]].transform("nunique")
    table["unit"] = table["group"].astype(str).where(counts["group"] > 1, table["hash"])
    is_contiguous = counts.max(axis=1) == 1
    separable = table[~is_contiguous]
    unit_counts = separable.groupby("label")["unit"].nunique()
    fold_count = min(max(unit_counts, default=_MAX_FOLD_COUNT), _MAX_FOLD_COUNT)
    starts = table.groupby("label")["start"]
    block_indices = (starts.rank(method="dense") - 1) * fold_count // starts.transform("nunique")
    unit_indices = table["unit"].map(_assign_units(separable, fold_count, seed))
    splits, note = [], f"Cross-validation in {fold_count} folds."
    for _, test in table.groupby(block_indices.where(is_contiguous, unit_indices)):
        train = _drop_adjacent_windows(table.drop(test.index), test, data.length)
        if missing := set(table["label"]) - set(train["label"]):
            raise InputError(
                f"Class {min(missing)!r} has too few windows for a test part that shares no "
                "samples or group with training; add recordings of it, or lower length."
            )
        splits.append(Split(train.index.to_numpy(), _NO_ROWS, test.index.to_numpy(), note))
    return splits


def _assign_units(table: pd.DataFrame, fold_count: int, seed: int) -> dict[str, int]:
    """Give each unit to the fold that holds the smallest fraction of its classes' units.

    Units go in order of speed, so each fold gets the same operating conditions of every class.
    Otherwise a model could tell a fold's classes apart by their conditions.
    """
    unit_counts = table.groupby("label")["unit"].nunique()
    table = table.assign(unit_count=table["label"].map(unit_counts))
    units = table.groupby("unit").agg({"label": set, "unit_count": "min", "rpm": "median"})
    units = units.sample(frac=1, random_state=seed).sort_values(["unit_count", "rpm"])
    counts: list[Counter[str]] = [Counter() for _ in range(fold_count)]
    assignment = {}
    for unit, labels in units["label"].items():
        fractions = [sum(c[label] / unit_counts[label] for label in sorted(labels)) for c in counts]
        assignment[unit] = int(np.argmin(fractions))
        counts[assignment[unit]].update(labels)
    return assignment


def _drop_adjacent_windows(train: pd.DataFrame, test: pd.DataFrame, length: int) -> pd.DataFrame:
    """Drop the training windows that overlap a test window, or lie in the gap beside one."""
    for key, starts in test[test["hash"].isin(train["hash"])].groupby("hash")["start"]:
        candidates = train.loc[train["hash"] == key, "start"]
        margin = length * (2 if len(starts) + len(candidates) >= _MIN_WINDOWS_FOR_GAP else 1)
        first = np.searchsorted(np.sort(starts), candidates - margin, side="right")
        train = train.drop(
            candidates.index[first < np.searchsorted(np.sort(starts), candidates + margin)]
        )
    return train


def _split_by_speed(data: WindowSet, rows: np.ndarray) -> Split | None:
    """Hold out the most central of several distinct speeds, if every class remains in training."""
    rpm, labels = data.X["rpm"].to_numpy()[rows], data.y[rows]
    speeds = np.unique(rpm)
    if np.isnan(speeds).any():
        return None
    clusters = np.digitize(rpm, speeds[1:][speeds[1:] / speeds[:-1] > 1 + SPEED_TOLERANCE])
    for cluster in sorted(set(clusters), key=lambda value: abs(value - clusters.max() / 2)):
        if set(labels[clusters != cluster]) == set(labels):
            return Split(rows[clusters != cluster], _NO_ROWS, rows[clusters == cluster], "")
    return None
