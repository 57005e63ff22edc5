"""The split protocols: the folds of a study, and the rows that each fold gives to a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from skdx import preprocessing
from skdx.datasets import WindowSet
from skdx.errors import InputError, suggest
from skdx.experiments._fitting import Rows, Stage
from skdx.experiments._identity import hash_content
from skdx.experiments._study import SplitSpec, Study
from skdx.labels import normalize_label, split_label, to_indicator
from skdx.metrics import scores
from skdx.model_selection import (
    LeaveCombinationOut,
    LeaveConditionOut,
    LeaveSpecimenOut,
    RecordingKFold,
    Split,
    add_noise,
    shared_samples,
    split_recordings,
)

_NO_ROWS = np.empty(0, dtype=int)


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of one subset. The test rows are rows of `test_data`, which is usually `data`.

    `faults` names the columns of a multi-label target, and is None for one class a window.
    """

    study: Study
    subset: str
    number: int
    data: WindowSet
    test_data: WindowSet
    split: Split
    faults: list[str] | None
    data_hash: str

    @property
    def key(self) -> str:
        """A hash of everything that determines the fold's rows."""
        settings = self.faults, self.study.noise, self.study.base_seed
        return hash_content((self.data_hash, settings, [rows.tolist() for rows in self.split[:3]]))

    def replace_split(self, split: Split) -> Fold:
        """Return a fold of the same study that trains and tests on other rows of `data`."""
        split = _check_leakage(split, self.data, self.data, is_leaky=False)
        return replace(self, test_data=self.data, split=split)

    def get_test_rows(self) -> Rows:
        """Return the test rows, without noise."""
        return self._get_rows(self.test_data, self.split.test)

    def build_stage(self, copy_count: int = 0) -> Stage:
        """Return the non-empty parts, with noise and `copy_count` augmented training copies."""
        noise, seed, parts = self.study.noise, self.study.base_seed, {}
        if len(self.split.test):
            parts["test"] = self.get_test_rows()
            if noise.test_snr_db is not None:
                noisy = add_noise(parts["test"].X, noise.test_snr_db, random_state=seed)
                parts["test"] = parts["test"]._replace(X=noisy)
        for offset, name in enumerate(("train", "validation"), start=1):
            if not len(indices := getattr(self.split, name)):
                continue
            X = self.data.X.iloc[indices]
            versions = [X]
            if name == "train" and copy_count:
                versions.append(preprocessing.augment(X, copy_count, random_state=seed))
            if noise.train_snr_db is not None and noise.train_copies:
                copies = pd.concat([X] * noise.train_copies)
                versions.append(add_noise(copies, noise.train_snr_db, random_state=seed + offset))
            X = pd.concat(versions, ignore_index=True)
            # Copies follow their original, so that a classifier's inner split in time holds.
            order = np.arange(len(X)).reshape(-1, len(indices)).T.ravel()
            rows = self._get_rows(self.data, indices[order % len(indices)])
            parts[name] = rows._replace(X=X.iloc[order].reset_index(drop=True))
        return Stage(parts)

    def _get_rows(self, data: WindowSet, indices: np.ndarray) -> Rows:
        X = data.X.iloc[indices].reset_index(drop=True)
        return Rows(X, _encode_target(data.y[indices], self.faults), data.groups[indices])


def make_folds(
    study: Study, data: WindowSet, test_data: WindowSet | None, splits: list[Split] | None = None
) -> list[Fold]:
    """Return every fold of every subset, checked for leakage. `splits` replaces the protocol."""
    folds = []
    for name, subset in _split_subsets(data, study.each):
        test_source = subset if test_data is None else test_data
        fault_sets = [split_label(label) for label in {*subset.y, *test_source.y}]
        has_compound = max(map(len, fault_sets)) > 1
        multilabel = study.target == "faults" or (study.target == "auto" and has_compound)
        faults = sorted(set().union(*fault_sets)) if multilabel else None
        data_hash = subset.fingerprint() + ("" if test_data is None else test_data.fingerprint())
        y = _encode_target(subset.y, faults)
        for number, split in enumerate(splits or _make_splits(study, subset, y, len(test_source))):
            split = _check_leakage(split, subset, test_source, study.split.protocol == "leaky")
            folds.append(Fold(study, name, number, subset, test_source, split, faults, data_hash))
    targets = [fold.get_test_rows().y for fold in folds]
    if not any(study.metric in scores(y, y) for y in targets):
        raise InputError(
            f"No test row has a compound fault, so metric = {study.metric!r} is undefined.",
            parameter="metric",
        )
    return folds


def _encode_target(labels: np.ndarray, faults: list[str] | None) -> Any:
    if faults is None:
        return np.array([normalize_label(label) for label in labels])
    return to_indicator(labels, faults)


def _get_column(data: WindowSet, name: str) -> pd.Series:
    if name not in data.meta:
        raise InputError(f"The data has no column {name!r}. {suggest(name, data.meta.columns)}")
    return data.meta[name].reset_index(drop=True)


def _split_subsets(data: WindowSet, columns: list[str]) -> Iterator[tuple[str, WindowSet]]:
    if not columns:
        yield "", data
        return
    table = pd.DataFrame({name: _get_column(data, name) for name in columns})
    for values, rows in table.groupby(columns, dropna=False):
        name = ", ".join(f"{name}={value}" for name, value in zip(columns, values, strict=True))
        yield name, data.take(rows.index.to_numpy())


def _make_splits(study: Study, data: WindowSet, y: Any, test_row_count: int) -> list[Split]:
    spec, seed = study.split, study.base_seed
    groups = data.groups if spec.column is None else _get_column(data, spec.column)
    match spec.protocol:
        case "recordings" | "time":
            return [
                split_recordings(
                    y,
                    groups,
                    data.meta,
                    length=data.length,
                    validation_size=spec.validation_size,
                    test_size=spec.test_size,
                    by_time=spec.protocol == "time",
                    random_state=seed,
                )
            ]
        case "leaky":
            return [_split_windows_randomly(data.y, spec, seed)]
        case "transfer":
            test = np.arange(test_row_count)
            return [Split(np.arange(len(data)), _NO_ROWS, test, "Tested on other data.")]
    splitter, unit = {
        "folds": (RecordingKFold(spec.n_splits, random_state=seed), "recordings"),
        "condition": (LeaveConditionOut(spec.values), f"one {spec.column}"),
        "specimen": (LeaveSpecimenOut(), f"one {spec.column} of each class"),
        "combination": (LeaveCombinationOut(), "one combination of faults"),
    }[spec.protocol]
    pairs = list(splitter.split(data.X, y, groups))
    note = f"{len(pairs)} fold(s), each holding out {unit}."
    return [Split(train, _NO_ROWS, test, note) for train, test in pairs]


def _split_windows_randomly(labels: np.ndarray, spec: SplitSpec, seed: int) -> Split:
    remaining, held_out = np.arange(len(labels)), []
    for fraction in spec.test_size, spec.validation_size:
        indices = _NO_ROWS
        if fraction:
            size = round(fraction * len(labels))
            try:
                remaining, indices = train_test_split(
                    remaining, test_size=size, stratify=labels[remaining], random_state=seed
                )
            except ValueError as error:
                raise InputError(f"There are too few windows to split: {error}") from error
        held_out.append(np.sort(indices))
    test, validation = held_out
    return Split(np.sort(remaining), validation, test, "LEAKY split: windows drawn at random.")


def _check_leakage(split: Split, data: WindowSet, test_data: WindowSet, is_leaky: bool) -> Split:
    if not len(split.test):
        return split
    training = np.concatenate([split.train, split.validation])
    pairs = shared_samples(data.X.iloc[training], test_data.X.iloc[split.test])
    if is_leaky:
        count = f"{pairs['b'].nunique()} of {len(split.test)} test windows"
        return split._replace(note=f"{split.note} Data leakage: {count} overlap the training set.")
    if len(pairs):
        training_name = data.meta["recording"].iloc[training[pairs["a"][0]]]
        test_name = test_data.meta["recording"].iloc[split.test[pairs["b"][0]]]
        raise InputError(
            f"The test recording {test_name!r} holds the same samples as the training recording "
            f"{training_name!r}; remove one, or give both one group in the manifest."
        )
    return split
