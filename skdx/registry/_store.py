"""The locations of runs, studies, models and cached features."""

import os
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from skdx.errors import InputError
from skdx.registry._database import check_writable, create_lock, initialize_database
from skdx.registry._relocation import get_artifact_root, relocate_artifacts
from skdx.registry._uris import (
    format_sqlite_uri,
    get_database_identity,
    get_local_path,
    get_scheme,
    get_sqlite_file,
    is_database_uri,
    normalize_store_uri,
    redact,
)


@dataclass(frozen=True, init=False)
class Store:
    """An MLflow store, with Optuna's database and the feature cache beside it.

    Without `folder` and `tracking_uri`, the store is the one that ``MLFLOW_TRACKING_URI`` and
    ``MLFLOW_REGISTRY_URI`` name, or else ``./mlruns``. The artifact paths of a local store that
    was moved or copied are updated when it is next opened.

    Parameters
    ----------
    folder : path, optional
        The directory of ``mlflow.db``, ``optuna.db``, ``artifacts`` and ``cache``.
    tracking_uri : str, optional
        An MLflow server or database to use instead of ``mlflow.db``. The directory of an SQLite
        file is the default `folder`.
    registry_uri : str, optional
        The server or database of registered models. By default the same as for runs.
    """

    folder: Path
    tracking_uri: str
    registry_uri: str

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        tracking_uri: str | None = None,
        registry_uri: str | None = None,
    ) -> None:
        if folder is None and tracking_uri is None:
            tracking_uri = os.environ.get("MLFLOW_TRACKING_URI")
            registry_uri = registry_uri or os.environ.get("MLFLOW_REGISTRY_URI")
        if tracking_uri and (directory := get_local_path(tracking_uri)):
            folder, tracking_uri = directory, None
        if tracking_uri and (database := get_sqlite_file(tracking_uri)):
            folder = folder or database.parent
        directory = Path(folder or "mlruns").expanduser().resolve()
        tracking_uri = normalize_store_uri(tracking_uri or str(directory))
        if not registry_uri and get_scheme(tracking_uri) == "databricks":
            # MLflow's default: Unity Catalog, with the same profile.
            registry_uri = tracking_uri.replace("databricks", "databricks-uc", 1)
        object.__setattr__(self, "folder", directory)
        object.__setattr__(self, "tracking_uri", tracking_uri)
        object.__setattr__(self, "registry_uri", normalize_store_uri(registry_uri or tracking_uri))

    def __repr__(self) -> str:
        uris = dict.fromkeys((self.tracking_uri, self.registry_uri))
        return f"Store({str(self.folder)!r}, {', '.join(repr(redact(uri)) for uri in uris)})"

    @property
    def optuna_uri(self) -> str:
        """The database of studies: ``SKDX_OPTUNA_URI``, or else ``optuna.db`` in `folder`."""
        uri = os.environ.get("SKDX_OPTUNA_URI") or format_sqlite_uri(self.folder / "optuna.db")
        mlflow_databases = map(get_database_identity, (self.tracking_uri, self.registry_uri))
        if get_database_identity(uri) in mlflow_databases:
            raise InputError(
                f"Optuna and MLflow cannot share the database {redact(uri)}: both keep their "
                "schema version in the same table. Set SKDX_OPTUNA_URI to another database.",
                parameter="SKDX_OPTUNA_URI",
            )
        return uri

    @property
    def cache(self) -> Path:
        """The directory of cached features."""
        return self.folder / "cache"

    @property
    def has_registry(self) -> bool:
        """False if the registry is an SQLite file that does not exist yet."""
        database = get_sqlite_file(self.registry_uri)
        return database is None or database.exists()

    def open_client(self) -> MlflowClient:
        """Return an MLflow client, without changing MLflow's global settings.

        A local database is first created if it is missing, and relocated if it has moved.
        """
        for uri in dict.fromkeys((self.tracking_uri, self.registry_uri)):
            initialize_database(uri, self._create_mlflow_schema)
        if tracking_database := get_sqlite_file(self.tracking_uri):
            relocate_artifacts(tracking_database)
            # A registry in another directory did not move, and may serve the original of a copy.
            database = get_sqlite_file(self.registry_uri)
            if database and database.parent == tracking_database.parent:
                relocate_artifacts(database)
        return MlflowClient(self.tracking_uri, self.registry_uri)

    def create_registry_lock(self) -> FileLock:
        """Return the lock that serializes changes of versions and aliases."""
        database = get_sqlite_file(self.registry_uri)
        return create_lock(database or self.folder / "mlflow.db", "registry")

    def get_or_create_experiment(self, name: str) -> str:
        """Return the id of the experiment `name` for new runs; a deleted one is restored."""
        if database := get_sqlite_file(self.tracking_uri):
            check_writable(database)
        if get_scheme(self.tracking_uri) == "databricks" and not name.startswith("/"):
            name = _get_databricks_experiment_name()
        client = self.open_client()
        if (experiment := client.get_experiment_by_name(name)) is None:
            # A server chooses the artifact location itself.
            location = self._artifact_root if is_database_uri(self.tracking_uri) else None
            try:
                return client.create_experiment(name, location)
            except MlflowException:
                # Another process may have created it since the lookup.
                if (experiment := client.get_experiment_by_name(name)) is None:
                    raise
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    @property
    def _artifact_root(self) -> str:
        return get_artifact_root(get_sqlite_file(self.tracking_uri) or self.folder / "mlflow.db")

    def _create_mlflow_schema(self, uri: str) -> None:
        # Slow to import, and not needed for a server.
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        SqlAlchemyStore(uri, self._artifact_root).engine.dispose()


def _get_databricks_experiment_name() -> str:
    if name := os.environ.get("MLFLOW_EXPERIMENT_NAME"):
        return name
    raise InputError(
        "Databricks names an experiment by its workspace path. Set MLFLOW_EXPERIMENT_NAME, "
        "for example to /Users/USER/skdx.",
        parameter="MLFLOW_EXPERIMENT_NAME",
    )
