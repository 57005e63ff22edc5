import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from skdx.registry import Store

# Worker processes import the toy classifier by name.
HERE = str(Path(__file__).parent)
sys.path.insert(0, HERE)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("empty"))
    store.open_client().search_experiments()
    return store.folder


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", HERE, prepend=os.pathsep)
    for variable in ("MLFLOW_TRACKING_URI", "SKDX_OPTUNA_URI"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def store(empty_store, tmp_path):
    """The default store; a copy, as MLflow takes seconds to create its tables."""
    return Store(shutil.copytree(empty_store, tmp_path / "mlruns"))


@pytest.fixture
def start_process():
    """Start a command in a process group of its own, which ends with the test."""
    started = []

    def start_process(command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, start_new_session=True, **pipes | options))
        return started[-1]

    yield start_process
    for process in reversed(started):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
