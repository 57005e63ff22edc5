"""The models that ours must beat, each a plain scikit-learn Pipeline."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
