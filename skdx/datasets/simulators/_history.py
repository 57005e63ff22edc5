"""A simulated plant: months of recordings of machines that stay healthy or degrade."""

import functools
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft

from skdx.datasets._containers import Recordings
from skdx.datasets._sources import Source
from skdx.datasets.simulators._common import (
    compute_mode_response,
    generate_impulses,
    generate_shaft_angle,
)
from skdx.dsp import check_positive
from skdx.errors import InputError, suggest
from skdx.io import Channel
from skdx.machine import Bearing, Machine, Rotor

_MACHINE = Machine(
    "motor",
    bearings={"main": Bearing("motor", 9, 7.94, 39.04)},
    rotors={"impeller": Rotor("motor", 7)},
    faults={
        "inner_race": "bearings.main.inner_race",
        "outer_race": "bearings.main.outer_race",
        "ball": "bearings.main.element",
    },
)
_SCENARIOS = ("healthy", "outer_race", "inner_race", "imbalance", "dead_sensor")
_DEFAULT_ASSETS = {
    "pump_1": "outer_race",
    "pump_2": "healthy",
    "fan_1": "imbalance",
    "fan_2": "dead_sensor",
    "compressor": "inner_race",
}
# The fraction of a defect's vibration that reaches each point.
_POINTS = {"drive_end": 1.0, "non_drive_end": 0.15}
_NOMINAL_RPM, _ONSET_FRACTION = 1780, 0.55


def make_history(
    n_recordings: int = 60,
    *,
    assets: Mapping[str, str] | None = None,
    speed_range: float = 0.0,
    load_range: float = 0.2,
    stop_fraction: float = 0.04,
    duration: float = 1.0,
    fs: float = 12_800,
    random_state: int | None = 0,
) -> Recordings:
    """Simulate one recording a day from two accelerometers on each machine of a plant.

    Each point has its own resonances, through which shaft harmonics, blade pass and broadband
    noise pass. Levels follow speed and load, vary from day to day, and are higher after a restart.
    A fault starts at 55% of the history and grows exponentially; ``meta.severity`` runs from 0
    to 1. The model is phenomenological, and its results say nothing of a real machine.

    Parameters
    ----------
    n_recordings : int
        Recordings of each point.
    assets : dict, optional
        Each asset's scenario: ``healthy``, ``outer_race``, ``inner_race``, ``imbalance`` or
        ``dead_sensor``. By default five assets, one of each.
    speed_range, load_range : float
        The fraction by which the speed and the load may lie below their nominal values. An
        operating point lasts four recordings on average.
    stop_fraction : float
        The probability that a machine is stopped during a recording.
    duration : float
        Seconds in each recording.
    fs : float
        The sampling rate in hertz.
    random_state : int, optional

    Examples
    --------
    >>> len(make_history(30, assets={"pump": "outer_race"}))
    60
    """
    check_positive(n_recordings=n_recordings, duration=duration, fs=fs)
    fractions = {"speed_range": speed_range, "load_range": load_range}
    for name, value in (fractions | {"stop_fraction": stop_fraction}).items():
        if not 0 <= value < 1:
            raise InputError(f"{name} must be >= 0 and < 1; got {value!r}.", parameter=name)
    entropy: Any = np.random.SeedSequence(random_state).entropy
    rows: list[dict[str, Any]] = []
    sources: list[Source] = []
    for asset, scenario in (assets or _DEFAULT_ASSETS).items():
        if scenario not in _SCENARIOS:
            reason = f"assets has no scenario {scenario!r}. {suggest(scenario, _SCENARIOS)}"
            raise InputError(reason, parameter="assets")
        seed = [entropy, zlib.crc32(asset.encode())]
        rng = np.random.default_rng(seed)
        days_since_stop = 3
        for day in range(n_recordings):
            if day == 0 or rng.random() < 0.25:
                speed, load = 1 - rng.random(2) * [speed_range, load_range]
            days_since_stop = 0 if rng.random() < stop_fraction else days_since_stop + 1
            progress = ((day + 1) / n_recordings - _ONSET_FRACTION) / (1 - _ONSET_FRACTION)
            condition = {
                "asset": asset,
                "timestamp": pd.Timestamp("2026-01-05 06:00") + pd.Timedelta(days=day),
                "fs": fs,
                "rpm": round(_NOMINAL_RPM * speed * (1.01 - 0.01 * load)),
                "load": round(100 * load),
                "iso_group": 2,
                "support": "rigid",
                "severity": 0.0 if scenario == "healthy" else max(progress, 0.0),
            }
            for index, point in enumerate(_POINTS):
                rows.append({"recording": f"{asset}/{point}/{day}", "point": point, **condition})
                arguments = rows[-1], scenario, day, days_since_stop, round(duration * fs)
                sources.append(functools.partial(_generate_channels, *arguments, [*seed, index]))
    return Recordings("plant", pd.DataFrame(rows), sources, _MACHINE, simulated=True)


def _generate_channels(
    row: dict[str, Any],
    scenario: str,
    day: int,
    days_since_stop: int,
    n_times: int,
    seed: list[int],
) -> list[Channel]:
    rng = np.random.default_rng([*seed, 1, day])
    x = 5e-4 * rng.normal(size=n_times)
    if scenario == "dead_sensor" and row["severity"] > 0.7 and row["point"] == "drive_end":
        x[:] = 0
    elif days_since_stop:
        warm_up = 1.8 if days_since_stop == 1 else 1.0
        housing = np.random.default_rng([*seed, 0])
        x += warm_up * _simulate_vibration(row, scenario, day, n_times, housing, rng)
    return [Channel("acceleration", x, unit="g")]


def _simulate_vibration(
    row: dict[str, Any],
    scenario: str,
    day: int,
    n_times: int,
    housing: np.random.Generator,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return acceleration in g. `housing` draws the same values for every day of one point."""
    fs, speed, load = row["fs"], row["rpm"] / _NOMINAL_RPM, row["load"] / 100
    severity = row["severity"]
    revolutions = generate_shaft_angle(n_times, fs, row["rpm"], 0.001, rng)
    seasonal = np.exp(0.08 * np.sin(day / 15 + housing.uniform(0, 7)))
    level = 0.02 * speed ** housing.uniform(1, 2.5) * load ** housing.uniform(-0.3, 1)
    force = level * seasonal * rng.lognormal(0, 0.06) * rng.normal(size=n_times)

    orders = np.array([1, 2, 3, 4, 7, 14, *housing.integers(25, 90, 2)])
    amplitudes = np.array([0.015, 0.008, 0.005, 0.003, 0.025, 0.01, 0.02, 0.02])
    amplitudes *= housing.lognormal(0, 0.3, 8) * rng.lognormal(0, 0.08, 8)
    amplitudes *= speed ** housing.uniform(1.5, 3, 8) * load ** housing.uniform(-0.5, 1, 8)
    if scenario == "imbalance":
        amplitudes[0] *= 10 ** (0.9 * severity * _POINTS[row["point"]] ** 0.3)
    for order, amplitude in zip(orders, amplitudes, strict=True):
        if order * row["rpm"] / 60 < 0.45 * fs:
            force += amplitude * np.cos(2 * np.pi * (order * revolutions + rng.random()))
    if rng.random() < 0.02:  # A knock from outside the machine.
        force[rng.integers(n_times)] += 1.0

    hz = fft.rfftfreq(n_times, 1 / fs)
    low_modes, high_modes = (
        sum(
            housing.uniform(2, 5)
            * compute_mode_response(hz, frequency, housing.uniform(0.02, 0.06))
            for frequency in np.exp(housing.uniform(np.log(limits[0]), np.log(limits[1]), 2))
        )
        for limits in ((60, 1000), (2000, 5000))
    )
    bins = fft.rfft(force) * (1 + low_modes + high_modes)
    if scenario.endswith("_race") and severity:
        part = _MACHINE.part(scenario)
        intervals = rng.normal(1, 0.01, int(np.ptp(revolutions) * part.order) + 3) / part.order
        angles = revolutions[0] + np.cumsum(intervals) - rng.random() / part.order
        load_zone = np.exp(np.cos(2 * np.pi * angles) - 1) if part.sideband_order else 1.0
        strength = 3 * level * 10 ** (1.6 * severity) * _POINTS[row["point"]] * load_zone
        bins += fft.rfft(generate_impulses(revolutions, angles, strength, rng)) * high_modes
    return fft.irfft(bins, n_times)
