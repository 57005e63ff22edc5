"""Coarse spectral profiles of windows, by which a model recognises signals like its training data.

Saved models store these numbers, so their definition must not change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skdx.dsp import select_evenly_spaced_indices

_N_BANDS = 24
_BINS_PER_NOISE_FLOOR = 64


class Profile(NamedTuple):
    """Features of each window (first axis) and channel (second axis)."""

    shape: np.ndarray  # dB in each band relative to the total, and the kurtosis
    level: np.ndarray  # RMS about the mean, in dB
    offset: np.ndarray  # the mean
    lines: np.ndarray  # prominence of the strongest lines over their noise floor, in dB
    kurtosis: np.ndarray


def compute_profile(windows: np.ndarray, band: float) -> Profile:
    """Describe windows (n, n_channels, n_times) up to `band` times the sampling rate."""
    n_times = windows.shape[-1]
    offset = windows.mean(axis=-1)
    rms = np.maximum(windows.std(axis=-1), np.finfo(float).tiny)
    x = (windows - offset[..., None]) / rms[..., None]
    kurtosis = np.maximum(np.square(np.square(x)).mean(axis=-1), 1)
    # A Tukey window, written out because importing scipy.signal would delay the command's start.
    taper = np.sin(np.pi / 2 * np.minimum(1, 4 - np.abs(np.linspace(-4, 4, n_times)))) ** 2
    spectrum = np.fft.rfft(x * taper, max(2, n_times))[..., 1 : 1 + max(1, int(band * n_times))]
    power = np.square(np.abs(spectrum)) + n_times * 1e-12
    n_bins = power.shape[-1]

    edges = np.unique((np.linspace(0, 1, _N_BANDS + 1) ** 1.5 * n_bins).astype(int))
    bands = np.add.reduceat(power, edges[:-1], axis=-1) / np.diff(edges) / n_times
    # Scaled so that a Euclidean distance is an RMS difference in dB. Power 30 dB below the mean
    # is recorder noise.
    shape = np.dstack(
        [10 * np.log10(bands + 1e-3) / np.sqrt(len(edges) - 1), 5 * np.log10(kurtosis)]
    )

    block = min(_BINS_PER_NOISE_FLOOR, n_bins)
    blocks = np.sort(power[..., : n_bins // block * block].reshape(*rms.shape, -1, block))
    prominence = 10 * np.log10(blocks[..., -1] / blocks[..., block // 2])
    # The first block is excluded: a steep slope there would count as a line.
    lines = np.sort(prominence[..., min(1, prominence.shape[-1] - 1) :])[..., -3:].mean(axis=-1)
    return Profile(shape, 20 * np.log10(rms), offset, lines, kurtosis)


def compute_flat_band(fs: float | None, bandwidth: float | None) -> float:
    """Return the fraction of the sampling rate up to which resampling preserves a spectrum."""
    return min(0.4, 0.8 * bandwidth / fs) if fs and bandwidth else 0.4


def sample_profiles(
    signals: Sequence[np.ndarray] | np.ndarray,
    rpm: np.ndarray,
    band: float,
    max_rows: int = 256,
    max_samples: int = 2**22,
) -> dict[str, np.ndarray]:
    """Return the `Profile` fields of evenly spaced rows, with their ``row`` indices and ``rpm``."""
    length = min(signal.shape[1] for signal in signals)
    size = len(signals[0]) * length
    rows = select_evenly_spaced_indices(len(signals), min(max_rows, max(1, max_samples // size)))
    batch_size = max(1, 2**18 // size)
    with np.errstate(over="ignore", invalid="ignore"):
        batches = [
            compute_profile(np.array([signals[row][:, :length] for row in batch], float), band)
            for batch in np.split(rows, range(batch_size, len(rows), batch_size))
        ]
    profile = Profile(*map(np.concatenate, zip(*batches, strict=True)))
    shape = profile.shape.astype(np.float32)
    return profile._asdict() | {"shape": shape, "row": rows, "rpm": rpm[rows]}
