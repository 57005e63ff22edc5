import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV

from skdx.errors import InputError
from skdx.labels import to_indicator
from skdx.model_selection import (
    LeaveCombinationOut,
    LeaveConditionOut,
    LeaveSpecimenOut,
    RecordingKFold,
)

LABELS = np.repeat(["a", "b", "a+b"], 12)
GROUPS = np.tile(np.repeat(range(3), 4), 3)


def list_held_out(splitter, y, groups, names):
    return [set(np.asarray(names)[test]) for _, test in splitter.split(None, y, groups)]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "splitter", [RecordingKFold(3), LeaveSpecimenOut(), LeaveConditionOut(), LeaveCombinationOut()]
)
def test_splitters_work_in_a_grid_search(splitter, routing):
    search = GridSearchCV(DummyClassifier(), {"strategy": ["prior"]}, cv=splitter)
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(np.zeros((36, 1)), to_indicator(LABELS), groups=GROUPS)
    assert search.n_splits_ == 3


def test_recording_folds_are_stratified_and_whole():
    recordings = np.arange(36) // 4
    for train, test in RecordingKFold(3).split(None, to_indicator(LABELS), recordings):
        assert not set(recordings[train]) & set(recordings[test])
        assert set(LABELS[test]) == set(LABELS)


def test_single_specimen_is_always_in_training():
    y, specimens = ["ok", "a", "a", "b", "b", "b"], ["ok", "a2", "a1", "b1", "b2", "b3"]
    assert list_held_out(LeaveSpecimenOut(), y, specimens, specimens) == [
        {"a1", "b1", "b3"},
        {"a2", "b2"},
    ]


@pytest.mark.parametrize(
    ("splitter", "y", "groups", "message"),
    [
        (RecordingKFold(2), list("aab"), [0, 1, 2], "'b' has one recording"),
        (RecordingKFold(4), LABELS, GROUPS, "choose 2 to 3"),
        (RecordingKFold(2), LABELS, None, "groups is missing"),
        (LeaveSpecimenOut(), list("ab"), [0, 1], "second specimen"),
        (LeaveConditionOut(), list("aab"), [30, 40, 40], "'b' occurs only at the condition 40"),
        (LeaveConditionOut([5]), LABELS, GROUPS, "No row has the condition 5"),
        (LeaveCombinationOut(), list("ab"), None, "No combination"),
    ],
)
def test_impossible_folds_raise(splitter, y, groups, message):
    with pytest.raises(InputError, match=message):
        list(splitter.split(None, y, groups))


def test_combinations_of_the_phm_gearbox(data_dir):
    manifest = pd.read_csv(data_dir / "phm09_spur" / "manifest.csv")
    cases = list_held_out(LeaveCombinationOut(), manifest.label, None, manifest.case)
    assert sorted(case.pop() for case in cases) == ["spur2", "spur3", "spur5", "spur6", "spur8"]
