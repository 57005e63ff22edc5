from pathlib import Path

import pytest
from typer.testing import CliRunner

from skdx.cli import app

STUDY = """
seeds = [0, 1]

[data]
simulate = "coupling"
options = { n_recordings = 3, duration = 10 }
length = 100

[models."[bold]trees"]
recipe = "forest"
params = { clf__n_estimators = 5 }

[models.stump]
recipe = "forest"
params = { clf__n_estimators = 1 }
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    (tmp_path / "trees.toml").write_text(STUDY)
    return lambda *options: CliRunner().invoke(app, ["compare", "trees.toml", *options])


def test_output_has_summary_and_simulation_warning(run):
    result = run()
    assert result.exit_code == 0
    assert "trees: macro_f1 per test window, on SIMULATED data" in result.output
    assert "Welch's t-test over seeds, against [bold]trees." in result.output
    assert "loosening" in result.output
    assert "stump" in Path("mlruns/reports/compare-trees.html").read_text(encoding="utf-8")
    again = run("--model", "stump", "--seeds", "1", "--report", "stump.html").output
    assert "[bold]trees" not in again
    assert again.count("(reused)") == 1
    assert Path("stump.html").exists()


def test_unknown_model_raises_with_suggestion(run):
    assert "Did you mean 'stump'" in str(run("--model", "stomp").exception)
