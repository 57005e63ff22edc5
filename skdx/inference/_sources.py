"""List the files to diagnose, with the settings that their directory gives them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from skdx.errors import InputError
from skdx.io import Signal, read_signal
from skdx.machine import Machine

_LAYOUT_OPTIONS = ("decimal", "separator", "skip_rows", "time_column")
_MANIFEST_OPTIONS = ("fs", "rpm", "channel", "scale", *_LAYOUT_OPTIONS)
_MIN_LAZY_BYTES = 2**25


@dataclass(frozen=True)
class Source:
    """A file or directory, with the options that replace what it states. None is never a value."""

    path: Path
    options: Mapping[str, Any]
    machine: Machine | None = None

    def read_signal(self, channel: Any = None) -> Signal:
        """Read `channel`, or by default the channels that the options select."""
        layout = {name: self.options[name] for name in _LAYOUT_OPTIONS if name in self.options}
        channel = self.options.get("channel") if channel is None else channel
        is_large = self.path.is_file() and self.path.stat().st_size >= _MIN_LAZY_BYTES
        signal = read_signal(self.path, channel, self.options.get("fs"), lazy=is_large, **layout)
        return replace(signal, rpm=self.options.get("rpm", signal.rpm))


class _ChannelView:
    """Some rows of lazily loaded samples, times `scale`."""

    ndim, is_lazy = 2, True

    def __init__(self, samples: Any, rows: list[int], scale: float) -> None:
        self._samples, self._rows, self._scale = samples, rows, scale
        self.shape, self.dtype = (len(rows), samples.shape[1]), samples.dtype

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, times = key if isinstance(key, tuple) else (key, slice(None))
        block = self._samples[:, times][np.array(self._rows)[rows]]
        return block if self._scale == 1 else self._scale * block

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)


def select_channels(signal: Signal, names: list[str], scale: float = 1) -> Signal:
    """Return the channels `names` of `signal`, times `scale`, without loading a lazy signal."""
    is_loaded = isinstance(signal.data, np.ndarray)
    if is_loaded and names == signal.channels and scale == 1:
        return signal
    is_unchanged = names == signal.channels  # Names need not be unique.
    rows = list(range(len(names)) if is_unchanged else map(signal.channels.index, names))
    data: Any = _ChannelView(signal.data, rows, scale)
    return replace(
        signal,
        data=data[:] if is_loaded else data,
        channels=names,
        units=[signal.units[row] if scale == 1 else None for row in rows],
    )


def list_sources(source: Source, *, healthy_only: bool = False) -> list[Source]:
    """Return `source`, or the files of its directory, whose manifest fills in missing options.

    With `healthy_only`, labels in the manifest or in subdirectory names select the normal files.
    """
    directory = source.path
    if not directory.is_dir():
        return [source]
    # Deferred, so that a single file is diagnosed without importing skdx.datasets.
    import pandas as pd

    from skdx.datasets.files import find_files, find_machines, find_manifest, list_data_files
    from skdx.datasets.manifest import read_manifest
    from skdx.labels import is_healthy

    table, excluded = pd.DataFrame({"path": []}), []
    if manifest_path := find_manifest(directory):
        table = read_manifest(manifest_path, labelled=False, parse_dates=False)
        excluded = [manifest_path]
    listed = {path.resolve() for path in excluded + find_files(directory, table.path)}
    unlisted = [path for path in list_data_files(directory) if path.resolve() not in listed]
    relative_paths = [path.relative_to(directory).as_posix() for path in unlisted]
    table = pd.concat([table, pd.DataFrame({"path": relative_paths})], ignore_index=True)
    labels = table.get("label", [path.partition("/")[0] for path in table.path])
    is_healthy_row = [is_healthy(label) for label in labels]
    is_filtered = healthy_only and ("label" in table or any(is_healthy_row))
    machines = [source.machine] * len(table) if source.machine else find_machines(directory, table)
    paths, sources = find_files(directory, table.path), []
    for index, row in enumerate(table.to_dict("records")):
        if is_healthy_row[index] or not is_filtered:
            cells = {name: row.get(name) for name in _MANIFEST_OPTIONS}
            options = {name: cell for name, cell in cells.items() if pd.notna(cell) and cell != ""}
            sources.append(Source(paths[index], options | dict(source.options), machines[index]))
    if not sources:
        kind = "recordings labelled normal" if is_filtered else "recordings"
        raise InputError(f"The directory holds no {kind}.", file=directory)
    return sources
