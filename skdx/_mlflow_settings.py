"""The only module that sets MLflow's environment variables."""

import os


def set_mlflow_defaults(*, quiet: bool = False) -> None:
    """Set the variables that the user has not set. MLflow reads some of them on import.

    With `quiet`, MLflow also logs nothing below the level ``WARNING``.
    """
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    # The link that MLflow prints for each finished run would include a server's password.
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    if quiet:
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
