"""Update the absolute artifact URIs of a local store that was moved or copied."""

from pathlib import Path

from skdx.registry._database import connect, create_lock, is_writable

# MLflow has no API that changes these columns, so this module depends on its schema.
_URI_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def get_artifact_root(database: Path) -> str:
    """Return the URI of the artifact directory beside `database`."""
    return database.with_name("artifacts").as_uri()


def relocate_artifacts(database: Path) -> None:
    """Rewrite the artifact URIs in `database` if it has moved, unless it is read-only."""
    new_root = get_artifact_root(database)
    if _read_stored_root(database) == new_root or not is_writable(database):
        return
    with create_lock(database, "open"):
        if old_root := _read_stored_root(database):
            with connect(database) as connection:
                for table, column in _URI_COLUMNS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                        f" WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": old_root, "new": new_root},
                    )
        _get_root_file(database).write_text(new_root)


def resolve_artifact_uri(uri: str, database: Path) -> str:
    """Return the current location of an artifact, also if a moved `database` is read-only."""
    old_root = _read_stored_root(database)
    if old_root and uri.startswith(f"{old_root}/"):
        return get_artifact_root(database) + uri.removeprefix(old_root)
    return uri


def _get_root_file(database: Path) -> Path:
    return database.with_name(f".{database.name}.artifacts")


def _read_stored_root(database: Path) -> str | None:
    """Return the artifact root to which the URIs in `database` refer."""
    file = _get_root_file(database)
    return file.read_text() if file.exists() else None
