"""A simulated rolling bearing of any geometry, in a random housing."""

import functools
from typing import Any

import numpy as np
from scipy import fft

from skdx.datasets._containers import Recordings
from skdx.datasets.simulators._common import (
    compute_mode_response,
    generate_impulses,
    generate_shaft_angle,
    simulate_recordings,
)
from skdx.dsp import check_positive_or_none
from skdx.labels import NORMAL
from skdx.machine import Bearing, Machine, Part

_FAULTS = {
    "inner_race": "bearings.main.inner_race",
    "outer_race": "bearings.main.outer_race",
    "ball": "bearings.main.element",
}


def make_bearing(
    n_recordings: int = 8,
    *,
    elements: int = 9,
    diameter_ratio: float = 0.2,
    duration: float = 2.0,
    fs: float = 12000,
    rpm: float = 1800,
    random_state: int | None = 0,
) -> Recordings:
    """Simulate an accelerometer near a bearing: normal, inner_race, outer_race and ball.

    Every recording is another specimen in another housing. It draws its own resonances, shaft
    lines and 1x modulation, and its own fault strength, from 12 dB below the background
    to 4 dB above it. The model is phenomenological, and its scores say nothing of a real machine.

    Parameters
    ----------
    n_recordings : int
        Recordings of each class.
    elements : int
        Rolling elements in the bearing.
    diameter_ratio : float
        An element's diameter over the pitch diameter.
    duration : float
        Seconds in each recording.
    fs : float
        The sampling rate in hertz.
    rpm : float
        Nominal speed; the true speed is within 3%.
    random_state : int, optional

    Examples
    --------
    >>> make_bearing()
    <bearing: 32 simulated recordings, 4 labels>
    """
    check_positive_or_none(duration=duration, fs=fs, rpm=rpm)
    bearings = {"main": Bearing("shaft", elements, diameter_ratio, pitch_diameter=1.0)}
    machine = Machine("shaft", bearings=bearings, faults=_FAULTS)
    conditions = [
        {"label": label, "repeat": repeat, "fs": fs, "nominal_rpm": rpm}
        for label in (NORMAL, *_FAULTS)
        for repeat in range(n_recordings)
    ]
    simulate = functools.partial(_simulate_signal, machine)
    return simulate_recordings(
        "bearing", "acceleration", simulate, conditions, duration, 0.03, machine, random_state
    )


def _simulate_signal(
    machine: Machine, condition: dict[str, Any], n_times: int, rng: np.random.Generator
) -> np.ndarray:
    fs, rpm = condition["fs"], condition["rpm"]
    revolutions = generate_shaft_angle(n_times, fs, rpm, 0.001, rng)
    x = 0.7 * _apply_random_modes(rng.normal(size=n_times), 4, rng) + 0.5 * rng.normal(size=n_times)
    if rng.random() < 0.6:
        x *= 1 + rng.uniform(0, 2) * _compute_load_zone(revolutions, rng.uniform(2, 12), rng)
    orders = np.r_[1:9, rng.integers(10, 90, 6)]
    for order in orders[orders * rpm / 60 < 0.45 * fs]:
        x += rng.exponential(0.3) * np.cos(2 * np.pi * (order * revolutions + rng.random()))
    if condition["label"] != NORMAL:
        impacts = _generate_defect_impulses(revolutions, machine.part(condition["label"]), rng)
        x += 10 ** (rng.uniform(-12, 4) / 20) * _apply_random_modes(impacts, 2, rng)
    return x


def _generate_defect_impulses(
    revolutions: np.ndarray, part: Part, rng: np.random.Generator
) -> np.ndarray:
    period = 1 / part.order / rng.normal(1, 0.005)
    intervals = period * rng.normal(
        1, rng.uniform(0.003, 0.02), int(1.1 * np.ptp(revolutions) / period) + 2
    )
    angles = revolutions[0] - period * rng.random() + np.cumsum(intervals)
    # The defect of a spinning element contacts the races only intermittently.
    strength = rng.lognormal(0, 0.8 if part.kind == "element" else 0.2, len(angles))
    if part.sideband_order:
        strength *= _compute_load_zone(part.sideband_order * angles, rng.uniform(0.3, 2.5), rng)
    return generate_impulses(revolutions, angles, strength, rng)


def _compute_load_zone(
    revolutions: np.ndarray, concentration: float, rng: np.random.Generator
) -> np.ndarray:
    return np.exp(concentration * (np.cos(2 * np.pi * (revolutions + rng.random())) - 1))


def _apply_random_modes(x: np.ndarray, n_modes: int, rng: np.random.Generator) -> np.ndarray:
    """Filter `x` with random modes, and scale it to unit variance."""
    f = fft.rfftfreq(len(x))
    transfer_function = sum(
        rng.uniform(0.3, 1)
        * compute_mode_response(f, rng.uniform(0.1, 0.45), rng.uniform(0.02, 0.08))
        for _ in range(n_modes)
    )
    filtered = fft.irfft(fft.rfft(x) * transfer_function, len(x))
    return filtered / (filtered.std() or 1)
