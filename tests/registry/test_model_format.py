"""The files of format 2, the type table and the migration mechanism."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies
from sklearn.base import BaseEstimator
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import OneClassSVM

import skdx
from skdx import InputError, Machine, classifiers, features, preprocessing
from skdx.persistence import _format_2, _records, read_model_data
from skdx.persistence._types import TYPES, get_class, get_type_id

FORMAT_1_DIRECTORY = Path(__file__).parent / "saved_models" / "format_1"
X = np.random.default_rng(0).normal(size=(12, 64))


class ScalerSubclass(preprocessing.SignalMinMaxScaler):
    """A user's subclass of a skdx estimator."""


def round_trip(value, directory, trusted=()):
    _format_2.write_records(*_records.flatten_objects(value), directory)
    return _records.build_objects(*_format_2.read_records(directory, trusted))


def assert_identical(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, BaseEstimator):
        actual, expected = vars(actual), vars(expected)
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_identical(*pair)
    elif isinstance(expected, np.ndarray | np.generic | float):
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert actual == expected


def edit_records(directory, edit):
    path = directory / "pipeline.json"
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))


@pytest.fixture(scope="module")
def forest_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("forest")
    pipeline = skdx.baselines.forest(fs=100).set_params(clf__n_estimators=3)
    skdx.save_model(pipeline.fit(X, np.arange(12) % 2), directory)
    return directory / "data/skdx"


@pytest.fixture
def forest_copy(forest_directory, tmp_path):
    return shutil.copytree(forest_directory, tmp_path / "copy")


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
ARRAYS = array_strategies.arrays(
    st.sampled_from(["f4", "f8", "i2", "?", "U3"]), array_strategies.array_shapes(min_dims=0)
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.recursive(
        SCALARS
        | ARRAYS
        | ARRAYS.map(lambda a: a.flat[0])
        | ARRAYS.map(lambda a: a.ravel().astype(object)),
        lambda values: (
            st.lists(values)
            | st.tuples(values, values)
            | st.dictionaries(st.integers() | st.sampled_from(["array", "dict"]), values)
        ),
        max_leaves=8,
    )
)
def test_plain_state_round_trips_without_skops(tmp_path_factory, value):
    directory = tmp_path_factory.mktemp("state")
    assert_identical(round_trip(value, directory), value)
    assert sorted(path.name for path in directory.iterdir()) == ["arrays.npz", "pipeline.json"]


@pytest.mark.parametrize("package", [preprocessing, features, classifiers])
def test_every_public_estimator_has_a_type_id(package):
    classes = [getattr(package, name) for name in package.__all__]
    for cls in classes:
        if isinstance(cls, type) and issubclass(cls, BaseEstimator):
            assert get_type_id(cls) or getattr(cls, "__abstractmethods__", None), cls


def test_every_type_id_resolves_to_its_class():
    assert [get_type_id(get_class(type_id)) for type_id in TYPES] == list(TYPES)


@pytest.mark.parametrize("name", sorted(path.name for path in FORMAT_1_DIRECTORY.iterdir()))
def test_format_1_pipeline_is_resaved_without_loss_or_module_paths(name, tmp_path):
    pipeline = skdx.load_model(FORMAT_1_DIRECTORY / name).pipeline
    _, expected = _records.flatten_objects(pipeline)
    _, actual = _records.flatten_objects(round_trip(pipeline, tmp_path))
    assert [record[:2] for record in actual] == [record[:2] for record in expected]
    assert_identical([tuple(record) for record in actual], [tuple(record) for record in expected])
    stored_text = (tmp_path / "pipeline.json").read_text()
    assert (tmp_path / "third_party.skops").exists() == (name == "nested")
    if name == "nested":
        stored_text += zipfile.Path(tmp_path / "third_party.skops", "schema.json").read_text()
    assert "skdx." not in stored_text


def test_skdx_estimators_inside_third_party_objects_keep_state_and_identity(tmp_path):
    scaler = preprocessing.SignalMinMaxScaler().fit(X)
    machine = Machine("motor")
    value = [make_union(scaler), OrderedDict(scaler=scaler, machines={machine: 1})]
    union, mapping = round_trip(value, tmp_path)
    assert union.transformer_list[0][1] is mapping["scaler"]
    assert mapping["machines"] == {machine: 1}
    assert_identical(mapping["scaler"], scaler)


def test_subclass_of_skdx_estimator_must_be_trusted(tmp_path):
    pipeline = make_pipeline(ScalerSubclass()).fit(X)
    with pytest.raises(InputError, match=r"does not trust: .*ScalerSubclass"):
        round_trip(pipeline, tmp_path)
    assert_identical(round_trip(pipeline, tmp_path, ScalerSubclass), pipeline)


@pytest.mark.parametrize(
    "detector",
    [
        IsolationForest(n_estimators=3),
        OneClassSVM(),
        EllipticEnvelope(),
        LocalOutlierFactor(3, novelty=True),
        LocalOutlierFactor(3, novelty=True, algorithm="ball_tree"),
    ],
)
def test_sklearn_outlier_detectors_are_trusted(detector, tmp_path):
    table = X[:, :2]
    loaded = round_trip(detector.fit(table), tmp_path)
    np.testing.assert_array_equal(loaded.score_samples(table), detector.score_samples(table))


def test_untrusted_function_is_refused_in_both_formats(forest_copy, tmp_path):
    format_1_copy = shutil.copytree(FORMAT_1_DIRECTORY / "forest/data/skdx", tmp_path / "old")
    for path in forest_copy / "third_party.skops", format_1_copy / "pipeline.skops":
        skops.io.dump(make_pipeline(FunctionTransformer(os.getcwd)), path)
        with pytest.raises(InputError, match=r"does not trust: .*getcwd"):
            read_model_data(path.parent)


@pytest.mark.parametrize("fields", [{"type": "os:getcwd"}, {"version": 99}])
def test_unknown_type_or_version_names_the_skdx_that_saved_it(forest_copy, fields):
    edit_records(forest_copy, lambda document: document["records"][0].update(fields))
    with pytest.raises(InputError, match=f"cannot read; install skdx {skdx.__version__}"):
        read_model_data(forest_copy)


def test_unknown_state_key_is_refused_until_a_migration_converts_it(tmp_path, monkeypatch):
    def rename_key(document):
        state = document["records"][0]["state"]
        state["maximum"] = state.pop("data_max_")

    def migrate(state):
        state["data_max_"] = state.pop("maximum")
        return state

    scaler = preprocessing.SignalMinMaxScaler().fit(X)
    round_trip(scaler, tmp_path)
    edit_records(tmp_path, rename_key)
    with pytest.raises(ValueError, match="no parameter or stored attribute 'maximum'"):
        _records.build_objects(*_format_2.read_records(tmp_path, ()))
    monkeypatch.setitem(_records.MIGRATIONS, "SignalMinMaxScaler", [migrate])
    assert_identical(_records.build_objects(*_format_2.read_records(tmp_path, ())), scaler)
    assert_identical(round_trip(scaler, tmp_path), scaler)


def test_other_sklearn_version_is_refused_only_for_third_party_estimators(tmp_path, monkeypatch):
    own, third_party = tmp_path / "own", tmp_path / "third_party"
    pipeline = make_pipeline(classifiers.ForestClassifier(2)).fit(X, np.arange(12) % 2)
    for directory, value in (own, pipeline), (third_party, OneClassSVM()):
        directory.mkdir()
        round_trip(value, directory)
    monkeypatch.setattr("sklearn.__version__", "1.99.0")
    assert_identical(_records.build_objects(*_format_2.read_records(own, ())), pipeline)
    with pytest.raises(InputError, match=r"but 1\.99\.0 is installed.*requirements\.txt"):
        _format_2.read_records(third_party, ())


@pytest.mark.parametrize("name", ["card.json", "guard.npz", "pipeline.json", "arrays.npz"])
def test_truncated_file_raises_input_error(forest_copy, name):
    (forest_copy / name).write_bytes((forest_copy / name).read_bytes()[:100])
    with pytest.raises(InputError, match="cannot be loaded") as raised:
        read_model_data(forest_copy)
    assert raised.value.file == str(forest_copy)


def test_loading_a_forest_imports_no_heavy_library(forest_directory):
    code = (
        "import pathlib, sys, skdx.persistence as p;"
        "p.read_model_data(pathlib.Path(sys.argv[1])).predict([range(64)]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, forest_directory], text=True)
    assert {"mlflow", "numba", "skops", "torch", "sklearn.ensemble"} & set(modules.split()) == set()
