"""Power spectra divided by their local noise floor, indexed by shaft order.

The division removes the sensor gain and the transfer path, so the values are comparable between
machines. Callers pass checked signals. Saved models depend on the constants of this module.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft
from scipy.signal.windows import tukey

# Zero-padding factor, which bounds the scalloping loss of a line between two bins.
PADDING = 4
FLOOR_BINS = 48
# Mean and standard deviation of log(1 + ratio) for noise.
NOISE_LOG_MEAN, NOISE_LOG_STD = 0.596, 0.42
TINY = np.float32(1e-30)


@dataclass(frozen=True)
class OrderSpectrum:
    """Power over the local noise floor.

    Attributes
    ----------
    ratio : array of shape (..., n_bins)
        Noise has a mean of 1. There are ``PADDING * revolutions`` bins per order.
    revolutions : float
        Revolutions of the reference shaft in one frame.
    """

    ratio: np.ndarray
    revolutions: float

    @classmethod
    def from_power(cls, power: np.ndarray, revolutions: float) -> OrderSpectrum:
        """Divide a padded power spectrum by its noise floor."""
        return cls(power / estimate_noise_floor(power), revolutions)

    @property
    def max_order(self) -> float:
        """The order of the last bin."""
        return (self.ratio.shape[-1] - 1) / (self.revolutions * PADDING)

    def get_bins(self, orders: np.ndarray) -> np.ndarray:
        """Return the bin index of each order, clipped to the last bin."""
        indices = np.abs(orders) * (self.revolutions * PADDING)
        return np.minimum(np.rint(indices, out=indices), self.ratio.shape[-1] - 1).astype(np.intp)

    def get_ratios(self, orders: np.ndarray) -> np.ndarray:
        """Return `ratio` at `orders`, whose axes replace the last one."""
        return np.take(self.ratio, self.get_bins(orders), axis=-1)

    def score_comb(self, orders: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weighted z-score, against noise, of the lines on the last axis of `orders`.

        The result has the other axes of `orders`, then those of `ratio`.
        """
        unit = (weights / (NOISE_LOG_STD * np.sqrt(weights @ weights))).astype(np.float32)
        if 8 * orders.size < self.ratio.shape[-1]:
            excess = _compute_log_excess(self.get_ratios(orders.ravel()))
            excess = excess.reshape(*orders.shape, excess.shape[-1])
        else:
            excess = np.take(self._log_excess, self.get_bins(orders), axis=0)
        return (unit @ excess).reshape(orders.shape[:-1] + self.ratio.shape[:-1])

    @cached_property
    def _log_excess(self) -> np.ndarray:
        return _compute_log_excess(self.ratio)

    def suppress_shaft_harmonics(self, shaft_orders: Iterable[float]) -> OrderSpectrum:
        """Raise the floor at each shaft harmonic to the median of the adjacent harmonics.

        Many bearings have a defect frequency within 2% of a shaft harmonic.
        """
        orders = np.arange(self.ratio.shape[-1]) / (self.revolutions * PADDING)
        rise = np.zeros_like(self.ratio)
        for shaft in set(shaft_orders):
            # Harmonics closer than 2.5 bins are unresolved and already part of the floor.
            if shaft * self.revolutions < 2.5 or shaft > self.max_order:
                continue
            harmonics = shaft * np.arange(1, self.max_order // shaft + 1)
            adjacent = np.abs(np.arange(len(harmonics))[:, np.newaxis] + np.arange(-3, 4))
            level = np.sort(self.get_ratios(shaft * (adjacent + 1)))[..., 3] - 1
            nearest = np.clip(np.rint(orders / shaft).astype(np.intp), 1, len(harmonics)) - 1
            lobe = np.exp(-(((orders - harmonics[nearest]) * self.revolutions / 0.8) ** 2))
            lobes = np.take(level, nearest, -1)
            lobes *= lobe.astype(np.float32)
            np.maximum(rise, lobes, out=rise)
        return replace(self, ratio=self.ratio / (1 + rise))


def _compute_log_excess(ratio: np.ndarray) -> np.ndarray:
    """Return log ratios minus their mean for noise, as (n_bins, n_spectra) for row gathers."""
    # The logarithm prevents one strong line from dominating a comb. Without AVX-512, NumPy
    # vectorises log but not log1p.
    logs = 1 + ratio.reshape(math.prod(ratio.shape[:-1]), ratio.shape[-1])
    np.log(logs, out=logs)
    logs -= NOISE_LOG_MEAN
    return np.ascontiguousarray(logs.T)


def compute_padded_power(x: np.ndarray) -> np.ndarray:
    """Return the power spectrum with `PADDING` points per bin; its mean is the variance of `x`."""
    n_times = x.shape[-1]
    window = get_tukey_window(n_times)
    power = compute_squared_magnitude(fft.rfft(x * window, PADDING * n_times))
    return power / np.float32(window @ window)


def estimate_noise_floor(power: np.ndarray) -> np.ndarray:
    """Return the mean of a padded power spectrum without its lines, by a moving median."""
    samples, counts, fractions = _get_floor_blocks(power.shape[-1])
    blocks = np.take(power, samples, -1)
    blocks.sort()
    # Noise power is exponentially distributed, so its median is ln 2 times its mean.
    levels = blocks[..., blocks.shape[-1] // 2] / np.float32(np.log(2)) + TINY
    steps = np.diff(levels, append=levels[..., -1:])
    return np.repeat(levels, counts, -1) + np.repeat(steps, counts, -1) * fractions


@lru_cache(maxsize=32)
def _get_floor_blocks(n_bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each block's bins, its count of interpolated bins, and the interpolation weights."""
    size = min(FLOOR_BINS * PADDING, n_bins)
    starts = np.linspace(0, n_bins - size, max(1, 2 * n_bins // size - 1)).astype(np.intp)
    position = np.interp(np.arange(n_bins), starts + size / 2, np.arange(len(starts)))
    counts = np.bincount(position.astype(np.intp), minlength=len(starts))
    samples = np.add.outer(starts, np.arange(0, size, PADDING // 2))
    return samples, counts, (position % 1).astype(np.float32)


def compute_squared_magnitude(values: np.ndarray) -> np.ndarray:
    """Return ``abs(values) ** 2`` with one temporary array."""
    magnitude = np.abs(values)
    return np.square(magnitude, out=magnitude)


@lru_cache(maxsize=16)
def get_tukey_window(n_times: int) -> np.ndarray:
    """Return the cached float32 window of the padded spectra, with 30% tapered."""
    return tukey(n_times, 0.3).astype(np.float32)
