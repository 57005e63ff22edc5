"""Rebuild the store that generate.py recorded."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from skdx.registry import Store


def restore_store(directory):
    """Write the store into `directory`, as if it had been moved there from /original/mlruns."""
    fixture_directory, directory = Path(__file__).parent, Path(directory)
    shutil.copytree(fixture_directory / "artifacts", directory / "artifacts")
    (directory / ".mlflow.db.artifacts").write_text("file:///original/mlruns/artifacts")
    for name in ("mlflow", "optuna"):
        with closing(sqlite3.connect(directory / f"{name}.db")) as connection:
            connection.executescript((fixture_directory / f"{name}.sql").read_text())
    return Store(directory)
