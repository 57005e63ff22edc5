import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from typer.testing import CliRunner

import skdx
from skdx.cli import app
from skdx.datasets import make_gearbox
from skdx.errors import InputError

MACHINE = """
reference_shaft = "input"
faults = {inner_race = "bearings.input.inner_race"}
bearings.input = {shaft = "input", elements = 13, element_diameter = 0.2137, pitch_diameter = 1}
gears.pinion = {shaft = "input", teeth = 16, drives = "wheel"}
gears.wheel = {shaft = "output", teeth = 107}
"""


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def isolate_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="module")
def recordings():
    return make_gearbox(6, duration=2, labels=["normal", "inner_race"])


@pytest.fixture(scope="module")
def trained(recordings):
    data = recordings.windows(2048, 2048)
    forest = skdx.baselines.forest().set_params(clf__n_estimators=10)
    return forest.fit(data.X, data.faults), data


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    skdx.save_model(trained[0], directory, train=trained[1])
    return directory


@pytest.fixture
def faulty(recordings):
    return recordings.read(int(np.argmax(recordings.meta.label == "inner_race")))


def test_directory_is_diagnosed_despite_invalid_files(model, faulty):
    Path("files/more").mkdir(parents=True)
    Path("files/README.md").write_text("Not a recording.")
    Path("files/a broken.wav").write_bytes(b"RIFF")
    soundfile.write("files/b short.wav", faulty.data[0, :100], 6400)
    np.save("files/b without rate.npy", faulty.data[0])
    soundfile.write("files/c dead.wav", np.zeros(4096), 6400)
    soundfile.write("files/more/[red].wav", faulty.data[0], 6400, subtype="DOUBLE")
    outcome = run_cli(
        "diagnose", "files", "missing.csv", "--model", model, "--json", "--report", "r.html"
    )
    broken, short, no_fs, dead, good, missing = json.loads(
        outcome.stdout, parse_constant=pytest.fail
    )

    assert outcome.exit_code == 1
    for failed, cause in [
        (broken, "cannot be read"),
        (short, "too short"),
        (no_fs, "give --fs (the model's is 6400 Hz)"),
        (missing, "not exist"),
    ]:
        assert failed["diagnosis"] is None
        assert cause in failed["error"] and failed["file"] in failed["error"]
        assert failed["error"] in outcome.stderr
    assert (dead["diagnosis"], dead["probabilities"]) == ("inconclusive", {"inner_race": None})
    expected = skdx.load_model(model).diagnose(faulty.data).iloc[0]
    assert (good["diagnosis"], good["confidence"]) == ("inner_race", expected.confidence)
    assert "[red].wav" in Path("r.html").read_text()

    outcome = run_cli("diagnose", "files/more", "--model", model)
    assert outcome.exit_code == 0
    assert outcome.stdout.startswith("files/more/[red].wav: inner_race (")
    assert "simulated" in outcome.stdout


def test_model_channel_is_selected_by_name(model, faulty):
    pd.DataFrame({"other": 1.0, "acceleration": faulty.data[0]}).to_csv("named.csv", index=False)
    pd.DataFrame({"a": 1.0, "b": faulty.data[0]}).to_csv("unnamed.csv", index=False)
    outcome = run_cli("diagnose", "named.csv", "unnamed.csv", "--fs", 6400, "--model", model)
    assert outcome.stdout.startswith("named.csv: inner_race")
    assert "choose with --channel" in outcome.stderr
    assert (
        "inner_race"
        in run_cli(
            "diagnose", "unnamed.csv", "--fs", 6400, "--model", model, "--channel", "b"
        ).stdout
    )


def test_layout_and_tachometer_options_reach_the_reader(model, faulty):
    pulses = np.sin(2 * np.pi * 3 * faulty.rpm / 60 * np.arange(faulty.data.shape[1]) / 6400)
    table = pd.DataFrame({"time": 0.0, "acceleration": faulty.data[0], "key": pulses})
    Path("a.txt").write_text("1|2|3\n" + table.to_csv(sep="|", index=False))
    options = "--separator | --skip-rows 1 --time-column none --tachometer key --pulses-per-turn 3"
    outcome = run_cli(
        "diagnose", "a.txt", "--fs", 6400, "--model", model, "--json", *options.split()
    )
    (result,) = json.loads(outcome.stdout)
    assert (result["diagnosis"], result["start_time"]) == ("inner_race", 0)
    assert result["rpm"] == pytest.approx(faulty.rpm, rel=1e-3)
    assert [window["diagnosis"] for window in result["windows"]] == ["inner_race"] * 7


def test_kinematics_diagnose_without_a_model(faulty):
    Path("site").mkdir()
    Path("site/machine.toml").write_text(MACHINE)
    Path("site/manifest.csv").write_text(f"path,label,fs,rpm\na.npy,unknown,6400,{faulty.rpm}")
    np.save("site/a.npy", faulty.data[0])
    options = ["site/a.npy", "--machine", "site/machine.toml", "--fs", 6400]
    (result,) = json.loads(run_cli("diagnose", *options, "--rpm", faulty.rpm, "--json").stdout)
    assert result["diagnosis"] == result["evidence"][0]["label"] == "inner_race"
    assert json.loads(run_cli("diagnose", "site", "--json").stdout) == [result]
    assert "give --rpm" in run_cli("diagnose", *options).stderr
    with pytest.raises(InputError, match="--model, or --machine"):
        run_cli("diagnose", "site/a.npy")


def test_models_are_listed_promoted_rolled_back_and_exported(trained, faulty):
    assert "No model is registered" in run_cli("models").stdout
    for score in (0.5, 0.25):
        skdx.log_model(trained[0], "pump", scores={"test_macro_f1": score})
    listing = run_cli("models", "list", "pump").stdout
    assert "version 1 @champion" in listing and "version 2 @challenger" in listing
    assert "test_macro_f1 0.2500" in listing and "could not be compared" in listing

    def list_aliases():
        return [row["aliases"] for row in json.loads(run_cli("models", "list", "--json").stdout)]

    assert "Version 2 is now" in run_cli("models", "promote", "pump").stdout
    assert list_aliases() == [[], ["champion"]]
    run_cli("models", "rollback", "pump")
    assert list_aliases() == [["champion"], []]
    run_cli("models", "export", "pump/2", "exported")
    np.save("a.npy", faulty.data[0])
    for uri in ("exported", "models:/pump@champion"):
        assert run_cli("diagnose", "a.npy", "--fs", 6400, "--model", uri).stdout.startswith(
            "a.npy: inner_race"
        )
