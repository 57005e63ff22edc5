"""The spectra that show how a point has changed."""

from collections.abc import Sequence

import numpy as np

from skdx import dsp
from skdx.io import Signal
from skdx.monitoring._indicators import WATERFALL_BINS, select_frames
from skdx.monitoring._reading import HistoryReader
from skdx.monitoring._result import SpectrumPair, Waterfall
from skdx.monitoring._tracker import Record, Step

MAX_WATERFALL_ROWS = 20
MAX_SPECTRUM_BINS = 2**14


def build_waterfall(
    steps: Sequence[Step], rows: list[int], reader: HistoryReader
) -> Waterfall | None:
    """Return envelope spectra of some of `rows`, in the band whose envelope has risen most."""
    rows = [rows[i] for i in dsp.select_evenly_spaced_indices(len(rows), MAX_WATERFALL_ROWS)]
    measurements = [steps[row].record.measurement for row in rows]
    last = measurements[-1]

    def compute_mean_rise(band: str) -> float:
        name = f"envelope peak {band}"
        levels = np.log([m.indicators[name] for m in measurements if name in m.indicators])
        return float(np.mean(levels) - np.quantile(levels, 0.25))

    if not (band := max(last.envelope_bands, key=compute_mean_rise, default=None)):
        return None
    is_in_orders = all(measurement.rpm for measurement in measurements)
    fractions = (np.arange(WATERFALL_BINS) + 0.5) / WATERFALL_BINS

    def get_axis(record: Record) -> np.ndarray:
        shaft_hz = (record.measurement.rpm or 60) / 60 if is_in_orders else 1
        return fractions * record.measurement.max_envelope_hz / shaft_hz

    axis = get_axis(steps[rows[-1]].record)
    spectra = {
        row: np.interp(axis, get_axis(steps[row].record), spectrum, right=0)
        for row in rows
        if (spectrum := reader.load_envelope(steps[row].record, band)) is not None
    }
    unit = next(unit for suffix, unit in last.units.items() if band.endswith(suffix))
    return Waterfall(list(spectra), axis, is_in_orders, np.array([*spectra.values()]), band, unit)


def build_spectrum_pair(
    step: Step, references: Sequence[Record], reader: HistoryReader
) -> SpectrumPair | None:
    """Return the spectrum of the leading channel, with that of the reference nearest in speed."""
    measurement = step.record.measurement
    rpm = measurement.rpm
    nearest = min(
        references, key=lambda r: abs((r.measurement.rpm or 0) - (rpm or 0)), default=None
    )
    latest, baseline = reader.load_signal(step.record), nearest and reader.load_signal(nearest)
    if not (nearest and latest and baseline):
        return None
    indicator = step.indicator or ""
    channel = next((i for i, suffix in enumerate(latest.channels) if indicator.endswith(suffix)), 0)
    hz, amplitude = _compute_spectrum(latest, channel, measurement.frame_length)
    baseline_hz, baseline_amplitude = _compute_spectrum(
        baseline, channel, nearest.measurement.frame_length
    )
    if rpm and baseline.rpm:
        baseline_hz = baseline_hz * rpm / baseline.rpm
    baseline_amplitude = np.interp(hz, baseline_hz, baseline_amplitude, right=np.nan)
    return SpectrumPair(hz, amplitude, baseline_amplitude, latest.units[channel] or "", rpm)


def _compute_spectrum(signal: Signal, channel: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    length = min(length, signal.data.shape[1])
    hz, amplitudes = dsp.spectrum(select_frames(signal.data[channel], length), signal.fs or 1)
    starts = np.arange(0, len(hz), -(-len(hz) // MAX_SPECTRUM_BINS))
    return hz[starts], np.maximum.reduceat(np.sqrt(np.mean(amplitudes**2, axis=0)), starts)
