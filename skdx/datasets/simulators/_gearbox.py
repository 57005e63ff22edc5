"""A simulated single-stage gearbox with faults of the pinion and of its bearing."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft

from skdx.datasets._containers import Recordings
from skdx.datasets.simulators._common import (
    compute_mode_response,
    generate_impulses,
    generate_shaft_angle,
    generate_smooth_noise,
    simulate_recordings,
)
from skdx.dsp import check_positive_or_none
from skdx.errors import InputError, suggest
from skdx.labels import NORMAL, split_label
from skdx.machine import Bearing, Gear, Machine

_TEETH = 16
GEAR_FAULTS = ("crack", "wear", "missing_tooth", "broken_tooth")
_LABELS = (NORMAL, *GEAR_FAULTS, "inner_race", *(f"{f}+inner_race" for f in GEAR_FAULTS))
GEARBOX_MACHINE = Machine(
    "input",
    gears={"pinion": Gear("input", _TEETH, drives="wheel"), "wheel": Gear("output", 107)},
    bearings={
        "input": Bearing(
            "input", 13, element_diameter=0.2166, pitch_diameter=1.0, contact_angle=9.4
        )
    },
    faults=dict.fromkeys(GEAR_FAULTS, "gears.pinion") | {"inner_race": "bearings.input.inner_race"},
)
# For a damaged tooth: the change in mesh amplitude, the phase lag in radians, the width of both
# in teeth, and the impacts that it causes as (teeth after it, strength).
_TOOTH_DAMAGE = {
    "crack": (0.9, 1.0, 0.9, [(0.0, 0.35)]),
    "broken_tooth": (0.6, 0.4, 0.5, [(0.3, 1.3)]),
    "missing_tooth": (-0.95, 0.0, 0.7, [(1.0, 2.2), (2.0, 1.0)]),
}
_MESH_HARMONICS = np.array([1.0, 0.45, 0.22, 0.12, 0.07, 0.04])
_HOUSING_MODES_HZ = (480, 900, 1400, 2300)
_TOOTH_RESONANCE_HZ, _BEARING_RESONANCE_HZ = 1400, 2300
_MARGIN_SECONDS = 0.1


def make_gearbox(
    n_recordings: int = 27,
    *,
    duration: float = 1.6,
    fs: float = 6400,
    rpm: float | Sequence[float] = (1200, 1350, 1500),
    load: float | Sequence[float] = (0.5, 0.75, 1.0),
    labels: Sequence[str] | None = None,
    random_state: int | None = 0,
) -> Recordings:
    """Simulate an accelerometer on a gearbox of 16 and 107 teeth.

    The classes are those of Wu and Sun (2026): ``normal``, four faults of the pinion (``crack``,
    ``wear``, ``missing_tooth``, ``broken_tooth``), ``inner_race``, and each gear fault with
    ``inner_race``. The model is phenomenological, and its scores say nothing of a real machine.

    All recordings hold mesh harmonics modulated by run-out, shaft lines, random impacts and noise.
    A damaged tooth changes the mesh's amplitude and phase once per revolution and excites the
    housing; wear raises the higher harmonics and the friction noise. Inner-race impacts occur at
    BPFI with 1% slip, strongest in the load zone. Speed, severity, the housing's modes, the gain
    and the noise are drawn anew for each recording, in the same way for all classes.

    Parameters
    ----------
    n_recordings : int
        Recordings of each class. They go through all pairs of `rpm` and `load` in turn.
    duration : float
        Seconds in each.
    fs : float
        The sampling rate in hertz. Below 6000 Hz, the bearing resonance at 2300 Hz is lost.
    rpm : float or a list
        Nominal speeds of the pinion; the true speed is within 3%.
    load : float or a list
        Fractions of the rated torque.
    labels : list of str, optional
        The classes to make; by default all ten.
    random_state : int, optional

    Examples
    --------
    >>> make_gearbox()
    <gearbox: 270 simulated recordings, 10 labels>
    """
    settings = list(itertools.product(np.ravel(load).tolist(), np.ravel(rpm).tolist()))
    for load_fraction, speed in settings:
        check_positive_or_none(duration=duration, fs=fs, rpm=speed, load=load_fraction)
    for label in labels or ():
        if split_label(label) not in map(split_label, _LABELS):
            raise InputError(
                f"The gearbox has no class {label!r}. {suggest(label, _LABELS)}", parameter="labels"
            )
    conditions = [
        {"label": label, "repeat": repeat, "fs": fs, "nominal_rpm": speed, "load": load_fraction}
        for label in labels or _LABELS
        for repeat, (load_fraction, speed) in zip(range(n_recordings), itertools.cycle(settings))
    ]
    return simulate_recordings(
        "gearbox",
        "acceleration",
        _simulate_signal,
        conditions,
        duration,
        0.03,
        GEARBOX_MACHINE,
        random_state,
    )


def _simulate_signal(
    condition: dict[str, Any], n_times: int, rng: np.random.Generator
) -> np.ndarray:
    faults, rpm, load = split_label(condition["label"]), condition["rpm"], condition["load"]
    # Oversample, so that impacts fall between the recorder's samples without aliasing.
    highest = max(4 * _BEARING_RESONANCE_HZ, 3 * len(_MESH_HARMONICS) * _TEETH * rpm / 60)
    factor = max(2, int(np.ceil(highest / condition["fs"])))
    fs = factor * condition["fs"]
    margin = int(_MARGIN_SECONDS * condition["fs"]) + 1
    n_out = fft.next_fast_len(n_times + 2 * margin, real=True)
    n = factor * n_out
    revolutions = generate_shaft_angle(n, fs, rpm, 0.002, rng)
    speed = rpm / 1350

    mesh, tooth_impacts = _simulate_mesh(revolutions, fs, faults, rng)
    bearing_impacts = (
        _generate_inner_race_impulses(revolutions, rng) if "inner_race" in faults else np.zeros(n)
    )
    random_impacts = np.zeros(n)
    impact_indices = rng.integers(n, size=rng.poisson(3 * n / fs))
    random_impacts[impact_indices] = rng.normal(0, 0.5, len(impact_indices))
    shaft = sum(
        rng.uniform(0.05, 0.3) / k * np.cos(2 * np.pi * (k * revolutions + rng.random()))
        for k in (1, 2, 3)
    )
    noise = rng.normal(size=n) * np.sqrt(fs / 6400) * rng.uniform(0.06, 0.2)

    f = fft.rfftfreq(n, 1 / fs)
    transfer_function = 0.6 + sum(
        rng.uniform(0.3, 1.0)
        * compute_mode_response(f, hz * rng.uniform(0.9, 1.1), rng.uniform(0.05, 0.12))
        for hz in _HOUSING_MODES_HZ
    )
    tooth_response = _compute_impact_response(f, fs, _TOOTH_RESONANCE_HZ, 0.06, rng)
    bearing_response = _compute_impact_response(f, fs, _BEARING_RESONANCE_HZ, 0.04, rng)
    spectrum = (
        fft.rfft(mesh * (0.3 + 0.7 * load) * speed + noise) * transfer_function
        + fft.rfft(3.0 * tooth_impacts * np.sqrt(load) * speed + random_impacts) * tooth_response
        + fft.rfft(2.2 * bearing_impacts * (0.6 + 0.4 * load) * speed + random_impacts)
        * bearing_response
        + fft.rfft(shaft * speed**2)
    )
    # The recorder's anti-alias filter, from 0.43 to 0.5 of its sampling rate.
    edge = np.clip((0.5 - f / condition["fs"]) / 0.07, 0, 1)
    x = fft.irfft((spectrum * np.sin(np.pi / 2 * edge) ** 2)[: n_out // 2 + 1], n_out) / factor
    return rng.lognormal(0, 0.2) * (x[margin : margin + n_times] + rng.normal(0, 0.02, n_times))


def _compute_impact_response(
    f: np.ndarray, fs: float, hz: float, damping: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a mode near `hz`, scaled so that a unit impulse gives amplitude 1."""
    natural_frequency, damping = hz * rng.uniform(0.9, 1.1), damping * rng.uniform(0.75, 1.25)
    return (
        compute_mode_response(f, natural_frequency, damping)
        * fs
        / (4 * np.pi * damping * natural_frequency)
    )


def _simulate_mesh(
    revolutions: np.ndarray, fs: float, faults: tuple[str, ...], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mesh's vibration, and the impacts of a damaged tooth."""
    n, severity = len(revolutions), rng.uniform(0.6, 1.4)
    wheel = revolutions * GEARBOX_MACHINE.shaft_orders["output"]
    amplitude = 1 + 0.05 * generate_smooth_noise(n, 2 / fs, rng)
    for angle in (revolutions, 2 * revolutions, wheel):
        amplitude += rng.uniform(0, 0.12) * np.cos(2 * np.pi * (angle + rng.random()))
    phase, impacts, friction = 2 * np.pi * _TEETH * revolutions, np.zeros(n), 0.05
    harmonics = _MESH_HARMONICS * rng.lognormal(0, 0.25, len(_MESH_HARMONICS))
    for fault in faults:
        if fault == "wear":
            harmonics *= 1 + 0.5 * severity * np.minimum(np.arange(len(harmonics)), 3)
            friction += 0.25 * severity
        elif fault in _TOOTH_DAMAGE:
            gain, lag, width, tooth_impacts = _TOOTH_DAMAGE[fault]
            tooth_distance = ((revolutions + 0.5) % 1 - 0.5) * _TEETH
            contact = np.exp(-0.5 * (tooth_distance / width) ** 2)
            amplitude *= 1 + max(gain * severity, -1) * contact
            phase -= lag * severity * contact
            for delay, strength in tooth_impacts:
                angles = np.arange(int(revolutions[0]), revolutions[-1]) + delay / _TEETH
                impacts += generate_impulses(revolutions, angles, strength * severity, rng)
    tones = sum(
        a * np.cos(k * phase + rng.uniform(0, 2 * np.pi)) for k, a in enumerate(harmonics, 1)
    )
    # Teeth slide as they enter and leave the mesh, so friction noise pulses at the mesh frequency.
    sliding = friction * rng.normal(size=n) * np.sqrt(fs / 6400) * (1 + np.cos(phase))
    return amplitude * tones + sliding, impacts


def _generate_inner_race_impulses(revolutions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    period = 1 / GEARBOX_MACHINE.part("inner_race").order
    # Slip accumulates, so these lines are not locked to the shaft as the mesh is.
    intervals = period * rng.normal(
        1, 0.01, int(1.1 * (revolutions[-1] - revolutions[0]) / period) + 2
    )
    angles = revolutions[0] - period * rng.random() + np.cumsum(intervals)
    load_zone = 0.15 + 0.85 * ((1 + np.cos(2 * np.pi * (angles + rng.random()))) / 2) ** 1.5
    return generate_impulses(revolutions, angles, rng.uniform(0.5, 1.3) * load_zone, rng)
