"""Search a Pipeline's parameters with Optuna, in studies that resume and scale out."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
