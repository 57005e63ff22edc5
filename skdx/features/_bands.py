"""Log spectra in bands of frequency and of shaft order, for ``CEEMDANFeatures(spectra=True)``."""

import numpy as np

from skdx.dsp import compute_envelope, compute_power_spectrum, divide_or_zero
from skdx.features._statistics import Features

# A change here changes saved models' features. Edges are fractions of the Nyquist frequency.
_LINEAR_EDGES = np.linspace(0, 1, 257)
_GEOMETRIC_EDGES = np.geomspace(1e-3, 1, 97)
_MODE_EDGES = np.linspace(0, 1, 33)
# Band centres in shaft orders, which are also one band's width apart.
_SPECTRUM_ORDERS = np.arange(1.0, 101)
_ENVELOPE_ORDERS = np.arange(1, 49) / 3
# The lowest density, relative to the signal's mean density and absolute.
_RELATIVE_FLOOR, _ABSOLUTE_FLOOR = 1e-9, 1e-60


def compute_signal_bands(x: np.ndarray, cycles_per_sample: np.ndarray) -> Features:
    """Return 500 bands of signals ``(n, n_times)`` whose shaft speeds are ``(n, 1)``."""
    n_times = x.shape[-1]
    power, envelope = compute_power_spectrum(x), compute_envelope(x)
    envelope_power = compute_power_spectrum(
        divide_or_zero(envelope, envelope.mean(axis=-1, keepdims=True))
    )
    features: Features = {}
    for prefix, edges in ("band", _LINEAR_EDGES), ("geometric_band", _GEOMETRIC_EDGES):
        densities = _compute_log_density(power, edges / 2, n_times, power)
        features |= {f"{prefix}{index}": column for index, column in enumerate(densities)}
    for prefix, spectrum, orders in (
        ("order", power, _SPECTRUM_ORDERS),
        ("envelope_order", envelope_power, _ENVELOPE_ORDERS),
    ):
        edges = (np.r_[0, orders] + orders[0] / 2) * cycles_per_sample
        densities = _compute_log_density(spectrum, edges, n_times, spectrum)
        features |= {f"{prefix}_{o:.3g}x": d for o, d in zip(orders, densities, strict=True)}
    return features


def compute_mode_bands(power: np.ndarray, n_times: int, signal_power: np.ndarray) -> Features:
    """Return 32 bands of a mode's spectrum `power`. A missing mode lies at the signal's floor."""
    densities = _compute_log_density(power, _MODE_EDGES / 2, n_times, signal_power)
    return {f"band{index}": column for index, column in enumerate(densities)}


def _compute_log_density(
    power: np.ndarray, edges: np.ndarray, n_times: int, floor_reference: np.ndarray
) -> np.ndarray:
    """Return ``(n_bands, n_rows)`` log densities between `edges`, in cycles per sample.

    A bin that straddles an edge is divided in proportion, so a band may be narrower than a bin.
    """
    n_rows, n_bins = power.shape
    cumulative = np.pad(power.cumsum(axis=1), ((0, 0), (1, 0)))
    positions = np.atleast_2d(edges * n_times + 0.5).clip(max=n_bins)
    bins = positions.astype(int).clip(max=n_bins - 1)
    rows = np.arange(n_rows)[:, np.newaxis]
    integrals = cumulative[rows, bins] + (positions - bins) * power[rows, bins]
    floor = _RELATIVE_FLOOR * 2 * floor_reference.sum(axis=1, keepdims=True) + _ABSOLUTE_FLOOR
    return np.log(np.diff(integrals).clip(min=0) / np.diff(edges) + floor).T
