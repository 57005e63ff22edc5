"""Seeding and signal components that the simulators share."""

import functools
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft

from skdx.datasets._containers import Recordings
from skdx.errors import InputError
from skdx.io import Channel
from skdx.machine import Machine

_MAX_SAMPLES = 2**24

Simulate = Callable[[dict[str, Any], int, np.random.Generator], np.ndarray]


def simulate_recordings(
    name: str,
    channel: str,
    simulate: Simulate,
    conditions: list[dict[str, Any]],
    duration: float,
    speed_tolerance: float,
    machine: Machine,
    random_state: int | None,
) -> Recordings:
    """Return one lazy recording for each of `conditions`: label, repeat, fs and nominal_rpm.

    Its true speed is within the fraction `speed_tolerance` of the nominal one.
    """
    if not conditions:
        raise InputError(
            "There is nothing to simulate; request at least one recording.",
            parameter="n_recordings",
        )
    n_times = round(duration * conditions[0]["fs"])
    if not 16 <= n_times <= _MAX_SAMPLES:
        raise InputError(
            f"duration x fs must be 16 to {_MAX_SAMPLES:,} samples, not {n_times:,}.",
            parameter="duration",
        )
    entropy: Any = np.random.SeedSequence(random_state).entropy
    rows, sources = [], []
    for condition in conditions:
        recording = f"{condition['label']}/{condition['repeat']}"
        # Seeded by name, so that a recording does not depend on the other labels.
        seed = [entropy, zlib.crc32(recording.encode())]
        speed = condition["nominal_rpm"] * (
            1 + np.random.default_rng([*seed, 1]).uniform(-1, 1) * speed_tolerance
        )
        rows.append({"recording": recording, **condition, "rpm": round(speed, 1)})
        sources.append(
            functools.partial(_generate_channels, channel, simulate, rows[-1], n_times, seed)
        )
    return Recordings(name, pd.DataFrame(rows), list(sources), machine, simulated=True)


def _generate_channels(
    channel: str, simulate: Simulate, condition: dict[str, Any], n_times: int, seed: list[int]
) -> list[Channel]:
    return [Channel(channel, simulate(condition, n_times, np.random.default_rng(seed)))]


def generate_smooth_noise(n: int, cutoff: float, rng: np.random.Generator) -> np.ndarray:
    """Return noise of unit variance, low-pass filtered at `cutoff` cycles per sample."""
    size = fft.next_fast_len(n + min(int(2 / cutoff), 4 * n), real=True)
    gain = np.exp(-0.5 * (fft.rfftfreq(size) / cutoff) ** 2)
    power = (2 * np.sum(gain**2) - 1) / size
    return fft.irfft(fft.rfft(rng.normal(size=size)) * gain, size)[:n] / np.sqrt(power)


def generate_shaft_angle(
    n: int, fs: float, rpm: float, ripple: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the shaft angle in revolutions; the speed varies by the fraction `ripple`."""
    drift = generate_smooth_noise(n, 0.5 / fs, rng)
    return rng.uniform(0, 1000) + np.cumsum(1 + ripple * (drift - drift.mean())) * rpm / 60 / fs


def compute_mode_response(
    frequencies: np.ndarray, natural_frequency: float, damping: float
) -> np.ndarray:
    """Return the band-pass response of one mode, 1 at its peak."""
    ratio = frequencies / natural_frequency
    return 2j * damping * ratio / (1 - ratio**2 + 2j * damping * ratio)


def generate_impulses(
    revolutions: np.ndarray,
    angles: np.ndarray,
    strength: float | np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return an impulse of about `strength` wherever the shaft passes one of `angles`."""
    strengths = strength * rng.lognormal(0, 0.2, len(angles))
    inside = (angles > revolutions[0]) & (angles < revolutions[-1])
    return np.bincount(
        np.searchsorted(revolutions, angles[inside]), strengths[inside], len(revolutions)
    )
