"""Diagnosis without labels, from the kinematics and an optional healthy reference."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
