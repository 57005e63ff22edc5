"""Parse, normalize and redact the URIs of stores and artifacts."""

import re
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from skdx.errors import InputError

_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
_DEFAULT_PORTS = {"postgresql": 5432, "mysql": 3306}


def redact(uri: str) -> str:
    """Return ``uri`` with its password replaced by ``***``.

    Examples
    --------
    >>> redact("postgresql://ada:s3cret@db/optuna")
    'postgresql://ada:***@db/optuna'
    """
    uri = re.sub(r"(?i)([?&](?:password|passwd|pwd)=)[^&]*", r"\1***", uri)
    return re.sub(r"(://[^:/]*:).*@", r"\1***@", uri)


def get_scheme(uri: str) -> str:
    """Return the scheme of `uri` without its database driver, or "" for a path.

    >>> [get_scheme(uri) for uri in ("mysql+pymysql://db/a", "databricks", "C:/runs", "runs")]
    ['mysql', 'databricks', '', '']
    """
    if uri in ("databricks", "databricks-uc"):
        return uri
    # A single letter is a Windows drive, and only some schemes need no slash after the colon.
    match = re.match(r"(?i)(arn|file|sqlite|uc):|([a-z][a-z0-9.-]+)(\+\w+)?:/", uri)
    return (match[1] or match[2]).lower() if match else ""


def is_database_uri(uri: str) -> bool:
    """Return whether MLflow opens `uri` as a database, with no server in between."""
    return get_scheme(uri) in _DATABASE_SCHEMES


def get_local_path(uri: str) -> Path | None:
    """Return the path that `uri` names, if it is a path or a ``file:`` URI."""
    scheme = get_scheme(uri)
    if scheme == "file":
        return Path(url2pathname(urlparse(uri).path))
    return None if scheme else Path(uri).expanduser()


def format_sqlite_uri(file: Path) -> str:
    """Return the absolute URI of an SQLite file."""
    # Only what SQLAlchemy would misread is escaped: MLflow takes the rest as a plain path.
    return "sqlite:///" + file.resolve().as_posix().replace("%", "%25").replace("?", "%3F")


def get_sqlite_file(uri: str) -> Path | None:
    """Return the absolute path of the database, if `uri` is an SQLite URI."""
    if get_scheme(uri) != "sqlite":
        return None
    # Loading a local model imports this module, and must not wait for SQLAlchemy.
    from sqlalchemy import make_url

    database = make_url(uri).database if ":///" in uri else None
    if not database or database.startswith((":memory:", "file:")):
        raise InputError(f"{uri} names no file; write it as sqlite:///path/to/file.db.")
    return Path(database).resolve()


def normalize_store_uri(uri: str) -> str:
    """Return a directory or SQLite URI as an absolute SQLite URI, and any other unchanged."""
    directory = get_local_path(uri)
    file = directory / "mlflow.db" if directory else get_sqlite_file(uri)
    return format_sqlite_uri(file) if file else uri


def get_database_identity(uri: str) -> object:
    """Return a value that is equal for two URIs of one database, whatever their driver and user."""
    if file := get_sqlite_file(uri):
        return file
    if not is_database_uri(uri):
        return uri
    from sqlalchemy import make_url

    url = make_url(uri)
    backend = url.get_backend_name()
    host = "127.0.0.1" if url.host in (None, "localhost") else url.host
    return backend, host, url.port or _DEFAULT_PORTS.get(backend), url.database
