"""Detect dead, clipped and corrupt channels, with or without a trained model."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MAX_CONSTANT_FRACTION = 0.05
MAX_CLIPPED_FRACTION = 1e-4
_MIN_CONSTANT_RUN = 16  # consecutive equal samples
_MIN_CLIPPED_COUNT = 4
_MAX_MAGNITUDE = 1e30
_BLOCK_LENGTH = 2**20


class SensorFault(NamedTuple):
    """A channel that cannot be diagnosed, and a sentence that says why."""

    kind: Literal["dead", "clipped", "corrupt"]
    channel: int
    reason: str


def detect_sensor_fault(
    signal: np.ndarray,
    max_constant_fraction: ArrayLike = MAX_CONSTANT_FRACTION,
    max_clipped_fraction: ArrayLike = MAX_CLIPPED_FRACTION,
) -> SensorFault | None:
    """Return the first channel that is dead, clipped or corrupt, or None.

    Parameters
    ----------
    signal : array of shape (n_times,) or (n_channels, n_times)
        The samples as recorded: resampling or filtering hides clipping.
    max_constant_fraction : float or array of shape (n_channels,)
        The fraction of samples that may lie in runs of 16 or more equal values.
    max_clipped_fraction : float or array of shape (n_channels,)
        The fraction of samples that may be saturated at the minimum or maximum.

    Examples
    --------
    >>> tone = np.sin(np.arange(1000.0))
    >>> detect_sensor_fault(np.array([tone, tone.clip(-0.5, 0.5)]))[:2]
    ('clipped', 1)
    """
    signal = np.atleast_2d(signal)
    max_constant = np.broadcast_to(max_constant_fraction, len(signal))
    max_clipped = np.broadcast_to(max_clipped_fraction, len(signal))
    for channel, x in enumerate(signal):
        if (fraction := compute_constant_fraction(x)) > max_constant[channel]:
            reason = (
                f"Channel {channel} is constant for {fraction:.0%} of the signal: "
                "the sensor is dead or drops out."
            )
            return SensorFault("dead", channel, reason)
        if (fraction := compute_clipped_fraction(x)) > max_clipped[channel]:
            reason = (
                f"Channel {channel} is clipped: {fraction:.2%} of its samples are saturated. "
                "Lower the gain or widen the input range."
            )
            return SensorFault("clipped", channel, reason)
        if not (peak := max(float(x.max()), -float(x.min()))) <= _MAX_MAGNITUDE:
            reason = f"Channel {channel} reaches {peak:.3g}: the signal is corrupt or rescaled."
            return SensorFault("corrupt", channel, reason)
    return None


def compute_constant_fraction(x: np.ndarray) -> float:
    """Return the fraction of one channel's samples that lie in runs of equal values."""
    count = 0
    for block in _split_blocks(x):
        # Indexing the repeats, which are rare, is faster than indexing the changes.
        edges = np.flatnonzero(np.diff(block[1:] == block[:-1], prepend=False, append=False))
        run_lengths = edges[1::2] - edges[::2] + 1
        count += int(run_lengths[run_lengths >= min(_MIN_CONSTANT_RUN, len(block))].sum())
    return count / len(x)


def compute_clipped_fraction(x: np.ndarray) -> float:
    """Return the fraction of one channel's samples that are saturated at either extreme."""
    low, high = x.min(), x.max()
    if low == high:
        return 0.0
    clipped_count = 0
    for limit, reduce, opposite in ((high, np.max, low), (low, np.min, high)):
        if (count := _count_equal(x, limit)) < _MIN_CLIPPED_COUNT:
            continue
        # Coarse quantisation repeats the extreme too, but then the next level is as frequent.
        next_level = reduce(
            [reduce(block, where=block != limit, initial=opposite) for block in _split_blocks(x)]
        )
        if count >= _MIN_CLIPPED_COUNT * _count_equal(x, next_level):
            clipped_count += count
    return clipped_count / len(x)


def _count_equal(x: np.ndarray, value: float) -> int:
    return sum(int(np.count_nonzero(block == value)) for block in _split_blocks(x))


def _split_blocks(x: np.ndarray) -> Iterator[np.ndarray]:
    return (x[start : start + _BLOCK_LENGTH] for start in range(0, len(x), _BLOCK_LENGTH))
