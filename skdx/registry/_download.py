"""Resolve a registry or artifact URI to a local directory."""

from pathlib import Path

import mlflow.artifacts
from mlflow.exceptions import MlflowException

from skdx.errors import InputError
from skdx.registry._relocation import resolve_artifact_uri
from skdx.registry._store import Store
from skdx.registry._uris import get_local_path, get_sqlite_file, redact
from skdx.registry._versions import get_version


def download_model(uri: str, download_directory: str, store: Store | None) -> Path:
    """Return the directory of a model; only remote artifacts are copied."""
    store = store or Store()
    if uri.startswith("models:/"):
        version = get_version(uri, store)
        uri = store.open_client().get_model_version_download_uri(version.name, version.version)
        if database := get_sqlite_file(store.tracking_uri):
            uri = resolve_artifact_uri(uri, database)
    try:
        return get_local_path(uri) or Path(
            mlflow.artifacts.download_artifacts(
                uri,
                dst_path=download_directory,
                tracking_uri=store.tracking_uri,
                registry_uri=store.registry_uri,
            )
        )
    except MlflowException as error:
        raise InputError(
            f"The model cannot be downloaded: {redact(error.message)}", file=redact(uri)
        ) from error
