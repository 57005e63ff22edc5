"""The engine under ``skdx tune`` and ``skdx compare``: studies, folds, fits and their runs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
