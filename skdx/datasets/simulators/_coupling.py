"""Simulated torque through an elastic coupling."""

from typing import Any

import numpy as np
from scipy import signal

from skdx.datasets._containers import Recordings
from skdx.datasets.simulators._common import (
    generate_shaft_angle,
    generate_smooth_noise,
    simulate_recordings,
)
from skdx.dsp import check_positive_or_none
from skdx.labels import NORMAL
from skdx.machine import Machine

_FAULTS = ("loosening", "misalignment", "rough_contact")
_MACHINE = Machine("motor", faults=dict.fromkeys(_FAULTS, "shafts.motor"))
_SAMPLES_PER_REVOLUTION = 64


def make_coupling(
    n_recordings: int = 20,
    *,
    duration: float = 30.0,
    fs: float = 100,
    rpm: float = 595,
    random_state: int | None = 0,
) -> Recordings:
    """Simulate a torque sensor beside an elastic coupling, after Liu, Chen and Wang (2025).

    Their section 2.2 describes each class in words, and this model follows those words. Its
    numbers are not fitted to their data, which is private.

    - ``normal``: a nearly periodic ripple, once per revolution, on a slowly changing load.
    - ``loosening``: the hub slips in its clamp at random, so peaks come at uneven intervals,
      and takes up the clearance with an impact.
    - ``misalignment``: a ripple twice per revolution, and sudden dips of torque and ripple.
    - ``rough_contact``: stick and slip of the worn element, two to four times as fast as the
      shaft and not locked to it, which shortens the period.

    Load, ripple, severity and noise are drawn anew for each recording. Every class has the
    sensor's occasional outliers.

    Parameters
    ----------
    n_recordings : int
        Recordings of each class.
    duration : float
        Seconds in each.
    fs : float
        The sampling rate in hertz.
    rpm : float
        The nominal speed; the true speed is within 0.5%.
    random_state : int, optional

    Examples
    --------
    >>> make_coupling()
    <coupling: 80 simulated recordings, 4 labels>
    """
    check_positive_or_none(duration=duration, fs=fs, rpm=rpm)
    conditions = [
        {"label": label, "repeat": repeat, "fs": fs, "nominal_rpm": rpm}
        for label in (NORMAL, *_FAULTS)
        for repeat in range(n_recordings)
    ]
    return simulate_recordings(
        "coupling", "torque", _simulate_signal, conditions, duration, 0.005, _MACHINE, random_state
    )


def _simulate_signal(
    condition: dict[str, Any], n_times: int, rng: np.random.Generator
) -> np.ndarray:
    label, rpm = condition["label"], condition["rpm"]
    factor = int(np.ceil(_SAMPLES_PER_REVOLUTION * rpm / 60 / condition["fs"]))
    fs, n = factor * condition["fs"], factor * n_times
    shaft_frequency = rpm / 60 / fs
    revolutions = generate_shaft_angle(n, fs, rpm, 0.004, rng)
    severity = rng.uniform(0.6, 1.0)
    harmonics = np.array([1, rng.uniform(0.1, 0.45), rng.uniform(0.03, 0.25)])
    level = 1 + 0.12 * generate_smooth_noise(n, shaft_frequency / 20, rng)
    extra = np.zeros(n)

    if label == "loosening":
        slips = (rng.random(n) < 0.5 * severity * shaft_frequency) * rng.normal(0, 0.15, n)
        # The angle stays within the clamp's clearance, and each slip ends in a torsional impact.
        revolutions = revolutions + signal.lfilter([1], [1, shaft_frequency / 8 - 1], slips)
        age = np.arange(3 / shaft_frequency) * shaft_frequency
        extra = signal.oaconvolve(slips, 4 * np.exp(-2 * age) * np.sin(2 * np.pi * 2.6 * age))[:n]
    elif label == "misalignment":
        harmonics[1] += 0.35 * severity
        dips = np.clip(4 * (generate_smooth_noise(n, shaft_frequency / 25, rng) - 0.5), 0, 1)
        level = level * (1 - 0.6 * severity * dips)
        extra = severity * dips * (0.4 * generate_smooth_noise(n, 2 * shaft_frequency, rng) - 1.2)
    elif label == "rough_contact":
        cycles = np.cumsum(
            rng.uniform(2.3, 3.7)
            * shaft_frequency
            * (1 + 0.1 * generate_smooth_noise(n, shaft_frequency, rng))
        )
        extra = 1.8 * severity * signal.sawtooth(2 * np.pi * cycles, 0.75)

    ripple = sum(
        a * np.cos(2 * np.pi * (k * revolutions + rng.random())) for k, a in enumerate(harmonics, 1)
    )
    torque = level * ripple + extra + 0.3 * generate_smooth_noise(n, shaft_frequency / 50, rng)
    torque = signal.resample_poly(torque, 1, factor, padtype="line")
    torque += rng.normal(0, rng.uniform(0.1, 0.25), n_times)
    torque += (rng.random(n_times) < 0.001) * rng.normal(0, 6, n_times)
    return rng.uniform(1.6, 2.4) + rng.uniform(0.15, 0.3) * torque
