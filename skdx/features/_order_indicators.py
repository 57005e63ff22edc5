"""The analyst's indicators as a table of named features."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skdx import dsp
from skdx.errors import InputError
from skdx.features._order_base import OrderTransformer
from skdx.features._order_parts import get_category
from skdx.machine import Machine, Part
from skdx.orders import HarmonicComb

SHAFT_HARMONICS = (1, 2, 3)
# The search includes the bin on each side, also where a line falls exactly on a bin.
SHAFT_COMB = HarmonicComb(harmonic_count=1, tolerance=0, min_half_width_bins=1 + 1e-9)
BEARING_COMB = replace(SHAFT_COMB, tolerance=0.015)
SIGNAL_INDICATORS = ("spectral_kurtosis", "kurtogram_centre_hz", "kurtogram_width_hz")


class IndicatorFeatures(OrderTransformer):
    """Classic condition indicators of every shaft, gear and bearing, for trending and ranking.

    After `skdx.dsp.refine_speed`, each channel gives:

    - ``spectral_kurtosis``, ``kurtogram_centre_hz`` and ``kurtogram_width_hz`` of its most
      impulsive band;
    - for each shaft, belt, rotor, coupling and planetary member, the amplitudes ``1x``, ``2x`` and
      ``3x`` of its own frequency, in the signal's unit;
    - for each gear, `skdx.dsp.gear_indicators`;
    - for each bearing part, the envelope's line at BPFO, BPFI, 2×BSF or FTF over the mean envelope:
      in the kurtogram's band (``envelope``), and after prewhitening (``whitened``).

    Parameters
    ----------
    fs, rpm, machine : optional
        For rows of ``X`` that do not state their own. Every row needs all three, and all machines
        need the same names for their parts.
    """

    stored_attributes: ClassVar = {"indicators_": "indicators_"}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Derive the feature names from the first row's machine."""
        self.indicators_ = _build_names(self._check_input(X, reset=True)[1][0])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return one row of features per window."""
        check_is_fitted(self)
        windows, machines = self._check_input(X, reset=False)
        table = []
        rows = zip(windows.signals, windows.fs, windows.rpm, machines, strict=True)
        for row_index, (signal, fs, stated_rpm, machine) in enumerate(rows):
            if set(_build_names(machine)) != set(self.indicators_):
                raise InputError(
                    "The machine's parts differ from those of the training machine.",
                    row_index=row_index,
                    parameter="machine",
                )
            try:
                rpm = dsp.refine_speed(signal, fs, stated_rpm, machine)
                channels = [_compute_indicators(x, fs, rpm, machine) for x in signal]
            except InputError as error:
                raise error.replace(row_index=row_index) from error
            table.append([values[name] for values in channels for name in self.indicators_])
        return np.array(table, dtype=float)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as ``ch0_gears.pinion_fm4``."""
        check_is_fitted(self)
        names = [f"ch{c}_{name}" for c in range(self.n_channels_in_) for name in self.indicators_]
        return np.array(names, dtype=object)


def _get_statistics(part: Part) -> tuple[str, ...]:
    if get_category(part) == "bearing":
        return "envelope", "whitened"
    return dsp.GEAR_INDICATORS if part.kind == "gear" else tuple(f"{k}x" for k in SHAFT_HARMONICS)


def _build_names(machine: Machine) -> list[str]:
    parts = machine.parts.values()
    return [*SIGNAL_INDICATORS, *(f"{p.path}_{s}" for p in parts for s in _get_statistics(p))]


def _compute_indicators(x: np.ndarray, fs: float, rpm: float, machine: Machine) -> dict[str, float]:
    kurtogram = dsp.kurtogram(x, fs)
    values: list[Any] = [
        kurtogram.kurtosis.max(),
        np.mean(kurtogram.band_hz),
        np.ptp(kurtogram.band_hz),
    ]
    envelopes = np.array(
        [dsp.envelope(x, fs, band_hz=kurtogram.band_hz), dsp.envelope(dsp.prewhiten(x), fs)]
    )
    hz, amplitudes = dsp.spectrum(
        np.vstack([x, dsp.divide_or_zero(envelopes, envelopes.mean(axis=1, keepdims=True))]), fs
    )
    for part in machine.parts.values():
        part_hz = part.order * rpm / 60
        if get_category(part) == "bearing":
            values += list(BEARING_COMB.find_peak(hz, amplitudes[1:], part_hz))
        elif part.kind == "gear" and part.mesh_order:
            teeth = round(part.mesh_order / part.order)
            values += dsp.gear_indicators(x, fs, rpm * part.order, teeth).values()
        else:
            values += [
                SHAFT_COMB.find_peak(hz, amplitudes[0], k * part_hz) for k in SHAFT_HARMONICS
            ]
    return dict(zip(_build_names(machine), values, strict=True))
