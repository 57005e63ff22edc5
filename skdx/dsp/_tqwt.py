"""The tunable-Q wavelet transform, and the split of a signal by resonance.

Both follow I. Selesnick's TQWT toolbox, which accompanies "Wavelet transform with tunable Q-factor"
and "Resonance-based signal decomposition" (Signal Processing 91, 2011).
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from skdx.errors import InputError

# The step of the augmented Lagrangian: it sets the speed of convergence, not the solution.
_MU = 0.1


class _Band(NamedTuple):
    bins: slice
    gain: np.ndarray
    size: int


def tqwt(x: ArrayLike, q: float = 1.0, redundancy: float = 3.0) -> list[np.ndarray]:
    """Subbands of `x` (..., n_times), from the highest frequency to the low-pass residual.

    A wavelet oscillates for about `q` cycles. The transform keeps the energy of `x`, whose length
    must be even, and has as many levels as that length allows.

    >>> x = np.random.default_rng(0).normal(size=512)
    >>> np.allclose(itqwt(tqwt(x, q=4), 512, q=4), x)
    True
    """
    x = np.asarray(x, dtype=float)
    return _compute_subbands(
        fft.rfft(x, norm="ortho"), _design_filter_bank(x.shape[-1], q, redundancy)
    )


def itqwt(
    subbands: Sequence[np.ndarray], n_times: int, q: float = 1.0, redundancy: float = 3.0
) -> np.ndarray:
    """The signal of `n_times` samples whose `tqwt` is `subbands`."""
    return fft.irfft(
        _combine_subbands(subbands, _design_filter_bank(n_times, q, redundancy)), norm="ortho"
    )


def split_resonance(
    x: ArrayLike,
    *,
    q_high: float = 4.0,
    q_low: float = 1.0,
    redundancy: float = 3.0,
    sparsity: float = 0.3,
    n_iterations: int = 40,
) -> tuple[np.ndarray, np.ndarray]:
    """Split `x` (..., n_times) into sustained oscillations and short transients.

    This is resonance-based sparse signal decomposition (RSSD). It minimises
    ``||x - high - low||² + Σ λ |w|`` over the coefficients ``w`` of the two parts in a high-Q and a
    low-Q wavelet transform, by the split augmented Lagrangian method (SALSA). The parts may share a
    frequency band; what neither explains is noise and is left out, as is the mean.

    Parameters
    ----------
    sparsity : float
        Each λ is this times the standard deviation of the signal times the norm of the wavelet.

    Returns
    -------
    high, low : arrays shaped like `x`
    """
    x = np.asarray(x, dtype=float)
    n_times = x.shape[-1]
    even_length = n_times + n_times % 2
    banks = [_design_filter_bank(even_length, q, redundancy) for q in (q_high, q_low)]
    spectrum = fft.rfft(x - x.mean(axis=-1, keepdims=True), even_length, norm="ortho")
    scale = sparsity * x.std(axis=-1, keepdims=True) / (2 * _MU)
    thresholds = [
        [scale * math.sqrt(2 * (b.gain**2).sum() / b.size) for b in bank] for bank in banks
    ]
    parts = [_compute_subbands(spectrum / 2, bank) for bank in banks]
    residual = np.zeros_like(spectrum)
    for _ in range(n_iterations):
        for part, bank, bank_thresholds in zip(parts, banks, thresholds, strict=True):
            for subband, dual, bound in zip(
                part, _compute_subbands(residual, bank), bank_thresholds, strict=True
            ):
                # With w = subband + dual, SALSA's update is soft(w + dual) - dual.
                subband += dual - np.clip(subband + 2 * dual, -bound, bound)
        residual = (spectrum - sum(map(_combine_subbands, parts, banks, strict=True))) / (_MU + 2)
    high, low = (
        fft.irfft(_combine_subbands(part, bank) + residual, norm="ortho")[..., :n_times]
        for part, bank in zip(parts, banks, strict=True)
    )
    return high, low


def _compute_subbands(spectrum: np.ndarray, bands: Sequence[_Band]) -> list[np.ndarray]:
    return [fft.irfft(spectrum[..., b.bins] * b.gain, b.size, norm="ortho") for b in bands]


def _combine_subbands(subbands: Sequence[np.ndarray], bands: Sequence[_Band]) -> np.ndarray:
    spectrum = np.zeros((*subbands[0].shape[:-1], bands[0].bins.stop), dtype=complex)
    for subband, band in zip(subbands, bands, strict=True):
        spectrum[..., band.bins] += (
            fft.rfft(subband, norm="ortho")[..., : len(band.gain)] * band.gain
        )
    return spectrum


@functools.lru_cache(maxsize=16)
def _design_filter_bank(n_times: int, q: float, redundancy: float) -> tuple[_Band, ...]:
    """The cascade of two-channel filter banks, folded into one gain per subband."""
    if not (q >= 1 and redundancy > 1):
        raise InputError(
            f"q must be 1 or more and redundancy above 1, not {q} and {redundancy}.",
            parameter="q" if q < 1 else "redundancy",
        )
    beta = 2 / (q + 1)
    alpha = 1 - beta / redundancy
    if n_times % 2 or n_times * alpha * beta < 8:
        raise InputError(
            f"A transform with q={q} needs an even number of samples, at least "
            f"{math.ceil(8 / (alpha * beta))}, not {n_times}.",
            parameter="x",
        )
    low = np.ones(n_times // 2 + 1)
    bands = []
    for level in range(int(math.log(beta * n_times / 8) / math.log(1 / alpha))):
        low_stop = round(alpha ** (level + 1) * n_times / 2)
        width = round(beta * alpha**level * n_times / 2)
        start = len(low) - 1 - width
        angles = np.linspace(0, np.pi, max(low_stop - start, 1) + 1)
        falling = (1 + np.cos(angles)) * np.sqrt(2 - np.cos(angles)) / 2
        gain = low[start:] * np.pad(falling[::-1], (0, width + 1 - len(falling)), constant_values=1)
        # Below the first level the top bin is empty, so a subband can take a length that is fast.
        size = 2 * (fft.next_fast_len(width, real=True) if level else width)
        bands.append(_Band(slice(start, len(low)), gain, size))
        low = low[: start + len(falling)] * np.pad(falling, (start, 0), constant_values=1)
    return (*bands, _Band(slice(0, len(low)), low, 2 * (len(low) - 1)))
