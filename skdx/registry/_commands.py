"""Shell commands that run MLflow's server and UI on a store."""

import os
import shlex
import sys
from pathlib import Path

from skdx.registry._store import Store
from skdx.registry._uris import is_database_uri, redact


def format_environment(store: Store) -> str:
    """Return the variable assignments with which a ``skdx`` or ``mlflow`` command uses `store`."""
    assignments = (
        f"{_format_base_environment()} MLFLOW_TRACKING_URI={_quote_uri(store.tracking_uri)}"
    )
    if store.registry_uri != store.tracking_uri or "MLFLOW_REGISTRY_URI" in os.environ:
        assignments += f" MLFLOW_REGISTRY_URI={_quote_uri(store.registry_uri)}"
    return assignments


def format_serve_command(store: Store, name: str, alias: str = "champion", port: int = 5001) -> str:
    """Return the shell command that serves a registered model on the loopback interface."""
    return (
        f"{format_environment(store)} "
        f"mlflow models serve -m {shlex.quote(f'models:/{name}@{alias}')} "
        f"--env-manager local -h 127.0.0.1 -p {port}"
    )


def format_ui_command(store: Store) -> str:
    """Return the shell command that starts MLflow's UI, or the URI of the tracking server."""
    if not is_database_uri(store.tracking_uri):
        return redact(store.tracking_uri)
    options = f"--backend-store-uri {_quote_uri(store.tracking_uri)}"
    if store.registry_uri != store.tracking_uri and is_database_uri(store.registry_uri):
        options += f" --registry-store-uri {_quote_uri(store.registry_uri)}"
    return f"{_format_base_environment()} mlflow ui {options} -h 127.0.0.1"


def _format_base_environment() -> str:
    # MLflow starts its server by name, so this interpreter's scripts must be on the PATH.
    script_directory = shlex.quote(str(Path(sys.executable).parent))
    return f'PATH={script_directory}:"$PATH" MLFLOW_DISABLE_TELEMETRY=true'


def _quote_uri(uri: str) -> str:
    return shlex.quote(redact(uri))
