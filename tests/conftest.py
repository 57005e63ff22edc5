import os
from pathlib import Path

import pytest

# The tests must never write to the stores of whoever runs them.
for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "SKDX_OPTUNA_URI"):
    os.environ.pop(variable, None)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real recordings."""
    folder = os.environ.get("SKDX_DATA", "")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SKDX_DATA does not name a folder of real recordings")
    return Path(folder).resolve()
