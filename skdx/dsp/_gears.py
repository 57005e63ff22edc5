"""Condition indicators of one gear."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from skdx.dsp._arrays import divide_or_zero
from skdx.dsp._checks import check_positive
from skdx.dsp._tracking import order_track
from skdx.errors import InputError

Array = NDArray[np.float64]

GEAR_INDICATORS = ("fm0", "fm4", "na4", "sideband_ratio", "sideband_level")
N_SIDEBANDS = 6


def gear_indicators(x: ArrayLike, fs: float, rpm: ArrayLike, teeth: int) -> dict[str, Array]:
    """FM0, FM4, NA4 and sideband ratios, from the synchronous average of a gear's shaft.

    The *residual* is the average without the first two shaft orders and the mesh harmonics; the
    *difference* also lacks the mesh harmonics' nearest sidebands.

    Parameters
    ----------
    x : array of shape (..., n_times)
    fs : float
        Sampling rate in hertz.
    rpm : float or array of shape (n_times,)
        Exact speed of the gear's own shaft; see `synchronous_average`.
    teeth : int

    Returns
    -------
    dict of arrays of shape (...)
        ``fm0``
            Peak-to-peak value over the summed amplitudes of the mesh harmonics: 2 for a pure
            mesh tone, more with heavy damage.
        ``fm4``
            Kurtosis of the difference: 3 for noise, more where a few teeth are damaged.
        ``na4``
            Kurtosis of the residual. Its usual denominator, the variance averaged over a
            gear's earlier recordings, is this recording's own.
        ``sideband_ratio``
            Summed amplitudes of six sidebands on each side of the mesh line, over that line.
        ``sideband_level``
            The two nearest sidebands over the RMS of the average.

        Each is 0 where its denominator is.
    """
    check_positive(teeth=teeth)
    average = order_track(x, fs, rpm).mean(axis=-2)
    n_samples = average.shape[-1]
    if teeth + 1 >= n_samples / 2:
        raise InputError(
            f"The mesh frequency of {teeth} teeth is above half of fs={fs} at this speed; "
            "use a higher sampling rate.",
            parameter="fs",
        )
    lines = fft.rfft(average)
    amplitude = 2 * np.abs(lines) / n_samples
    order = np.arange(lines.shape[-1])
    from_mesh = np.abs(order - teeth * np.maximum(1, np.round(order / teeth)))
    from_first = np.abs(order - teeth)
    sidebands = (order > 0) & (from_first > 0) & (from_first <= N_SIDEBANDS)
    residual = fft.irfft(lines * ((order > 2) & (from_mesh > 0)), n_samples)
    difference = fft.irfft(lines * ((order > 2) & (from_mesh > 1)), n_samples)
    values = (
        divide_or_zero(np.ptp(average, axis=-1), amplitude @ (from_mesh == 0)),
        _compute_kurtosis(difference),
        _compute_kurtosis(residual),
        divide_or_zero(amplitude @ sidebands, amplitude[..., teeth]),
        divide_or_zero(amplitude @ (from_first == 1), average.std(axis=-1)),
    )
    return dict(zip(GEAR_INDICATORS, values, strict=True))


def _compute_kurtosis(x: Array) -> Array:
    return divide_or_zero(np.mean(x**4, axis=-1), np.mean(x**2, axis=-1) ** 2)
