"""Fault diagnosis of rotating machines from vibration or torque."""

import lazy_loader

from skdx._mlflow_settings import set_mlflow_defaults

set_mlflow_defaults()

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
