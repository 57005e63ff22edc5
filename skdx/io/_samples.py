"""Conversion of channels to one float64 matrix, whole or one range at a time."""

import mmap
from os import PathLike
from typing import Any

import numpy as np

from skdx.errors import InputError
from skdx.io._channel import Channel

_BLOCK_LENGTH = 2**16


def load_samples(channels: list[Channel], start: int, stop: int) -> np.ndarray:
    """Copy a range of every channel, and check that it is finite."""
    data = np.empty((len(channels), max(0, stop - start)))
    # Interleaved channels share file pages and cache lines, so all advance together.
    for offset in range(start, stop, _BLOCK_LENGTH):
        end = min(offset + _BLOCK_LENGTH, stop)
        for row, channel in zip(data[:, offset - start : end - start], channels, strict=True):
            row[:] = channel.values[offset:end]
            if not (is_finite := np.isfinite(row)).all():
                raise InputError(
                    f"Channel {channel.name!r} has a NaN or a non-numeric value at "
                    f"{channel.locate(offset + int(is_finite.argmin()))}. Correct it, split the "
                    "file there, or select other channels."
                )
    return data


class LazySamples:
    """A matrix (n_channels, n_times) that is loaded by ``samples[:, start:stop]``."""

    ndim, is_lazy = 2, True
    dtype = np.dtype(float)

    def __init__(self, channels: list[Channel], path: str | PathLike[str]) -> None:
        self._channels = channels
        self._path = path
        self.shape = (len(channels), len(channels[0].values))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, times = key if isinstance(key, tuple) else (key, slice(None))
        if not isinstance(times, slice) or times.step not in (None, 1):
            raise TypeError(f"The time index must be a contiguous slice; got {times!r}.")
        start, stop, _ = times.indices(self.shape[1])
        try:
            data = load_samples(self._channels, start, stop)
        except InputError as error:
            raise error.replace(file=self._path) from error
        for channel in self._channels:
            _release_mapped_pages(channel.values)
        return data[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


def _release_mapped_pages(values: object) -> None:
    """Pages of a memory map otherwise stay in the resident set until the file is closed."""
    while isinstance(values, np.ndarray):
        values = values.base
    if isinstance(values, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        values.madvise(mmap.MADV_DONTNEED)
