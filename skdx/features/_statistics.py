"""The standard time and frequency statistics of vibration, along the last axis."""

import numpy as np
from scipy import special

from skdx.dsp import divide_or_zero, remove_mean

Features = dict[str, np.ndarray]


def compute_mode_statistics(x: np.ndarray, power: np.ndarray, hz: np.ndarray) -> Features:
    """Return the 28 statistics of `x`, whose spectrum is `power` at the frequencies `hz`."""
    return compute_time_statistics(x) | compute_frequency_statistics(power, hz)


def compute_entropy(weights: np.ndarray) -> np.ndarray:
    """Return the Shannon entropy of normalised `weights`, from 0 (one bin) to 1 (uniform)."""
    fractions = divide_or_zero(weights, weights.sum(axis=-1, keepdims=True))
    return special.entr(fractions).sum(axis=-1) / np.log(max(weights.shape[-1], 2))


def compute_time_statistics(x: np.ndarray) -> Features:
    magnitude, deviation = np.abs(x), remove_mean(x)
    squared = deviation * deviation
    variance, mean = squared.mean(axis=-1), x.mean(axis=-1)
    rms, peak = np.sqrt(variance + mean**2), magnitude.max(axis=-1)
    mean_abs, root_amplitude = magnitude.mean(axis=-1), np.sqrt(magnitude).mean(axis=-1) ** 2
    return {
        "mean": mean,
        "std": np.sqrt(variance),
        "rms": rms,
        "peak": peak,
        "peak_to_peak": np.ptp(x, axis=-1),
        "mean_abs": mean_abs,
        "root_amplitude": root_amplitude,
        "skewness": divide_or_zero((squared * deviation).mean(axis=-1), variance**1.5),
        "kurtosis": divide_or_zero((squared * squared).mean(axis=-1), variance**2),
        "crest_factor": divide_or_zero(peak, rms),
        "shape_factor": divide_or_zero(rms, mean_abs),
        "impulse_factor": divide_or_zero(peak, mean_abs),
        "clearance_factor": divide_or_zero(peak, root_amplitude),
        "zero_crossing_rate": np.diff(deviation > 0).mean(axis=-1),
    }


def compute_frequency_statistics(power: np.ndarray, hz: np.ndarray) -> Features:
    energy = power.sum(axis=-1)
    fractions = divide_or_zero(power, energy[..., np.newaxis])
    centroid = (fractions * hz).sum(axis=-1)
    offset = hz - centroid[..., np.newaxis]
    second = fractions * offset * offset
    variance = second.sum(axis=-1)
    geometric_mean = np.exp(np.log(fractions + 1e-30).mean(axis=-1))
    return {
        "spectral_energy": energy,
        "spectral_centroid": centroid,
        "spectral_spread": np.sqrt(variance),
        "spectral_skewness": divide_or_zero((second * offset).sum(axis=-1), variance**1.5),
        "spectral_kurtosis": divide_or_zero((second * offset * offset).sum(axis=-1), variance**2),
        "spectral_entropy": compute_entropy(power),
        "spectral_flatness": geometric_mean * len(hz) * (energy > 0),
        "spectral_rolloff": hz[(fractions.cumsum(axis=-1) >= 0.85).argmax(axis=-1)],
        **_find_highest_peaks(power, hz),
    }


def compute_tone_amplitude(power: np.ndarray) -> np.ndarray:
    """Return a tone's amplitude from its peak bin's `power`; Hann's bandwidth is 1.5 bins."""
    return np.sqrt(2 * 1.5 * power)


def _find_highest_peaks(power: np.ndarray, hz: np.ndarray) -> Features:
    heights = np.zeros_like(power)
    inner = power[..., 1:-1]
    heights[..., 1:-1] = inner * ((inner > power[..., :-2]) & (inner >= power[..., 2:]))
    peaks = {}
    for rank in (1, 2, 3):
        index = heights.argmax(axis=-1, keepdims=True)
        peaks[f"peak{rank}_hz"] = hz[index[..., 0]]
        height = np.take_along_axis(heights, index, axis=-1)[..., 0]
        peaks[f"peak{rank}_amplitude"] = compute_tone_amplitude(height)
        np.put_along_axis(heights, index, 0, axis=-1)
    return peaks
