"""Order spectra and the scoring of defect frequencies."""

from skdx.orders._harmonics import HarmonicComb

__all__ = ["HarmonicComb"]
