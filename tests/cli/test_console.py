import time

from skdx import progress
from skdx.cli import _console


def test_redirected_output_gets_periodic_status_lines(capsys, monkeypatch):
    monkeypatch.setattr(_console, "_LOG_INTERVAL_SECONDS", 0.01)
    output, deadline = "", time.monotonic() + 30
    with (
        progress.use_reporter(_console.ConsoleReporter()),
        progress.track_stage("Preparing [a]"),
        progress.track_stage("Decomposing", 8) as advance,
    ):
        advance(3)
        while "3 of 8" not in output and time.monotonic() < deadline:
            time.sleep(0.02)
            output += capsys.readouterr().out
    assert "  Preparing [a]; Decomposing: 3 of 8 (" in output
