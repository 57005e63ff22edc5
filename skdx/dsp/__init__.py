"""Signal processing on plain arrays, with time on the last axis."""

from skdx.dsp._cycbd import cycbd
from skdx.dsp._gears import gear_indicators
from skdx.dsp._kurtogram import Kurtogram, kurtogram
from skdx.dsp._resample import resample
from skdx.dsp._spectra import envelope, envelope_spectrum, prewhiten, spectrum
from skdx.dsp._speed import refine_speed
from skdx.dsp._tqwt import itqwt, split_resonance, tqwt
from skdx.dsp._tracking import order_spectrum, order_track, synchronous_average, tachometer_speed

__all__ = [
    "Kurtogram",
    "cycbd",
    "envelope",
    "envelope_spectrum",
    "gear_indicators",
    "itqwt",
    "kurtogram",
    "order_spectrum",
    "order_track",
    "prewhiten",
    "refine_speed",
    "resample",
    "spectrum",
    "split_resonance",
    "synchronous_average",
    "tachometer_speed",
    "tqwt",
]
