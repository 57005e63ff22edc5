"""A saved order_aware model on real recordings of a class that its training data lacked."""

import numpy as np
import pandas as pd
import pytest

from skdx import load_model, load_recordings, recipes
from skdx.registry import save_model
from skdx.windows import as_frame

RIGS = {
    "cwru": {"length": 6000, "held_out": "load_hp == 1", "new_specimens": "size_mils == 21"},
    "hit_selfbuilt": {
        "length": 51200,
        "held_out": "rpm == 900",
        "new_specimens": "fault_arc_degrees == 8",
    },
}


@pytest.fixture(params=RIGS)
def rig(request, data_dir):
    return load_recordings(data_dir / request.param), RIGS[request.param]


def diagnose_held_out(recordings, is_test, length, directory):
    """Fit and save a model without the `is_test` recordings, and diagnose those."""
    train = recordings.select(~is_test).windows(length, length, max_windows=200)
    pipeline = recipes.order_aware().fit(train.X, train.y, clf__groups=train.groups)
    save_model(pipeline, directory, train=train)
    signals = [recordings.read(index) for index in np.flatnonzero(is_test)]
    X = as_frame([s.data for s in signals], [s.fs for s in signals], [s.rpm for s in signals])
    results = load_model(directory).diagnose(X)
    return results.assign(label=recordings.meta["label"][is_test].to_numpy())


def test_left_out_class_is_never_normal_and_rarely_a_confident_fault(rig, tmp_path):
    recordings, settings = rig
    labels = recordings.meta["label"].to_numpy()
    results = pd.concat(
        diagnose_held_out(recordings, labels == label, settings["length"], tmp_path / label)
        for label in np.unique(labels)
    )
    assert "normal" not in set(results["diagnosis"])
    assert (results["confidence"] > 0.8).mean() <= 0.1


@pytest.mark.parametrize(("split", "min_accuracy"), [("held_out", 0.85), ("new_specimens", 0.6)])
def test_trained_classes_are_still_diagnosed(rig, split, min_accuracy, tmp_path):
    recordings, settings = rig
    is_test = recordings.meta.eval(settings[split]).to_numpy()
    results = diagnose_held_out(recordings, is_test, settings["length"], tmp_path / "model")
    assert (results["diagnosis"] == results["label"]).mean() >= min_accuracy
