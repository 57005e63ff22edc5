"""Recordings from a user's directory, a public set or a simulator, and their windows."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
