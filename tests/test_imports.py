"""Start-up stays quick because heavy libraries load only when they are needed."""

import subprocess
import sys

import pytest

HEAVY = {"matplotlib", "mlflow", "optuna", "pandas", "sklearn", "torch"}


@pytest.mark.parametrize("module", ["skdx", "skdx.cli", "skdx.decomposition"])
def test_no_heavy_library_is_loaded(module):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert module in loaded
    assert HEAVY & set(loaded) == set()
