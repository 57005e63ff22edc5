"""Plots, as scikit-learn-style Displays: each holds its numbers and draws them on `ax`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
