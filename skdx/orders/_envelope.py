"""Envelope spectra of a bank of bands. Saved models depend on the constants of this module."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import fft

from skdx import dsp
from skdx.errors import InputError
from skdx.machine import Machine

Band = tuple[float, float]

MIN_REVOLUTIONS = 2
MIN_SAMPLES = 64
MIN_SAMPLES_PER_REVOLUTION = 4
N_HARMONICS = 5
MAX_BAND_DIVISOR = 16
# A resonance's bandwidth grows with its frequency, so only the lowest narrow bands are kept.
MAX_BANDS_PER_LEVEL = 15
MAX_SHAFT_HARMONICS = 500
# Bounds the spectrum's size when a defect frequency is far above the Nyquist frequency.
MAX_CYCLES_PER_SAMPLE = 8
NOISE_ENVELOPE_POWER = 0.064
TINY = np.float32(1e-30)


def get_shaft_harmonics(shaft: float, others: Iterable[float], max_order: float) -> np.ndarray:
    """Return a shaft's harmonics up to `max_order`, without those of any faster shaft."""
    orders = shaft * np.arange(1, min(int(max_order / shaft + 1e-9), MAX_SHAFT_HARMONICS) + 1)
    for faster in (other for other in others if other > 1.001 * shaft):
        orders = orders[np.abs(orders / faster - np.rint(orders / faster)) > 1e-6]
    return orders


def check_revolutions(n_times: int, machine: Machine, fs: float, rpm: float, name: str) -> None:
    """Raise unless the signal's length and sampling rate suffice to resolve orders."""
    per_revolution = dsp.get_samples_per_revolution(machine, fs, rpm)
    if n_times < MIN_REVOLUTIONS * per_revolution:
        raise InputError(
            f"{name} is too short: it covers {n_times / per_revolution:.2g} revolutions at "
            f"{rpm:g} rpm, and at least {MIN_REVOLUTIONS} are needed to resolve orders."
        )
    if per_revolution < MIN_SAMPLES_PER_REVOLUTION:
        raise InputError(
            f"{name} has {per_revolution:.2g} samples per revolution, and at least "
            f"{MIN_SAMPLES_PER_REVOLUTION} are needed; check fs={fs:g} and rpm={rpm:g}."
        )


def plan_envelope_bands(
    machine: Machine, fs: float, rpm: float, revolutions: float
) -> tuple[list[Band], int]:
    """Return the `bands` and `n_cycles` of `compute_envelope_power` that cover every part.

    The bands are the full range and its halves, quarters and so on, with 50% overlap, as fractions
    of fs / 2. The narrowest still holds four harmonics of the highest defect frequency.
    """
    fastest = max(max(part.order, 5 * part.shaft_order) for part in machine.parts.values())
    max_divisor = np.clip(fs / 2 / (4.4 * fastest * rpm / 60), 1, MAX_BAND_DIVISOR)
    divisors = [2**level for level in range(int(np.log2(max_divisor)) + 1)]
    bands = [
        (i / 2 / n, (i / 2 + 1) / n)
        for n in divisors
        for i in range(min(2 * n - 1, MAX_BANDS_PER_LEVEL))
    ]
    max_order = min((N_HARMONICS + 0.7) * fastest, MAX_CYCLES_PER_SAMPLE * fs * 60 / rpm)
    return bands, int(max_order * revolutions)


def compute_envelope_power(
    spectrum: np.ndarray, bands: Sequence[Band], n_cycles: int, *, whiten: bool = True
) -> np.ndarray:
    """Return padded log-envelope power spectra (..., n_bands, n_bins) from a signal's `rfft`.

    They extend to `n_cycles` cycles per signal length. The logarithm prevents a few large
    random impacts from masking a periodic train of small ones.
    """
    bins = spectrum[..., 1:]
    if whiten:
        bins = bins * (1 / (np.abs(bins) + TINY))
    n_bins = bins.shape[-1]
    starts = np.array([int(low * n_bins) for low, _ in bands])
    widths = np.array([max(1, int((high - low) * n_bins)) for low, high in bands])
    n_kept = fft.next_fast_len(n_cycles, real=True)
    baseband = np.empty((*bins.shape[:-1], len(bands), n_kept + 1), np.complex64)
    for width in np.unique(widths).tolist():
        rows = np.flatnonzero(widths == width)
        size = fft.next_fast_len(max(int(1.25 * width), 2 * n_kept + 2), real=True)
        padded = np.zeros((*bins.shape[:-1], len(rows), size), bins.dtype)
        for row, start in enumerate(starts[rows]):
            padded[..., row, :width] = bins[..., start : start + width]
        energy = dsp.compute_squared_magnitude(fft.ifft(padded, norm="forward", overwrite_x=True))
        energy += energy.mean(axis=-1, keepdims=True) / 2 + TINY
        envelope = np.log(energy, out=energy)
        baseband[..., rows, :] = fft.rfft(envelope, norm="forward")[..., : n_kept + 1] * width**0.5
    baseband[..., 0] = 0
    envelopes = fft.irfft(baseband, norm="ortho") * dsp.get_tukey_window(2 * n_kept)
    padded = fft.rfft(envelopes, dsp.PADDING * 2 * n_kept, norm="ortho")
    return dsp.compute_squared_magnitude(padded[..., : dsp.PADDING * n_cycles])
