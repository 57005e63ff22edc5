"""Picklable readers of one recording."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skdx.errors import InputError
from skdx.io import Channel, ChannelSelection, Signal, join_channels, read_channels, select_channels

Source = Callable[[], list[Channel]]

# The keywords of `read_channels` that override its detection of a table's layout.
READ_OPTIONS = ("decimal", "separator", "skip_rows", "time_column")


@dataclass(frozen=True)
class FileSource:
    """A `Source` that reads a file with the settings of its manifest row."""

    path: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    channel: str | None = None
    unit: str | None = None
    scale: float | None = None

    def __call__(self) -> list[Channel]:
        try:
            channels = read_channels(self.path, **self.options)
            if self.channel:
                channels = select_channels(channels, self.channel)
        except OSError as error:
            raise InputError(f"it cannot be opened: {error.strerror}.", file=self.path) from error
        except InputError as error:
            raise error.replace(file=self.path) from error
        if self.scale:
            # The file's own unit does not describe the scaled samples.
            scale = np.float64(self.scale)
            return [
                dataclasses.replace(c, values=c.values * scale, unit=self.unit) for c in channels
            ]
        return [dataclasses.replace(c, unit=self.unit or c.unit) for c in channels]


@dataclass(frozen=True)
class RecordingReader:
    """Reads one recording when called. `fs` and `rpm`, unless NaN, override the file's values."""

    source: Source
    name: str
    fs: float
    rpm: float
    channels: ChannelSelection = None

    def __call__(self) -> Signal:
        return self.to_signal(self.source())

    def to_signal(self, channels: list[Channel]) -> Signal:
        """Select and join the channels that `source` returned."""
        try:
            selected = select_channels(channels, self.channels)
            signal = join_channels(selected, None if np.isnan(self.fs) else self.fs)
        except InputError as error:
            raise error.replace(file=getattr(self.source, "path", self.name)) from error
        return signal if np.isnan(self.rpm) else dataclasses.replace(signal, rpm=self.rpm)
