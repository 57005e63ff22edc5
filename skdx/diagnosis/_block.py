"""Division of a recording into blocks, and each block's speed and spectra."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skdx import dsp, orders
from skdx.diagnosis._signal_quality import SensorFault, detect_sensor_fault
from skdx.errors import InputError
from skdx.machine import Machine
from skdx.samples import as_samples

# The scorer is trained on up to 380 revolutions.
BLOCK_REVOLUTIONS = 300
# A slow bearing gets longer blocks, up to this multiple, to cover `SLOW_REVOLUTIONS`.
MAX_BLOCK_MULTIPLE, SLOW_REVOLUTIONS = 8, 80
# Of all channels together; bounds the memory.
MAX_BLOCK_SAMPLES = 2**23
# A speed per sample is measured, so only its calibration is in doubt.
MEASURED_SPEED_TOLERANCE = 0.03
STEADY_SPEED_RANGE = 0.001


def check_recording(
    signal: ArrayLike, fs: float, rpm: ArrayLike | None, machine: Machine, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the samples as (n_channels, n_times), and `rpm` as a scalar or (n_times,) array."""
    x: Any = signal
    # The samples of a long file are read, and checked, one block at a time.
    if not getattr(signal, "is_lazy", False):
        x = np.atleast_2d(dsp.check_signal(as_samples(signal, name), name, convert=False))
    if x.ndim > 2 or len(x) > x.shape[-1]:
        raise InputError(
            f"{name} has shape {x.shape}; give (n_times,) or (n_channels, n_times).", parameter=name
        )
    for parameter, value in ("fs", fs), ("rpm", rpm):
        if value is None:
            raise InputError(f"{name} needs {parameter}, which was not given.", parameter=parameter)
    dsp.check_positive_or_none(fs=fs)
    speed = np.asarray(rpm)
    if speed.shape not in ((), x.shape[1:]):
        raise InputError(
            f"rpm has shape {speed.shape}; give one number, or one per sample ({x.shape[1]}).",
            parameter="rpm",
        )
    dsp.check_positive(rpm=rpm)
    if len(machine.channel_directions) not in (0, len(x)):
        raise InputError(
            f"The machine has {len(machine.channel_directions)} channel_directions, but {name} "
            f"has {len(x)} channel(s).",
            parameter="machine",
        )
    orders.check_revolutions(x.shape[1], machine, fs, float(speed.mean()), f"The {name}")
    if x.shape[1] < orders.MIN_SAMPLES:
        raise InputError(
            f"{name} has {x.shape[1]} samples; at least {orders.MIN_SAMPLES} are required.",
            parameter=name,
        )
    return x, speed


def split_blocks(x: np.ndarray, fs: float, rpm: np.ndarray, machine: Machine) -> list[slice]:
    """Return equal, adjacent ranges of about `BLOCK_REVOLUTIONS` of the fastest shaft."""
    shafts = machine.shaft_orders
    fastest = max(shafts.values())
    slowest = min((shafts[bearing.shaft] for bearing in machine.bearings.values()), default=fastest)
    revolutions = np.clip(
        SLOW_REVOLUTIONS * fastest / slowest,
        BLOCK_REVOLUTIONS,
        BLOCK_REVOLUTIONS * MAX_BLOCK_MULTIPLE,
    )
    per_revolution = dsp.get_samples_per_revolution(machine, fs, float(rpm.mean()))
    limit = max(MAX_BLOCK_SAMPLES / len(x), 2 * orders.MIN_REVOLUTIONS * per_revolution)
    count = int(np.ceil(x.shape[1] / min(revolutions * per_revolution, limit) - 0.3))
    edges = np.linspace(0, x.shape[1], max(count, 1) + 1).astype(int).tolist()
    return [slice(*pair) for pair in pairwise(edges)]


@dataclass(frozen=True)
class Block:
    """A segment of a recording, resampled to a steady speed, which all detectors read.

    Attributes
    ----------
    analysis : OrderAnalysis
    speeds : list of SpeedCandidate
        The most probable first.
    sensor_fault : SensorFault or None
    """

    analysis: orders.OrderAnalysis
    speeds: list[orders.SpeedCandidate]
    sensor_fault: SensorFault | None

    @classmethod
    def from_recording(
        cls,
        x: np.ndarray,
        fs: float,
        rpm: np.ndarray,
        machine: Machine,
        span: slice,
        bandwidth: float,
    ) -> Self:
        """Analyse the samples `span` of a checked recording, up to `bandwidth` hertz."""
        x = x[:, span]
        sensor_fault = detect_sensor_fault(x)
        if sensor_fault and sensor_fault.kind == "corrupt":
            x = np.zeros_like(x)
        speed = rpm[span] if rpm.ndim else rpm
        mean_rpm = float(speed.mean())
        analysis = None
        if not rpm.ndim:
            analysis = orders.OrderAnalysis(x, fs, mean_rpm, machine, bandwidth)
            if (drift := orders.estimate_drift(analysis, x.shape[1], fs)) is not None:
                speed = mean_rpm * drift
        if np.ptp(speed) > STEADY_SPEED_RANGE * mean_rpm:
            x, analysis = dsp.resample_to_constant_speed(x, fs, speed), None
        analysis = analysis or orders.OrderAnalysis(x, fs, mean_rpm, machine, bandwidth)
        tolerance = MEASURED_SPEED_TOLERANCE if rpm.ndim else orders.MAX_SPEED_ERROR
        speeds = orders.search_speed(analysis, orders.load_weights(), tolerance)
        if rpm.ndim:
            speeds = [speeds[0]._replace(probability=1.0)]
        return cls(analysis, speeds, sensor_fault)

    @property
    def machine(self) -> Machine:
        return self.analysis.machine

    @property
    def n_channels(self) -> int:
        return len(self.analysis.bank.bins)

    @property
    def rpm(self) -> float:
        """The most probable speed of the reference shaft."""
        return self.analysis.rpm * self.speeds[0].factor

    def get_band_hz(self, band_index: int) -> tuple[float, float]:
        low, high = orders.BANDS[band_index] * self.analysis.bank.bandwidth
        return float(low), float(high)
