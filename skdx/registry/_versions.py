"""Look up the versions of a registered model, and move its champion alias."""

import json
import re

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from skdx.errors import InputError, suggest
from skdx.registry._search import search_all
from skdx.registry._store import Store
from skdx.registry._uris import redact

CHAMPION, CHALLENGER = "champion", "challenger"
SCORE_TAG_PREFIX = "score."
VERSION_COLUMNS = ("name", "version", "aliases", "created", "simulated", "reason")
_CHAMPION_HISTORY_TAG = "skdx.former_champions"
_MAX_HISTORY_LENGTH = 100


def check_name(name: str) -> None:
    """Refuse a model name that could not be written as ``models:/NAME@champion``."""
    if not re.fullmatch(r"\w([\w. -]{0,198}[\w.-])?", name):
        raise InputError(
            f"{name!r} cannot name a model: use up to 200 letters, digits, spaces, '.', '_' "
            "and '-', starting with a letter or digit.",
            parameter="name",
        )


def list_versions(name: str | None = None, *, store: Store | None = None) -> pd.DataFrame:
    """Return one row for each version of the model `name`, or of every model.

    The columns are ``name``, ``version``, ``aliases``, ``created``, ``simulated``, ``reason``
    (why it did or did not become the champion), and the scores that it was logged with.
    """
    store = store or Store()
    models = _list_models(store) if name is None else [_get_model(name, store)]
    if not models:
        return pd.DataFrame()
    client = store.open_client()
    return pd.DataFrame(
        _build_row(model, version)
        for model in models
        for version in search_versions(client, model.name)
    )


def promote(name: str, version: int | None = None, *, store: Store | None = None) -> int:
    """Make `version`, or else the challenger, the champion of `name`; return its number."""
    store = store or Store()
    selector = f"@{CHALLENGER}" if version is None else f"/{version}"
    number = int(get_version(f"models:/{name}{selector}", store).version)
    with store.create_registry_lock():
        set_champion_alias(store.open_client(), name, number)
    return number


def roll_back(name: str, *, store: Store | None = None) -> int:
    """Make the previous champion the champion again; return its number."""
    store = store or Store()
    _get_model(name, store)
    with store.create_registry_lock():
        client = store.open_client()
        model = client.get_registered_model(name)
        candidates = {int(version.version) for version in search_versions(client, name)}
        candidates.discard(get_alias_version(model, CHAMPION))
        history = _get_champion_history(model)
        while history and history[-1] not in candidates:
            history.pop()
        if not history:
            raise InputError(f"{name} has no earlier champion; promote a version by its number.")
        number = history.pop()
        # In this order, a kill between the two writes loses no history.
        _move_champion_alias(client, model, number)
        _set_champion_history(client, name, history)
    return number


def set_champion_alias(client: MlflowClient, name: str, number: int) -> None:
    """Make version `number` the champion, and record the previous one for `roll_back`."""
    model = client.get_registered_model(name)
    previous = get_alias_version(model, CHAMPION)
    # In this order, a kill between the two writes loses no history.
    if previous is not None and previous != number:
        _set_champion_history(client, name, [*_get_champion_history(model), previous])
    _move_champion_alias(client, model, number)


def get_alias_version(model: RegisteredModel, alias: str) -> int | None:
    """Return the number of the version that has `alias`, if any."""
    return int(model.aliases[alias]) if alias in model.aliases else None


def get_version(uri: str, store: Store) -> ModelVersion:
    """Return the version that ``models:/NAME@ALIAS`` or ``models:/NAME/NUMBER`` names."""
    match = re.fullmatch(r"models:/([^/@]+)(?:@([\w-]+)|/(\d+|(?i:latest)))?/?", uri)
    if not match:
        raise InputError(
            f"{uri} is not of the form models:/NAME@ALIAS or models:/NAME/NUMBER.", parameter="uri"
        )
    name, alias, selector = match.groups()
    model = _get_model(name, store)
    versions = {int(item.version): item for item in search_versions(store.open_client(), name)}
    if not versions:
        raise InputError(f"{name} has no versions.")
    if (alias or selector or "").lower() == "latest":
        return versions[max(versions)]
    number = int(selector) if selector else get_alias_version(model, alias := alias or CHAMPION)
    if number is None:
        raise InputError(f"{name} has no @{alias}. {suggest(alias, model.aliases)}")
    if number not in versions:
        raise InputError(f"{name} has no version {number}; its latest is {max(versions)}.")
    return versions[number]


def search_versions(client: MlflowClient, name: str) -> list[ModelVersion]:
    """Return every version of the model `name`, oldest first."""
    versions = search_all(client.search_model_versions, f"name = {name!r}")
    return sorted(versions, key=lambda version: int(version.version))


def _build_row(model: RegisteredModel, version: ModelVersion) -> dict[str, object]:
    number = int(version.version)
    values = (
        model.name,
        number,
        sorted(alias for alias in model.aliases if get_alias_version(model, alias) == number),
        pd.Timestamp(version.creation_timestamp, unit="ms", tz="UTC"),
        version.tags.get("simulated") == "True",
        version.description or "",
    )
    return dict(zip(VERSION_COLUMNS, values, strict=True)) | {
        key.removeprefix(SCORE_TAG_PREFIX): float(value)
        for key, value in sorted(version.tags.items())
        if key.startswith(SCORE_TAG_PREFIX)
    }


def _move_champion_alias(client: MlflowClient, model: RegisteredModel, number: int) -> None:
    client.set_registered_model_alias(model.name, CHAMPION, str(number))
    if get_alias_version(model, CHALLENGER) == number:
        client.delete_registered_model_alias(model.name, CHALLENGER)


def _get_champion_history(model: RegisteredModel) -> list[int]:
    return json.loads(model.tags.get(_CHAMPION_HISTORY_TAG, "[]"))


def _set_champion_history(client: MlflowClient, name: str, history: list[int]) -> None:
    value = json.dumps(history[-_MAX_HISTORY_LENGTH:])
    client.set_registered_model_tag(name, _CHAMPION_HISTORY_TAG, value)


def _list_models(store: Store) -> list[RegisteredModel]:
    # A lookup must not create a store.
    return search_all(store.open_client().search_registered_models) if store.has_registry else []


def _get_model(name: str, store: Store) -> RegisteredModel:
    if store.has_registry:
        try:
            return store.open_client().get_registered_model(name)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
    names = [model.name for model in _list_models(store)]
    hint = suggest(name, names) if names else "Register one with 'skdx tune' or log_model."
    raise InputError(
        f"There is no model {name!r} in {redact(store.registry_uri)}. {hint}", parameter="name"
    )
