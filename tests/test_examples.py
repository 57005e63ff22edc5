"""Each example runs, and prints its score beside a baseline's."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.stem)
def test_example_runs(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    printed = capsys.readouterr().out
    scores = dict(re.findall(r"^  (.+): (\d\.\d\d)$", printed, re.M))
    assert "simulated" in printed
    assert any(name.startswith("baseline") for name in scores)
    assert float(next(iter(scores.values()))) > 0.6
