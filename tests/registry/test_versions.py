import sqlite3
from contextlib import closing
from functools import partialmethod

import pytest
from mlflow import MlflowClient

import skdx
from skdx.errors import InputError
from skdx.registry import check_name, list_versions, promote, roll_back


@pytest.fixture
def client(store, saved):
    """A client of ./mlruns, in which the model "pump" has three versions and no alias."""
    client = store.open_client()
    client.create_registered_model("pump")
    for _ in range(3):
        client.create_model_version("pump", saved.as_uri())
    return client


def test_model_is_found_after_1000_others(client, store):
    with closing(sqlite3.connect(store.folder / "mlflow.db")) as connection, connection:
        names = [(f"fan {index}",) for index in range(1001)]
        connection.executemany("INSERT INTO registered_models (name) VALUES (?)", names)
    assert promote("pump", 2) == 2
    assert list_versions().version.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="Did you mean 'pump'"):
        list_versions("pumps")


def test_versions_are_read_from_every_page(client, monkeypatch):
    search = partialmethod(MlflowClient.search_model_versions, max_results=1)
    monkeypatch.setattr(MlflowClient, "search_model_versions", search)
    assert list_versions("pump").version.tolist() == [1, 2, 3]


@pytest.mark.parametrize("selector", ["@pre-prod", "@latest", "/latest", "/2", "/02/"])
def test_every_legal_selector_loads(selector, client):
    client.set_registered_model_alias("pump", "pre-prod", "2")
    assert skdx.load_model(f"models:/pump{selector}").card.window == 512


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("models:/pump", "has no @champion"),
        ("models:/pump/9", "has no version 9; its latest is 3"),
        ("models:/pump/Production", "not of the form"),
        ("models:/a:b@champion", "no model 'a:b'"),
    ],
)
def test_unknown_version_is_reported(uri, message, client):
    with pytest.raises(InputError, match=message):
        skdx.load_model(uri)


def test_roll_back_retraces_repeated_promotions(client):
    for version in (1, 2, 1, 3, 3):
        promote("pump", version)
    assert [roll_back("pump") for _ in range(3)] == [1, 2, 1]
    with pytest.raises(InputError, match="no earlier champion"):
        roll_back("pump")


def test_roll_back_skips_deleted_versions(client):
    for version in (1, 2, 3):
        promote("pump", version)
    client.delete_model_version("pump", "2")
    assert roll_back("pump") == 1


def test_lookup_creates_no_store(tmp_path):
    assert list_versions().empty
    with pytest.raises(InputError, match="skdx tune"):
        skdx.load_model("models:/pump@champion")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["", " a", "a ", "a/b", "a@b", "a:b", "..", "it's", "a\n"])
def test_name_that_a_uri_cannot_hold_is_refused(name):
    with pytest.raises(InputError, match="cannot name a model"):
        check_name(name)
