"""The fast kurtogram."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft
from scipy.signal.windows import tukey

from skdx.dsp._checks import check_positive, check_signal
from skdx.errors import InputError

# Kurtosis from fewer samples than this has too large a variance.
MIN_BAND_SAMPLES = 64
MAX_BANDS = 64


@dataclass(frozen=True)
class Kurtogram:
    """Spectral kurtosis of a signal, for bands of several widths.

    Attributes
    ----------
    kurtosis : array of shape (n_levels, n_columns)
        An image: the columns divide 0 to fs / 2 evenly, and a band fills those that it covers.
        Gaussian noise reads 0, a steady tone -1, and impacts more than 0.
    levels : array of shape (n_levels,)
        Base-2 logarithm of each row's number of bands.
    band_hz : (float, float)
        The band of highest kurtosis.
    """

    kurtosis: NDArray[np.float64]
    levels: NDArray[np.float64]
    band_hz: tuple[float, float]


def kurtogram(x: ArrayLike, fs: float) -> Kurtogram:
    """Find the band in which a signal is most impulsive.

    Antoni's fast kurtogram: the range is cut into 1, 2, 3, 4, 6, 8, 12 ... 64 equal bands, and
    each band's complex envelope c scores ``mean(|c|**4) / mean(|c|**2)**2 - 2``. The bands are
    slices of one Fourier transform, where the original uses a tree of FIR filters.

    Parameters
    ----------
    x : array of shape (n_times,)
    fs : float
        Sampling rate in hertz.

    Returns
    -------
    Kurtogram
    """
    signal = check_signal(x)
    check_positive(fs=fs)
    if signal.ndim != 1:
        raise InputError(
            f"x has shape {signal.shape}; give kurtogram one channel at a time.", parameter="x"
        )
    # Without the taper, the discontinuity between the ends is an impact in quiet bands.
    bins = fft.rfft((signal - signal.mean()) * tukey(len(signal), 0.04))[1:]
    max_count = np.clip(len(bins) // MIN_BAND_SAMPLES, 1, MAX_BANDS)
    counts = sorted(
        n for k in range(MAX_BANDS.bit_length()) for n in (2**k, 3 * 2**k) if n <= max_count
    )
    rows = [_compute_band_kurtosis(bins, count) for count in counts]

    best = max(rows, key=np.max)
    width = fs / 2 / len(best)
    low = int(best.argmax()) * width
    columns = np.lcm.reduce(counts)
    image = np.array([np.repeat(row, columns // len(row)) for row in rows])
    return Kurtogram(image, np.log2(counts), (low, min(low + width, fs / 2)))


def _compute_band_kurtosis(bins: NDArray[np.complex128], count: int) -> NDArray[np.float64]:
    width = len(bins) // count
    bands = bins[(np.arange(count) * len(bins) // count)[:, None] + np.arange(width)]
    power = np.abs(fft.ifft(bands * tukey(width, 0.1), fft.next_fast_len(2 * width))) ** 2
    mean = power.mean(axis=1, keepdims=True)
    relative = np.divide(power, mean, out=np.ones_like(power), where=mean > 0)
    return np.mean(relative**2, axis=1) - 2
