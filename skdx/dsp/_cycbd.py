"""Blind deconvolution that maximises cyclostationarity."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import linalg

from skdx.errors import InputError

# Without it, whitening would raise the rounding noise of an empty band to the level of the signal.
DIAGONAL_LOADING = 1e-6


class Deconvolution(NamedTuple):
    """The result of `cycbd`.

    Attributes
    ----------
    source : array (n_times - n_taps + 1,)
        The filtered signal, with unit power.
    taps : array (n_taps,)
        The inverse filter: ``source`` is ``np.convolve(x - x.mean(), taps, "valid")``.
    strengths : array (n_harmonics,)
        The depth of each harmonic in the source's power, from 0 to 1. Their squares sum to the
        indicator of second-order cyclostationarity, ICS2.
    """

    source: np.ndarray
    taps: np.ndarray
    strengths: np.ndarray


def cycbd(
    x: ArrayLike,
    fs: float,
    cyclic_hz: float,
    *,
    n_harmonics: int = 5,
    n_taps: int = 32,
    max_iterations: int = 20,
    tolerance: float = 1e-2,
) -> Deconvolution:
    """Find the filter whose output's power repeats most strongly at `cyclic_hz`.

    This is CYCBD (Buzzoni, Antoni and D'Elia, Journal of Sound and Vibration, 2018). From a
    whitening filter, it alternates between fitting the periodic part of the output's power and
    taking the filter that puts most energy there, the top eigenvector of a weighted covariance. So
    it recovers impacts at a known frequency even beside stronger ones at another. Unlike the
    authors' code it keeps all the weights, not only the highest, so the criterion is monotonic.

    Parameters
    ----------
    x : array (n_times,)
    fs, cyclic_hz : float
        The sampling rate and the impact frequency.
    tolerance : float
        Stop when ICS2 grows by less than this fraction.
    """
    x = np.asarray(x, dtype=float)
    if x.ndim != 1 or len(x) < 4 * n_taps or not np.isfinite(x).all():
        raise InputError(
            f"x must be one finite signal of {4 * n_taps} samples (4 n_taps) or more.",
            parameter="x",
        )
    if not 0 < cyclic_hz < fs / 2:
        raise InputError(
            f"cyclic_hz={cyclic_hz} must lie between 0 and half of fs={fs}.", parameter="cyclic_hz"
        )
    lagged = np.ascontiguousarray(sliding_window_view(x - x.mean(), n_taps)[:, ::-1])
    n = len(lagged)
    if not np.ptp(x):
        return Deconvolution(np.zeros(n), np.zeros(n_taps), np.zeros(n_harmonics))
    covariance = lagged.T @ lagged / n
    covariance += DIAGONAL_LOADING * covariance[0, 0] * np.eye(n_taps)
    phase = np.exp(2j * np.pi * cyclic_hz / fs * np.arange(n))
    basis = np.cumprod(np.broadcast_to(phase, (n_harmonics, n)), axis=0)
    # A window seldom holds whole cycles; a zero-mean basis ignores the steady power.
    basis -= basis.mean(axis=1, keepdims=True)
    taps = linalg.solve(covariance, np.eye(n_taps)[0], assume_a="pos")
    criterion = 0.0
    for iteration in range(max_iterations + 1):
        source = lagged @ taps
        level = np.sqrt(np.mean(source**2))
        source, taps = source / level, taps / level
        depths = basis @ source**2 / n
        previous, criterion = criterion, np.sum(np.abs(depths) ** 2)
        if iteration == max_iterations or criterion <= previous * (1 + tolerance):
            break
        weighted = lagged.T @ (lagged * (depths.conj() @ basis).real[:, np.newaxis])
        largest = [n_taps - 1, n_taps - 1]
        taps = linalg.eigh(weighted, covariance, subset_by_index=largest, check_finite=False)[1][
            :, 0
        ]
    return Deconvolution(source, taps, np.abs(depths))
