"""Anti-aliased change of sampling rate."""

import functools
import math
from fractions import Fraction

import numpy as np
from scipy import signal

from skdx.errors import InputError

MAX_RATIO = 1000
# Covers the rounding of a time step, and is far below a bearing's slip.
SAME_RATE_TOLERANCE = 1e-3
# A classifier on log spectra can still detect a difference that is attenuated by only 80 dB.
BAND_ATTENUATION_DB = 160
BAND_TRANSITION = 0.08


def resample(x: np.ndarray, fs: float, new_fs: float) -> np.ndarray:
    """Resample the last axis from `fs` to `new_fs` hertz.

    The response is flat up to 0.4 of the lower rate and at least 80 dB down from half of it, so
    nothing is aliased. The ratio is a fraction that is exact for the usual rates, and otherwise
    within 0.05%. Rates closer than that count as equal.

    Examples
    --------
    >>> resample(np.zeros((2, 4800)), 48_000, 12_000).shape
    (2, 1200)
    """
    if not (fs > 0 and 1 / MAX_RATIO <= new_fs / fs <= MAX_RATIO):
        raise InputError(
            f"Cannot resample from {fs:g} Hz to {new_fs:g} Hz; check that both are in hertz.",
            parameter="fs",
        )
    ratio = Fraction(min(fs, new_fs) / max(fs, new_fs)).limit_denominator(MAX_RATIO)
    if ratio == 1:
        return x
    small, large = ratio.as_integer_ratio()
    up, down = (small, large) if new_fs < fs else (large, small)
    x = np.asarray(x, dtype=np.result_type(x, np.float32))
    # The filter's branches differ slightly in gain, which would turn a large offset into a tone.
    offset = x.mean(axis=-1, keepdims=True)
    taps = _design_antialias_filter(large).astype(x.dtype)
    return signal.resample_poly(x - offset, up, down, axis=-1, window=taps) + offset


@functools.lru_cache(maxsize=8)
def _design_antialias_filter(factor: int) -> np.ndarray:
    n_taps, beta = signal.kaiserord(85, 0.2 / factor)
    return signal.firwin(n_taps | 1, 0.9 / factor, window=("kaiser", beta))


def is_same_rate(first: float, second: float) -> bool:
    """Return whether two sampling rates are within 0.1%."""
    return math.isclose(first, second, rel_tol=SAME_RATE_TOLERANCE)


def resample_to_band(
    x: np.ndarray, fs: float, new_fs: float, bandwidth: float | None = None
) -> np.ndarray:
    """Resample and band-limit a signal, as a `WindowSet` does with its recordings.

    Parameters
    ----------
    x : array (..., n_times)
    fs, new_fs : float
        The current and the target sampling rate, in hertz. Rates within 0.1% count as equal.
    bandwidth : float, optional
        Remove all above this frequency; the response is flat up to 92% of it. A signal that
        has nothing there is left as it is, so a second call changes nothing.

    Examples
    --------
    >>> resample_to_band(np.ones((2, 4800)), 48_000, 12_000, bandwidth=4000).shape
    (2, 1200)
    """
    if not is_same_rate(fs, new_fs):
        x = resample(x, fs, new_fs)
    if bandwidth is None or bandwidth >= new_fs / 2 or _is_band_limited(x, bandwidth / new_fs):
        return x
    taps = _design_band_filter(bandwidth / new_fs)
    margins = [(0, 0)] * (x.ndim - 1) + [(len(taps) // 2,) * 2]
    padded = np.pad(x, margins, mode="reflect")
    return signal.oaconvolve(padded, np.array(taps, ndmin=x.ndim), mode="valid", axes=-1)


@functools.lru_cache(maxsize=8)
def _design_band_filter(edge: float) -> np.ndarray:
    n_taps, beta = signal.kaiserord(BAND_ATTENUATION_DB, 2 * edge * BAND_TRANSITION)
    return signal.firwin(
        n_taps | 1, edge * (1 - BAND_TRANSITION / 2), window=("kaiser", beta), fs=1
    )


def _is_band_limited(x: np.ndarray, edge: float) -> bool:
    length = min(x.shape[-1], 1024)
    frequencies, power = signal.welch(x, window=("kaiser", 20), nperseg=length)
    # The window spreads a line over seven bins on each side.
    above = power[..., frequencies > edge + 7 / length]
    return above.size > 0 and bool(np.all(above.sum(axis=-1) <= 1e-12 * power.sum(axis=-1)))
