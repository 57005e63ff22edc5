"""The features of the forest and RSSD-CYCBD baselines."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skdx import dsp
from skdx.features._base import BaseChannelFeatures
from skdx.machine import Machine
from skdx.preprocessing.validation import require_integer
from skdx.windows import Windows

_STATISTICS = ("log_rms", "kurtosis", "skewness", "crest")
_EPSILON = 1e-30
_N_HARMONICS = 5


class SpectrumFeatures(BaseChannelFeatures):
    """Each channel's log Welch spectrum, log RMS, kurtosis, skewness and crest factor.

    Parameters
    ----------
    n_fft : int
        Samples in a segment of the spectrum.
    fs : float, optional
        Only checked: a bin's frequency depends on the sampling rate, so all rows must share one.
    """

    parameter_constraints: ClassVar = {"n_fft": require_integer(2, 2**16)}
    stored_attributes: ClassVar = {"rate_": "fs_"}

    def __init__(self, n_fft: int = 256, *, fs: float | None = None) -> None:
        self.n_fft = n_fft
        self.fs = fs

    def _fit_windows(self, windows: Windows) -> None:
        self.fs_ = float(np.fmax.reduce(windows.fs))
        self._check_windows(windows)

    def _check_windows(self, windows: Windows) -> None:
        windows.check_sampling_rate(self.fs_)

    def _list_names(self) -> Iterator[str]:
        yield from (f"bin{k}" for k in range(self.n_fft // 2 + 1))
        yield from _STATISTICS

    def _compute_features(self, batch: Windows) -> np.ndarray:
        x = batch.stack()
        power = _compute_welch_density(x, self.n_fft)
        return np.concatenate([np.log(power + _EPSILON), _compute_statistics(x)], axis=-1)


class RSSDCYCBDFeatures(BaseChannelFeatures):
    """Split by resonance, then deconvolve each part at each fault's frequency.

    `skdx.dsp.split_resonance` separates sustained mesh tones from impacts, and `skdx.dsp.cycbd`
    then searches both for each fault of the machine (or each of its parts, if it names no faults).
    Wu and Sun only name the method, and it ends in signals, not a diagnosis. So the features are
    our choice: of each part, log RMS, kurtosis, skewness and crest factor; of each deconvolved
    signal, the log kurtosis and the log depths of five harmonics of the fault's frequency.

    Parameters
    ----------
    fs, rpm, machine : optional
        For rows of ``X`` that do not state their own. All three are required.
    q_high, q_low : float
        The Q-factors of the two parts; the defaults are those of Selesnick's examples.
    """

    stored_attributes: ClassVar = {"faults_": "faults_"}
    _min_length: ClassVar = 128

    def __init__(
        self,
        *,
        fs: float | None = None,
        rpm: float | None = None,
        machine: Machine | None = None,
        q_high: float = 4.0,
        q_low: float = 1.0,
    ) -> None:
        self.fs = fs
        self.rpm = rpm
        self.machine = machine
        self.q_high = q_high
        self.q_low = q_low

    def _check_windows(self, windows: Windows) -> None:
        windows.require("fs", "rpm", "machine")

    def _fit_windows(self, windows: Windows) -> None:
        self._check_windows(windows)
        machine: Any = windows.machines[0]
        # Faults of one shaft and its gears share one frequency, which is searched once.
        names = reversed(list(machine.faults or machine.parts))
        self.faults_ = sorted({machine.part(name).order: name for name in names}.values())

    def _list_names(self) -> Iterator[str]:
        for part in "high", "low":
            yield from (f"{part}_{name}" for name in _STATISTICS)
            for fault in self.faults_:
                yield f"{part}_{fault}_log_kurtosis"
                yield from (f"{part}_{fault}_{k + 1}x" for k in range(_N_HARMONICS))

    def _compute_features(self, batch: Windows) -> np.ndarray:
        x = batch.stack()
        parts = np.stack(dsp.split_resonance(x, q_high=self.q_high, q_low=self.q_low), axis=2)
        cyclic_features = np.empty((*parts.shape[:-1], len(self.faults_), 1 + _N_HARMONICS))
        for index in np.ndindex(parts.shape[:-1]):
            row = index[0]
            machine: Any = batch.machines[row]
            for values, fault in zip(cyclic_features[index], self.faults_, strict=True):
                hz = machine.part(fault).order * batch.rpm[row] / 60
                result = dsp.cycbd(parts[index], batch.fs[row], hz, n_harmonics=_N_HARMONICS)
                values[:] = np.mean((result.source**2) ** 2), *result.strengths
        logs = np.log(cyclic_features + 1e-3).reshape(*parts.shape[:-1], -1)
        return np.concatenate([_compute_statistics(parts), logs], axis=-1)


def _compute_welch_density(x: np.ndarray, n_fft: int) -> np.ndarray:
    """Return `scipy.signal.welch` at its defaults, without its Python loop over the segments."""
    length = min(n_fft, x.shape[-1])
    segments = sliding_window_view(x, length, axis=-1)[..., :: length - length // 2, :]
    window = np.hanning(length + 1)[:-1]
    bins = np.fft.rfft(dsp.remove_mean(segments) * window, n_fft)
    density = (bins.real**2 + bins.imag**2).mean(axis=-2) / (window @ window)
    density[..., 1 : (n_fft + 1) // 2] *= 2
    return density


def _compute_statistics(x: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=-1, keepdims=True)
    rms = centred.std(axis=-1, keepdims=True) + _EPSILON
    z = centred / rms
    square = z * z
    shape = (square * square).mean(axis=-1), (square * z).mean(axis=-1), np.abs(z).max(axis=-1)
    return np.stack([np.log(rms[..., 0]), *shape], axis=-1)
