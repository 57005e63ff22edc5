import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import MagicMock

import mlflow
import pytest
import sqlalchemy
from optuna.storages import RDBStorage
from optuna.study import StudyDirection

import skdx
from skdx.errors import InputError
from skdx.registry import (
    Store,
    _store,
    format_serve_command,
    format_ui_command,
    initialize_database,
    list_versions,
    redact,
)


@pytest.fixture
def mock_client(monkeypatch):
    """Replace MLflow's client class, so that no URI is contacted."""
    client_class = MagicMock()
    client_class.return_value.get_experiment_by_name.return_value = None
    monkeypatch.setattr(_store, "MlflowClient", client_class)
    return client_class


def dump_database(file):
    with closing(sqlite3.connect(file)) as connection:
        return list(connection.iterdump())


def create_optuna_schema(uri):
    RDBStorage(uri).engine.dispose()


def test_default_store_and_equivalent_local_uris(tmp_path, monkeypatch):
    assert Store().tracking_uri == f"sqlite:///{tmp_path}/mlruns/mlflow.db"
    for uri in ("sqlite:///other/mlflow.db", "other", (tmp_path / "other").as_uri()):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        assert Store() == Store("other") != Store("explicit")
    assert pickle.loads(pickle.dumps(Store())) == Store()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("directory", ["sqlite-runs", "databricks-runs", "http_runs", "run:1"])
def test_directory_that_resembles_a_scheme_is_local(directory, tmp_path):
    assert Store(tracking_uri=directory) == Store(tmp_path / directory)


@pytest.mark.parametrize("uri", ["sqlite://", "sqlite:///:memory:", "sqlite:runs.db"])
def test_sqlite_uri_without_a_file_is_refused(uri):
    with pytest.raises(InputError, match="names no file"):
        Store(tracking_uri=uri)


@pytest.mark.parametrize(
    ("tracking_uri", "registry_uri"),
    [
        ("databricks", "databricks-uc"),
        ("databricks://profile", "databricks-uc://profile"),
        ("https://mlflow.invalid", "https://mlflow.invalid"),
        ("arn:aws:sagemaker:region:0:server", "arn:aws:sagemaker:region:0:server"),
    ],
)
def test_server_uris_reach_mlflow_unchanged(
    tracking_uri, registry_uri, mock_client, monkeypatch, tmp_path
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
    Store().get_or_create_experiment("/Users/ada/pump")
    mock_client.assert_called_once_with(tracking_uri, registry_uri)
    mock_client.return_value.create_experiment.assert_called_once_with("/Users/ada/pump", None)
    assert format_ui_command(Store()) == tracking_uri
    assert not list(tmp_path.iterdir())


def test_databricks_experiment_needs_a_workspace_path(mock_client, monkeypatch):
    store = Store(tracking_uri="databricks")
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
    with pytest.raises(InputError, match="MLFLOW_EXPERIMENT_NAME"):
        store.get_or_create_experiment("pump")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "/Users/ada/skdx")
    store.get_or_create_experiment("pump")
    mock_client.return_value.create_experiment.assert_called_once_with("/Users/ada/skdx", None)


def test_registry_uri_separates_models_from_runs(pipeline, data, store, monkeypatch, tmp_path):
    shutil.copytree(store.folder, "shared")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "sqlite:///shared/mlflow.db")
    skdx.log_model(pipeline, "pump")
    assert list_versions(store=store).empty
    assert list_versions(store=Store("shared")).version.tolist() == [1]
    assert skdx.load_model("models:/pump@champion").card.window == data.train.length
    registry_uri = f"sqlite:///{tmp_path}/shared/mlflow.db"
    assert f"MLFLOW_REGISTRY_URI={registry_uri} " in format_serve_command(Store(), "pump")
    assert f"--registry-store-uri {registry_uri} " in format_ui_command(Store())
    assert f"MLFLOW_REGISTRY_URI={store.tracking_uri} " in format_serve_command(store, "pump")


def test_concurrent_processes_create_one_store(tmp_path):
    code = "from skdx.registry import Store; print(Store().get_or_create_experiment('shared'))"
    workers = [
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(3)
    ]
    assert {worker.communicate()[0].strip() for worker in workers} == {b"1"}
    assert [path.name for path in tmp_path.iterdir()] == ["mlruns"]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("column_count", [1, 12])
@pytest.mark.parametrize("atomic", [True, False], ids=["skdx", "plain_mlflow"])
def test_store_opens_after_a_kill_during_schema_creation(atomic, column_count, empty_store):
    """Plain MLflow leaves the partial schema that skdx 0.1.0 left."""
    store = Store()
    store.folder.mkdir()
    if (pid := os.fork()) == 0:
        statements = []

        def kill_after_new_column(connection, cursor, statement, *args):
            statements.extend(["ADD COLUMN"] * ("ADD COLUMN" in statement))
            if len(statements) == column_count:
                os.kill(os.getpid(), signal.SIGKILL)

        sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", kill_after_new_column)
        try:
            store.open_client() if atomic else mlflow.MlflowClient(store.tracking_uri)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
    assert (store.folder / "mlflow.db").exists() != atomic
    assert store.get_or_create_experiment("pump") == "1"


def test_tune_command_resumes_after_a_kill_during_store_creation(tmp_path):
    Path("study.toml").write_text(
        "data.options = { n_recordings = 5, duration = 0.5, labels = ['normal', 'wear'] }\n"
        "models.forest = { recipe = 'forest', params = { clf__n_estimators = 3 } }\n"
    )
    code = "from skdx.cli import main; main()"
    command = [sys.executable, "-c", code, "tune", "study.toml", "--workers=1", "--name=pump"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        # MLflow's migrations have begun once any database has a table.
        while process.poll() is None and not any(
            file.stat().st_size for file in tmp_path.glob("*/mlflow.db")
        ):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    subprocess.run(command, check=True)
    assert list_versions("pump").aliases.tolist() == [["champion"]]


def test_interrupted_creation_writes_no_database():
    def create_part_of_schema(uri):
        create_optuna_schema(uri)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        initialize_database(Store().optuna_uri, create_part_of_schema)
    assert not Path("mlruns/optuna.db").exists()


def test_partial_schema_is_replaced_and_data_is_kept():
    uri, file = Store().optuna_uri, Path("mlruns/optuna.db")
    initialize_database(uri, create_optuna_schema)
    expected, content = dump_database(file), file.read_bytes()
    initialize_database(uri, create_optuna_schema)
    assert file.read_bytes() == content

    with closing(sqlite3.connect(file)) as connection:
        connection.execute("DROP INDEX ix_trials_study_id")
    initialize_database(uri, create_optuna_schema)
    assert dump_database(file) == expected

    RDBStorage(uri).create_new_study([StudyDirection.MAXIMIZE], "pump")
    initialize_database(uri, create_optuna_schema)
    assert RDBStorage(uri).get_study_id_from_name("pump") == 1


def test_file_that_is_no_database_is_reported_and_kept(tmp_path):
    file = tmp_path / "mlflow.db"
    file.write_text("time,amplitude\n" * 100)
    with pytest.raises(InputError, match="not a database") as raised:
        Store(tmp_path).open_client()
    assert raised.value.file == str(file)
    assert file.read_text() == "time,amplitude\n" * 100


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_moved_store_is_relocated(transfer, pipeline, data, store, monkeypatch):
    shutil.move(store.folder, "old é")
    skdx.log_model(pipeline, "pump", store=Store("old é"))
    transfer("old é", "new #1")
    moved = Store("new #1")
    assert skdx.log_model(pipeline, "pump", store=moved).version == 2
    shutil.rmtree("old é", ignore_errors=True)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", moved.tracking_uri)
    for version in (1, 2):
        served = mlflow.pyfunc.load_model(f"models:/pump/{version}")
        assert len(served.predict(data.test.X.iloc[:2])) == 2


READ_ONLY_SCRIPT = """
import pytest
from typer.testing import CliRunner
import skdx
from skdx.cli import app
from skdx.registry import Store, promote

with pytest.raises(PermissionError):
    open("mounted/mlflow.db", "ab")
for arguments in (["list"], ["export", "pump", "exported"]):
    print(CliRunner().invoke(app, ["models", *arguments], catch_exceptions=False).output)
print(skdx.load_model("models:/pump@champion").card.window)
for write in (lambda: promote("pump", 1), lambda: Store().get_or_create_experiment("pump")):
    with pytest.raises(skdx.InputError, match="store is read-only"):
        write()
"""


def test_moved_read_only_store_lists_loads_and_exports(pipeline, store, monkeypatch):
    # Root ignores permission bits unless it drops this capability.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if prefix and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to honor permission bits")
    skdx.log_model(pipeline, "pump", store=store)
    store.folder.rename("mounted")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "mounted")
    subprocess.run(["chmod", "-R", "a-w", "mounted"], check=True)
    try:
        command = [*prefix, sys.executable, "-c", READ_ONLY_SCRIPT]
        output = subprocess.check_output(command, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", "mounted"], check=True)
    assert output.startswith("pump version 1 @champion")
    assert output.endswith("512\n")
    assert Path("exported/MLmodel").stat().st_mode & 0o200


def test_loading_a_directory_imports_no_mlflow(saved):
    code = (
        "import sys, skdx; skdx.load_model(sys.argv[1]);"
        "print([name for name in ('mlflow', 'sqlalchemy', 'optuna') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, saved], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("tracking_uri", "optuna_uri"),
    [
        (None, "sqlite:///mlruns/../mlruns/mlflow.db"),
        (
            "postgresql://a:secret@localhost/runs",
            "postgresql+psycopg://b:secret@127.0.0.1:5432/runs",
        ),
    ],
)
def test_optuna_cannot_share_the_mlflow_database(tracking_uri, optuna_uri, monkeypatch):
    store = Store(tracking_uri=tracking_uri)
    monkeypatch.setenv("SKDX_OPTUNA_URI", optuna_uri + "2")
    assert store.optuna_uri == optuna_uri + "2"
    monkeypatch.setenv("SKDX_OPTUNA_URI", optuna_uri)
    with pytest.raises(InputError, match="schema version") as raised:
        _ = store.optuna_uri
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://ada:s3cret@db/runs",
        "postgresql://ada:s3cret@:/s3cret@db:5432/runs",
        "postgresql://db/runs?user=ada&password=s3cret&sslmode=require",
        "https://ada:s3cret@mlflow.example",
    ],
)
def test_passwords_are_redacted(uri):
    tracking, registry = Store(tracking_uri=uri), Store(registry_uri=uri)
    commands = [format_serve_command(store, "pump") for store in (tracking, registry)]
    for text in (
        redact(uri),
        repr(tracking),
        repr(registry),
        format_ui_command(tracking),
        *commands,
    ):
        assert "s3cret" not in text
        assert "ada" in text


def test_commands_bind_to_loopback_without_telemetry():
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
    for command in (format_serve_command(Store(), "pump"), format_ui_command(Store())):
        assert "-h 127.0.0.1" in command
        assert "MLFLOW_DISABLE_TELEMETRY=true" in command
