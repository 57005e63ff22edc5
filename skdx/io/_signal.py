"""`Signal`, and the validation that turns channels into one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdx.errors import InputError, format_truncated_list
from skdx.io._channel import Channel, check_sample_count
from skdx.io._samples import load_samples


@dataclass(frozen=True, eq=False)
class Signal:
    """Channels that were sampled together.

    Attributes
    ----------
    data : array (n_channels, n_times)
        Finite float64 samples. Integer audio is scaled to -1 to 1.
    channels : list of str
        The names in the file, or else column indices counted from 0.
    fs, rpm : float or None
        The sampling rate in hertz and the shaft speed, where they are known.
    units : list of str or None
        The physical unit of each channel as the file writes it, or None where it states none.
    speeds : array (n_times,) or None
        The shaft speed in rpm at each sample, if the file has a speed channel. `rpm` is its mean.
    """

    data: np.ndarray
    channels: list[str]
    fs: float | None = None
    rpm: float | None = None
    units: Sequence[str | None] = ()
    speeds: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "units", list(self.units) or [None] * len(self.channels))


def check_channels(channels: list[Channel], fs: float | None = None) -> None:
    """Raise `InputError` unless the channels are real waveforms that were sampled together.

    They must agree in length, sampling rate and start time. A given `fs` permits irregular
    timestamps.
    """
    for channel in channels:
        if channel.error:
            raise InputError(channel.error)
        if channel.fs_error and not fs:
            raise InputError(channel.fs_error, parameter="fs")
        if channel.values.dtype.kind == "c":
            raise InputError(f"Channel {channel.name!r} is complex; export the time waveform.")
    _check_alignment(channels)
    check_sample_count(len(channels) * len(channels[0].values))


def join_channels(channels: list[Channel], fs: float | None = None) -> Signal:
    """Check channels and stack them into a `Signal`; `fs` replaces their sampling rate."""
    check_channels(channels, fs)
    return make_signal(load_samples(channels, 0, len(channels[0].values)), channels, fs)


def make_signal(data: Any, channels: list[Channel], fs: float | None) -> Signal:
    return Signal(
        data,
        [channel.name for channel in channels],
        float(fs) if fs else _keep_positive(channels[0].fs),
        _keep_positive(channels[0].rpm),
        [channel.unit for channel in channels],
        _resample_speeds(channels[0]),
    )


def _resample_speeds(channel: Channel) -> np.ndarray | None:
    speeds, sample_count = channel.speeds, len(channel.values)
    if speeds is None or len(speeds) == sample_count:
        return speeds
    indices = np.linspace(0, len(speeds) - 1, sample_count)
    return np.interp(indices, np.arange(len(speeds)), speeds)


def _check_alignment(channels: list[Channel]) -> None:
    first = channels[0]
    has_same_fs = all(math.isclose(c.fs or 0, first.fs or 0, rel_tol=1e-3) for c in channels)
    if not has_same_fs or any(len(c.values) != len(first.values) for c in channels):
        listing = format_truncated_list(
            f"{c.name} ({len(c.values)} samples{f' at {c.fs:g} Hz' if c.fs else ''})"
            for c in channels
        )
        raise InputError(
            f"The channels have different {'lengths' if has_same_fs else 'sampling rates'}: "
            f"{listing}. Select channels that agree with channel= (--channel).",
            parameter="channel",
        )
    starts = sorted((c.start_time, c.name) for c in channels if c.start_time is not None)
    offset = starts[-1][0] - starts[0][0] if starts else 0
    # Multiplexed channels and separately stamped modules start slightly apart.
    if first.fs and offset * first.fs > max(2, 0.01 * len(first.values)):
        raise InputError(
            f"The channels {starts[0][1]!r} and {starts[-1][1]!r} start {offset:.4g} s apart. "
            "Select simultaneous channels with channel= (--channel).",
            parameter="channel",
        )


def _keep_positive(value: float | None) -> float | None:
    return value if value is not None and 0 < value < math.inf else None
