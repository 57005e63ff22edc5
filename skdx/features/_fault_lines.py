"""The features of `CEEMDANFeatures` at gear mesh and bearing defect frequencies."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from skdx.dsp import compute_power_spectrum, divide_or_zero, remove_mean
from skdx.features._statistics import (
    Features,
    compute_entropy,
    compute_frequency_statistics,
    compute_time_statistics,
    compute_tone_amplitude,
)
from skdx.machine import Machine
from skdx.orders import HarmonicComb

# A change here changes the features: increment ALGORITHM_VERSION in _ceemdan.py.
_COMB = HarmonicComb(harmonic_count=5, sideband_count=2, tolerance=0.015, min_half_width_bins=1.5)


@dataclass(frozen=True)
class Fundamentals:
    """Mesh, bearing defect and shaft frequencies in hertz, with one row for each window."""

    mesh: np.ndarray
    bearing: np.ndarray
    shaft: np.ndarray

    def compute_mesh_harmonics(self) -> np.ndarray:
        return _COMB.compute_harmonics(self.mesh)

    def compute_bearing_harmonics(self) -> np.ndarray:
        return _COMB.compute_harmonics(self.bearing)


def get_machine_orders(machine: Machine | None) -> dict[str, list[float]]:
    """Return the distinct mesh and BPFI, BPFO and 2×BSF orders, omitting an absent kind."""
    parts = machine.parts.values() if machine else ()
    orders_by_kind = {
        "mesh": {part.mesh_order for part in parts if part.mesh_order},
        "bearing": {p.order for p in parts if p.kind in ("inner_race", "outer_race", "element")},
    }
    return {
        kind: sorted({round(order, 9) for order in orders})
        for kind, orders in orders_by_kind.items()
        if orders
    }


def find_strongest_line(spectra: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """Return the frequency of the most prominent peak in the mean of (axis, power) pairs."""
    axis = spectra[0][0]
    mean = sum(
        np.interp(axis, hz, divide_or_zero(power, power.sum()), right=0) for hz, power in spectra
    )
    height = mean - ndimage.median_filter(mean, size=31, mode="mirror")
    # The lowest bins hold drift, not lines.
    skipped = min(3, len(axis) - 1)
    return float(axis[skipped + height[skipped:].argmax()])


def compute_line_mask(hz: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return whether each bin lies on one of a row's `centers`."""
    return _COMB.compute_mask(hz, centers)


def compute_fault_features(
    x: np.ndarray, envelope: np.ndarray, fs: float, lines: Fundamentals
) -> Features:
    """The 19 gear, bearing, interaction and global features of signals and their envelopes."""
    hz = np.fft.rfftfreq(x.shape[-1], 1 / fs)
    power, modulation = compute_power_spectrum(x), compute_power_spectrum(envelope)
    total, total_modulation = power.sum(axis=1), modulation.sum(axis=1)
    mesh_mask, mesh_sideband_mask = _compute_masks(hz, lines.mesh, lines.shaft)
    defect_mask, defect_sideband_mask = _compute_masks(hz, lines.bearing, lines.shaft)
    mesh_energy = power.sum(axis=1, where=mesh_mask)
    impact_energy = modulation.sum(axis=1, where=defect_mask)
    mesh_sidebands = power.sum(axis=1, where=mesh_sideband_mask)
    impact_sidebands = modulation.sum(axis=1, where=defect_sideband_mask)
    mesh_lines = _COMB.sum_power(hz, power, lines.compute_mesh_harmonics())
    impact_lines = _COMB.sum_power(hz, modulation, lines.compute_bearing_harmonics())
    floor = 1e-12 * total

    time_domain, frequency_domain = (
        compute_time_statistics(remove_mean(x)),
        compute_frequency_statistics(power, hz),
    )
    return {
        "gear_peak_width": divide_or_zero(
            mesh_energy + mesh_sidebands, power.max(axis=1, where=mesh_mask, initial=0) * len(hz)
        ),
        "gear_harmonic_entropy": compute_entropy(mesh_lines),
        "gear_impulse_factor": time_domain["impulse_factor"],
        "gear_pulse_duration": _compute_pulse_length(envelope) / fs,
        "bearing_energy_ratio": divide_or_zero(impact_energy, total_modulation),
        "bearing_sideband_ratio": divide_or_zero(
            impact_sidebands, impact_sidebands + impact_energy
        ),
        "bearing_envelope_peak": compute_tone_amplitude(
            modulation.max(axis=1, where=defect_mask, initial=0)
        ),
        "gear_to_bearing_db": 10
        * np.log10(divide_or_zero(mesh_energy + floor, impact_energy + floor) + (total == 0)),
        "composite_entropy": compute_entropy(np.hstack([mesh_lines, impact_lines])),
        "global_mean": x.mean(axis=1),
        **{
            f"global_{name}": time_domain[name]
            for name in ("rms", "crest_factor", "skewness", "kurtosis")
        },
        "global_mesh_energy": mesh_energy,
        "global_mesh_sideband_ratio": divide_or_zero(mesh_sidebands, mesh_sidebands + mesh_energy),
        "global_fault_frequency_ratio": divide_or_zero(power.sum(axis=1, where=defect_mask), total),
        "global_spectral_centroid": frequency_domain["spectral_centroid"],
        "global_spectral_entropy": frequency_domain["spectral_entropy"],
    }


def _compute_masks(
    hz: np.ndarray, fundamentals: np.ndarray, shaft_hz: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the disjoint bin masks of the harmonics and of their 1x sidebands."""
    harmonics = _COMB.compute_mask(hz, _COMB.compute_harmonics(fundamentals), shaft_hz / 2)
    sidebands = _COMB.compute_mask(
        hz, _COMB.compute_sidebands(fundamentals, shaft_hz), shaft_hz / 2
    )
    return harmonics, sidebands & ~harmonics


def _compute_pulse_length(envelope: np.ndarray) -> np.ndarray:
    """Return the mean length in samples of the runs above the mean plus 2 standard deviations."""
    deviation = remove_mean(envelope)
    above = deviation > 2 * deviation.std(axis=1, keepdims=True)
    starts = above[:, 0] + (above[:, 1:] > above[:, :-1]).sum(axis=1)
    return divide_or_zero(above.sum(axis=1), starts)
