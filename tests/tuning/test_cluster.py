"""PostgreSQL, an MLflow server, a Dask scheduler and two workers, all real, on loopback.

The tests share the servers, so the two that kill one permanently come last.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import toy
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skdx.registry import Store, load_model
from skdx.tuning import search

pytestmark = pytest.mark.skipif(
    os.environ.get("SKDX_CLUSTER") != "1",
    reason="needs PostgreSQL: run .ci/services, then set SKDX_CLUSTER=1",
)

PASSWORD = "n0t-for-l0gs"
BIN = Path(sys.executable).parent


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def postgres():
    """A server that asks for a password, and a function that runs its tools."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    # PostgreSQL refuses to run as root, and its own user cannot enter pytest's directories.
    user = "postgres" if os.geteuid() == 0 else None
    port = find_free_port()
    env = {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGUSER": "skdx", "PGPASSWORD": PASSWORD}
    with tempfile.TemporaryDirectory() as directory:

        def run_tool(name, *arguments):
            command = [programs / name, *arguments]
            return subprocess.check_output(command, user=user, cwd=directory, env=env, text=True)

        Path(directory, "password").write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)
        run_tool(
            "initdb",
            "data",
            "-NU",
            "skdx",
            "-E",
            "UTF8",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
        )
        run_tool("pg_ctl", "start", "-D", "data", "-l", "log", "-o", "-F -h 127.0.0.1 -k ''")
        try:
            run_tool("createdb", "mlflow")
            yield SimpleNamespace(
                run_tool=run_tool, uri=f"postgresql://skdx:{PASSWORD}@127.0.0.1:{port}"
            )
        finally:
            run_tool("pg_ctl", "stop", "-D", "data", "-m", "immediate")


@pytest.fixture(scope="module")
def servers(postgres, tmp_path_factory):
    from distributed import Client

    root, running = tmp_path_factory.mktemp("cluster"), {}
    env = os.environ | {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(str(Path(__file__).parents[n]) for n in (0, 2)),
        "MLFLOW_BACKEND_STORE_URI": postgres.uri.replace(":", "+psycopg:", 1) + "/mlflow",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",
    }

    def start_server(name, command):
        (directory := root / name).mkdir()
        with (directory / "log").open("w") as log:
            running[name] = subprocess.Popen(
                command.split(),
                cwd=directory,
                env=env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    tracking, scheduling = find_free_port(), find_free_port()
    scheduler = f"tcp://127.0.0.1:{scheduling}"
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    try:
        start_server("mlflow", f"mlflow server --host 127.0.0.1 --port {tracking} --workers 1")
        start_server("scheduler", f"dask scheduler --port {scheduling} {local}")
        for name in ("east", "west"):
            start_server(name, f"dask worker {scheduler} --nthreads 1 --local-directory . {local}")
        toy.wait_until(lambda: is_listening(tracking) and is_listening(scheduling))
        with Client(scheduler, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=240)
            uri = f"http://skdx:{PASSWORD}@127.0.0.1:{tracking}"
            yield SimpleNamespace(
                root=root, running=running, scheduler=scheduler, uri=uri, dask=client
            )
    finally:
        for process in running.values():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def store(postgres, servers, monkeypatch):
    """The server's store, with a new database of studies."""
    database = f"optuna{find_free_port()}"
    postgres.run_tool("createdb", database)
    monkeypatch.setenv("SKDX_OPTUNA_URI", f"{postgres.uri}/{database}")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", servers.uri)
    return Store()


def test_tune_uses_cluster_and_stores_no_password(store, postgres, servers, tmp_path):
    study = Path(__file__).with_name("tiny.toml")
    command = [BIN / "skdx", "tune", study, "--scheduler", servers.scheduler]
    servers.dask.get_task_stream()  # starts recording
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    toy.assert_study_is_complete(store, 3, "tiny")
    assert load_model("models:/tiny@champion").card.simulated
    tasks = servers.dask.get_task_stream()
    assert len(tasks) > 3 + 2  # beside trials and final fits, feature extraction
    assert len({task["worker"] for task in tasks}) == 2

    databases = ("mlflow", store.optuna_uri.rsplit("/")[-1])
    texts = [done.stdout, done.stderr, *(postgres.run_tool("pg_dump", name) for name in databases)]
    files = [file for top in (servers.root, tmp_path) for file in top.rglob("*") if file.is_file()]
    assert "MLmodel" in {file.name for file in files}
    assert not [text for text in texts if PASSWORD in text]
    assert not [file for file in files if PASSWORD.encode() in file.read_bytes()]


def test_authentication_error_omits_password(store, monkeypatch):
    monkeypatch.setenv("SKDX_OPTUNA_URI", store.optuna_uri.replace(PASSWORD, "wr0ng"))
    with pytest.raises(OSError, match="password authentication failed") as caught:
        toy.run_search(workers=1)
    assert "wr0ng" not in str(caught.value)


def test_advisory_lock_is_released_when_holder_is_killed(store, start_process, tmp_path):
    (tmp_path / "fit_limit").write_text("1")
    first = start_process(toy.build_command(tmp_path, trials=3, workers=1, name="relay"))
    toy.wait_until(lambda: len(toy.read_fits(tmp_path)) == 2)
    with ThreadPoolExecutor() as pool:
        second = pool.submit(toy.run_search, tmp_path, trials=3, workers=1, name="relay")
        with pytest.raises(TimeoutError):
            second.result(timeout=2)
        assert len(toy.read_fits(tmp_path)) == 2
        first.kill()
        first.wait()
        (tmp_path / "fit_limit").unlink()
        second.result()
    toy.assert_study_is_complete(store, 3, "relay")


def test_crashing_trial_is_isolated_on_cluster(store, servers):
    space = {"clf__behavior": ["fit", "crash"]}
    result = toy.run_search(space=space, scheduler=servers.scheduler, name="poison")
    assert list(result.trials["state"]) == ["complete", "failed"]


def test_feature_extraction_survives_worker_loss(store, servers, tmp_path):
    extract = FunctionTransformer(toy.extract_features, kw_args={"directory": str(tmp_path)})
    pipeline = make_pipeline(extract, toy.Toy())
    result = search(pipeline, {}, toy.X, toy.Y, scheduler=servers.scheduler, name="features")
    assert (tmp_path / "killed").exists()
    assert result.holes.empty


def test_trial_is_retried_after_worker_loss(store, servers, start_process, tmp_path):
    servers.dask.wait_for_workers(2, timeout=240)
    (tmp_path / "fit_limit").write_text("2")
    study = start_process(
        toy.build_command(tmp_path, trials=6, scheduler=servers.scheduler, name="loss")
    )
    toy.wait_until(lambda: len(toy.read_fits(tmp_path)) >= 4)
    killed_fit = toy.read_fits(tmp_path)[-1]
    os.killpg(servers.running[Path(killed_fit["cwd"]).name].pid, signal.SIGKILL)
    (tmp_path / "fit_limit").unlink()
    output = study.communicate(timeout=240)[0]
    assert study.returncode == 0, output
    toy.assert_study_is_complete(store, 6, "loss")
    worker_names = [
        Path(fit["cwd"]).name for fit in toy.read_fits(tmp_path) if fit["x"] == killed_fit["x"]
    ]
    assert sorted(worker_names) == ["east", "west"]


def test_study_resumes_after_scheduler_loss(store, servers, start_process, tmp_path):
    (tmp_path / "fit_limit").write_text("1")
    study = start_process(
        toy.build_command(tmp_path, trials=3, scheduler=servers.scheduler, name="orphan")
    )
    toy.wait_until(lambda: len(toy.read_fits(tmp_path)) >= 2)
    servers.running["scheduler"].kill()
    assert "connection to the Dask scheduler was lost" in study.communicate(timeout=240)[0]
    (tmp_path / "fit_limit").unlink()
    toy.run_search(tmp_path, trials=3, workers=1, name="orphan")
    toy.assert_study_is_complete(store, 3, "orphan")
