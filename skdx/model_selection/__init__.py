"""Splits that keep test data apart from training data, and checks that they did."""

from skdx.model_selection._holdout import Split, inner_split, split_by_mask, split_recordings
from skdx.model_selection._leakage import shared_samples
from skdx.model_selection._noise import add_noise
from skdx.model_selection._splitters import (
    LeaveCombinationOut,
    LeaveConditionOut,
    LeaveSpecimenOut,
    RecordingKFold,
)

__all__ = [
    "LeaveCombinationOut",
    "LeaveConditionOut",
    "LeaveSpecimenOut",
    "RecordingKFold",
    "Split",
    "add_noise",
    "inner_split",
    "shared_samples",
    "split_by_mask",
    "split_recordings",
]
