"""Amplitude and envelope spectra."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft
from scipy.signal import get_window

from skdx.dsp._arrays import remove_mean
from skdx.dsp._checks import check_positive, check_signal
from skdx.errors import InputError

Array = NDArray[np.float64]


def spectrum(x: ArrayLike, fs: float) -> tuple[Array, Array]:
    """One-sided amplitude spectrum under a Hann window, without the mean.

    Parameters
    ----------
    x : array of shape (..., n_times)
    fs : float
        Sampling rate in hertz.

    Returns
    -------
    hz : array of shape (n_times // 2 + 1,)
    amplitude : array of shape (..., n_times // 2 + 1)
        In the unit of `x`: a sine of amplitude 3 that falls on a bin reads 3.

    Examples
    --------
    >>> hz, amplitude = spectrum(3 * np.sin(2 * np.pi * 50 * np.arange(1000) / 1000), fs=1000)
    >>> print(hz[amplitude.argmax()], amplitude.max().round(6))
    50.0 3.0
    """
    signal = check_signal(x)
    check_positive(fs=fs)
    bins, window = _compute_hann_transform(signal)
    return fft.rfftfreq(len(window), 1 / fs), 2 * np.abs(bins) / window.sum()


def compute_power_spectrum(x: np.ndarray) -> np.ndarray:
    """Return `spectrum` of a checked array as power; the bins sum to about the variance."""
    bins, window = _compute_hann_transform(x)
    return (bins.real**2 + bins.imag**2) * (2 / (len(window) * (window @ window)))


def _compute_hann_transform(x: np.ndarray) -> tuple[np.ndarray, Array]:
    window = get_window("hann", x.shape[-1])
    return fft.rfft(remove_mean(x) * window), window


def compute_envelope(x: np.ndarray, gain: np.ndarray | None = None) -> np.ndarray:
    """Return `envelope` of a checked array. `gain` weights its `rfft`; by default, as Hilbert's."""
    n_times = x.shape[-1]
    bins = fft.rfft(remove_mean(x))
    if gain is None:
        bins[..., 1 : (n_times + 1) // 2] *= 2
    else:
        bins *= gain
    return np.abs(fft.ifft(bins, n_times))


def envelope(x: ArrayLike, fs: float, *, band_hz: tuple[float, float] | None = None) -> Array:
    """Instantaneous amplitude of a band: the magnitude of its analytic signal.

    Parameters
    ----------
    x : array of shape (..., n_times)
    fs : float
        Sampling rate in hertz.
    band_hz : (float, float), optional
        The band to demodulate, such as `kurtogram(x, fs).band_hz`. By default all but the mean.

    Returns
    -------
    array of shape (..., n_times)
    """
    signal = check_signal(x)
    check_positive(fs=fs)
    low, high = (0, fs / 2) if band_hz is None else band_hz
    if not 0 <= low < high <= fs / 2:
        raise InputError(
            f"band_hz={band_hz} must be increasing and within 0 to {fs / 2:g} Hz, half of fs={fs}.",
            parameter="band_hz",
        )
    n_times = signal.shape[-1]
    hz = fft.rfftfreq(n_times, 1 / fs)
    inside = (hz > 0) & (hz >= low) & (hz <= high)
    if not inside.any():
        raise InputError(
            f"band_hz={band_hz} lies between two bins {hz[1]:g} Hz apart; "
            "widen it or give a longer signal.",
            parameter="band_hz",
        )
    return compute_envelope(signal, 2 * inside)


def envelope_spectrum(
    x: ArrayLike, fs: float, *, band_hz: tuple[float, float] | None = None
) -> tuple[Array, Array]:
    """Amplitude spectrum of the `envelope`, where periodic impacts show as lines.

    Parameters
    ----------
    x : array of shape (..., n_times)
    fs : float
        Sampling rate in hertz.
    band_hz : (float, float), optional
        The band to demodulate. By default all but the mean.

    Returns
    -------
    hz, amplitude : arrays
        As `spectrum` returns them.

    Examples
    --------
    >>> t = np.arange(8000) / 8000
    >>> x = (1 + 0.5 * np.cos(2 * np.pi * 107 * t)) * np.sin(2 * np.pi * 3000 * t)
    >>> hz, amplitude = envelope_spectrum(x, fs=8000, band_hz=(2500, 3500))
    >>> print(hz[amplitude.argmax()], amplitude.max().round(6))
    107.0 0.5
    """
    return spectrum(envelope(x, fs, band_hz=band_hz), fs)


def prewhiten(x: ArrayLike) -> Array:
    """Cepstral prewhitening: give every frequency the same magnitude and keep its phase.

    This equals zeroing the real cepstrum. Gear tones and resonances vanish, and the timing of
    impacts, which lies in the phase, stays.

    Parameters
    ----------
    x : array of shape (..., n_times)

    Returns
    -------
    array of shape (..., n_times)
        Zero mean and unit variance; all zeros for a constant signal.
    """
    signal = check_signal(x)
    n_times = signal.shape[-1]
    # Subtracting a sample, unlike the mean, leaves a constant signal exactly zero.
    phases = np.sign(fft.rfft(signal - signal[..., :1]))
    phases[..., 0] = 0
    return fft.irfft(phases, n_times) * n_times / np.sqrt(n_times - 1)
