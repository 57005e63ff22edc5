"""Stored out-of-fold results, by which a champion is scored on its own training recordings."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from skdx.datasets import WindowSet
from skdx.inference import Model
from skdx.labels import normalize_label

_FILE_NAME = "out_of_fold.json"


def decide_out_of_fold(model: Model, probabilities: np.ndarray | pd.DataFrame) -> pd.Series:
    """Return the diagnosis of each row of `probabilities` that is not NaN, indexed by position."""
    if not isinstance(probabilities, pd.DataFrame):
        probabilities = pd.DataFrame(probabilities, columns=model.card.labels)
    table = probabilities.rename(columns=str)[model.card.labels].dropna()
    return pd.Series(model.select_labels(table.to_numpy(float))[0], index=table.index)


@dataclass(frozen=True)
class OutOfFoldSummary:
    """The out-of-fold diagnoses of one version, by recording hash.

    Attributes
    ----------
    protocol : str
        Identifies the method by which windows were held out.
    window_seconds : float
    groups : dict
        The group number of each recording.
    diagnosis_counts : dict
        For each recording, the number of windows that received each diagnosis.
    """

    protocol: str
    window_seconds: float
    groups: dict[str, int]
    diagnosis_counts: dict[str, dict[str, int]]

    @classmethod
    def from_diagnoses(cls, diagnoses: pd.Series, data: WindowSet, protocol: str) -> Self:
        """Summarize `diagnoses`, which are indexed by row of `data`."""
        hashes = data.meta["hash"].to_numpy()
        groups = dict(zip(hashes, pd.factorize(data.groups)[0].tolist(), strict=True))
        counts = {
            str(key): recording_diagnoses.value_counts().to_dict()
            for key, recording_diagnoses in diagnoses.groupby(hashes[diagnoses.index])
        }
        return cls(protocol, data.length / data.fs, groups, counts)

    @classmethod
    def read(cls, model_directory: Path) -> Self | None:
        """Return the summary that a model directory holds, if any."""
        file = model_directory / _FILE_NAME
        if not file.exists():
            return None
        state = json.loads(file.read_bytes())
        return cls(
            state["protocol"], state["window_seconds"], state["groups"], state["diagnosis_counts"]
        )

    def write(self, model_directory: Path) -> None:
        """Write the summary as JSON."""
        state = {
            "protocol": self.protocol,
            "window_seconds": self.window_seconds,
            "groups": self.groups,
            "diagnosis_counts": self.diagnosis_counts,
        }
        (model_directory / _FILE_NAME).write_text(json.dumps(state))

    def is_comparable(self, new: Self) -> bool:
        """Return whether `new` comes from a cross-validation that is no easier than this one."""
        group_pairs = {
            (self.groups[key], new.groups[key]) for key in self.groups if key in new.groups
        }
        # Splitting a group lets a fold train on the specimen that it is scored on.
        groups_intact = len(group_pairs) == len({group for group, _ in group_pairs})
        same_window = math.isclose(self.window_seconds, new.window_seconds, rel_tol=0.1)
        return self.protocol == new.protocol and same_window and groups_intact

    def compute_accuracy(self, data: WindowSet) -> np.ndarray:
        """Return, for each window, the accuracy on its recording under its current label.

        The value is NaN for a recording that has no stored diagnoses.
        """
        accuracy = np.full(len(data), np.nan)
        for (key, label), rows in data.meta.groupby(["hash", data.y]).indices.items():
            if counts := self.diagnosis_counts.get(key):
                expected = normalize_label(label)
                correct_count = sum(
                    n for name, n in counts.items() if normalize_label(name) == expected
                )
                accuracy[rows] = correct_count / sum(counts.values())
        return accuracy
