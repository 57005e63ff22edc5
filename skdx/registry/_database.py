"""Create the schema of an SQLite database atomically."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from skdx.errors import InputError
from skdx.registry._uris import format_sqlite_uri, get_sqlite_file

_TIMEOUT_SECONDS = 60
# MLflow and Optuna fill these tables while they create a schema.
_SCHEMA_TABLES = frozenset({"alembic_version", "version_info", "workspaces"})


def initialize_database(uri: str, create_schema: Callable[[str], object]) -> None:
    """Give an SQLite database its complete schema, or leave it unchanged if interrupted.

    A partial schema, as an interrupted MLflow or Optuna leaves it, is replaced. A database that
    holds data, or that is not SQLite, is not modified. Concurrent calls are safe.

    Parameters
    ----------
    uri : str
        The SQLAlchemy URI of the database.
    create_schema : callable
        Takes the URI of a temporary database, creates the schema in it and closes its connections.
    """
    file = get_sqlite_file(uri)
    if file is None or has_data(file):
        return
    with create_lock(file, "open"), tempfile.TemporaryDirectory() as directory:
        if has_data(file):
            return
        template = Path(directory, file.name)
        create_schema(format_sqlite_uri(template))
        with connect(template) as source, connect(file) as target:
            # A complete schema may be in use. Otherwise the backup replaces it in one transaction.
            if not has_data(file) and list(source.iterdump()) != list(target.iterdump()):
                source.backup(target)


def has_data(file: Path) -> bool:
    """Return whether an SQLite file exists and has a row that is not part of its schema."""
    if not file.exists():
        return False
    with connect(file) as connection:
        rows = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        tables = (name.replace('"', '""') for (name,) in rows if name not in _SCHEMA_TABLES)
        return any(
            connection.execute(f'SELECT 1 FROM "{table}" LIMIT 1').fetchall() for table in tables
        )


@contextmanager
def connect(file: Path) -> Iterator[sqlite3.Connection]:
    """Open an SQLite file, and commit on exit. Database errors become an `InputError`."""
    try:
        with closing(sqlite3.connect(file, timeout=_TIMEOUT_SECONDS)) as connection, connection:
            yield connection
    except sqlite3.DatabaseError as error:
        raise InputError(f"SQLite cannot use the database: {error}.", file=file) from error


def is_writable(file: Path) -> bool:
    """Return whether this process may write or create `file`, and a journal beside it."""
    directory = next(parent for parent in file.parents if parent.exists())
    return os.access(directory, os.W_OK) and (not file.exists() or os.access(file, os.W_OK))


def check_writable(file: Path) -> None:
    """Raise an `InputError` if the store that holds `file` is read-only."""
    if not is_writable(file):
        raise InputError(
            "The store is read-only. Its models can be listed, loaded and exported; to write, "
            "copy it or set MLFLOW_TRACKING_URI to a writable store.",
            file=file.parent,
        )


def create_lock(file: Path, purpose: str) -> FileLock:
    """Return an inter-process lock in the directory of `file`, which must be writable."""
    check_writable(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(file.with_name(f".{purpose}.lock"))
