"""Cross-validators that hold out recordings, specimens, conditions or fault combinations."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold

from skdx.errors import InputError, suggest
from skdx.labels import to_indicator
from skdx.model_selection._holdout import build_row_table


class _MaskSplitter(BaseCrossValidator):
    """Tests on each of `_build_test_masks` in turn, and trains on the other rows."""

    __metadata_request__split: ClassVar = {"groups": True}

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the row indices of each fold's training and test part."""
        for mask in self._check_and_build_masks(y, groups):
            yield np.flatnonzero(~mask), np.flatnonzero(mask)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return len(self._check_and_build_masks(y, groups))

    def _check_and_build_masks(self, y: Any, groups: Any) -> list[np.ndarray]:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y.", parameter="y")
        return self._build_test_masks(y, groups)

    def _build_test_masks(self, y: Any, groups: Any) -> list[np.ndarray]:
        raise NotImplementedError


class RecordingKFold(_MaskSplitter):
    """Folds of whole recordings (``groups``), stratified by class or by combination of faults."""

    def __init__(self, n_splits: int = 5, *, random_state: int | None = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def _build_test_masks(self, y: Any, groups: Any) -> list[np.ndarray]:
        rows = build_row_table(y, groups=groups)
        counts = rows.groupby("label")["groups"].nunique()
        if counts.min() < 2:
            raise InputError(
                f"Class {counts.idxmin()!r} has one recording or group, so a fold would test it "
                "without training; add recordings, or use split_recordings.",
                parameter="groups",
            )
        if not 2 <= self.n_splits <= counts.max():
            raise InputError(
                f"{self.n_splits} folds cannot be made; choose 2 to {counts.max()}, the most "
                "recordings or groups that a class has.",
                parameter="n_splits",
            )
        folds = StratifiedGroupKFold(self.n_splits, shuffle=True, random_state=self.random_state)
        codes = [pd.factorize(rows[name])[0] for name in ("label", "groups")]
        return [rows.index.isin(test) for _, test in folds.split(rows, *codes)]


class LeaveSpecimenOut(_MaskSplitter):
    """Each fold tests every class on a physical specimen (``groups``) that training never saw.

    Specimens go to the folds in sorted order. A class with a single specimen, as the healthy one
    often is, always stays in training. There are as many folds as the smallest number of specimens
    of any other class.
    """

    def _build_test_masks(self, y: Any, groups: Any) -> list[np.ndarray]:
        rows = build_row_table(y, groups=groups)
        classes = sorted(rows.groupby("label")["groups"].unique(), key=len)
        n_splits = next((len(specimens) for specimens in classes if len(specimens) > 1), 0)
        fold: dict[Any, int] = {}
        for specimens in classes:
            for index, specimen in enumerate(sorted(specimens)):
                fold.setdefault(specimen, index % n_splits if len(specimens) > 1 else -1)
        folds = rows["groups"].map(fold).to_numpy()
        if folds.max() < 0:
            raise InputError("No class has a second specimen to test on; add recordings of one.")
        return [folds == number for number in np.unique(folds[folds >= 0])]


class LeaveConditionOut(_MaskSplitter):
    """Each fold tests on one operating condition (``groups``), such as a speed or a load.

    Parameters
    ----------
    values : sequence, optional
        The conditions to test on; by default each in turn.

    Examples
    --------
    >>> y, speed = ["a", "b"] * 3, [30, 30, 40, 40, 50, 50]
    >>> [test.tolist() for _, test in LeaveConditionOut([30, 50]).split(None, y, speed)]
    [[0, 1], [4, 5]]
    """

    def __init__(self, values: Sequence[Any] | None = None) -> None:
        self.values = values

    def _build_test_masks(self, y: Any, groups: Any) -> list[np.ndarray]:
        conditions = build_row_table(y, groups=groups)["groups"]
        faults = pd.DataFrame(y) if np.ndim(y) == 2 else pd.get_dummies(np.asarray(y))
        known = conditions.drop_duplicates().sort_values().to_list()
        masks = []
        for value in known if self.values is None else self.values:
            mask = (conditions == value).to_numpy()
            if not mask.any():
                hint = suggest(str(value), map(str, known))
                raise InputError(f"No row has the condition {value!r}. {hint}", parameter="values")
            if (unseen := faults[mask].any() & ~faults[~mask].any()).any():
                raise InputError(
                    f"{unseen.idxmax()!r} occurs only at the condition {value!r}, so it cannot be "
                    "learnt from the others; list the conditions to test on in values.",
                    parameter="values",
                )
            masks.append(mask)
        return masks


class LeaveCombinationOut(_MaskSplitter):
    """Each fold tests on one combination of faults, whose faults training sees only in others.

    ``y`` is an indicator or labels such as ``a+b``; only a model fitted on an indicator can name a
    new combination. Normal rows, and a combination with a fault found nowhere else, always stay in
    training.

    >>> y = ["normal", "a", "b", "a+b", "b+c"]
    >>> [y[test[0]] for _, test in LeaveCombinationOut().split(None, y)]
    ['a', 'a+b', 'b']
    """

    def _build_test_masks(self, y: Any, groups: Any) -> list[np.ndarray]:
        faults = pd.DataFrame(y) if np.ndim(y) == 2 else to_indicator(y)
        labels, table = build_row_table(faults)["label"].to_numpy(), faults.to_numpy(bool)
        masks = []
        for label in np.unique(labels):
            mask = labels == label
            members = table[mask.argmax()]
            if members.any() and table[~mask][:, members].any(axis=0).all():
                masks.append(mask)
        if not masks:
            raise InputError(
                "No combination can be held out: each has a fault that occurs in no other."
            )
        return masks
