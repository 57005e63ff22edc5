"""`DataSpec`: the ``[data]`` table of a study file."""

import dataclasses
import inspect
import os
import re
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from skdx import config
from skdx.datasets._containers import Recordings, WindowSet
from skdx.datasets._loading import load_recordings
from skdx.datasets._metadata import ORIGINAL_LABEL, find_column, match_label
from skdx.datasets._sources import READ_OPTIONS
from skdx.datasets.simulators import make_bearing, make_coupling, make_gearbox
from skdx.errors import InputError, format_truncated_list, suggest
from skdx.labels import NORMAL

SAMPLE_BUDGET = 16_000_000

_SIMULATORS = {"gearbox": make_gearbox, "coupling": make_coupling, "bearing": make_bearing}
_FILE_OPTIONS = ("rpm", "labels", "day_first", *READ_OPTIONS)


@config.strict
@dataclass(frozen=True)
class DataSpec:
    """Which recordings a study uses, and how they are cut.

    Parameters
    ----------
    path : str, optional
        What `load_recordings` takes; ``~`` and ``$VARIABLES`` are expanded.
    simulate : {"gearbox", "coupling", "bearing"}, optional
        A simulator instead of `path`. With neither, the gearbox.
    options : dict
        Keywords for the simulator.
    labels : str, optional
        For a table with a recording on each row: the file or column of its labels.
    where : dict
        Keep recordings whose column has this value, or one of a list of values.
    label : str
        The column to learn.
    rename : dict
        New names for labels, such as ``{"1": "normal"}``.
    rpm : float, optional
        The shaft speed, where the manifest has none.
    channels, fs, length, step
        As in `Recordings.windows`, which picks what is left out.
    max_windows : int or "all", optional
        By default as many as make 16 million samples (windows x channels x length).
    healthy_label, group_column, day_first, decimal, separator, skip_rows, time_column
        As in `load_recordings`.

    Examples
    --------
    >>> DataSpec(simulate="coupling", where={"label": ["normal", "loosening"]}).load()
    Data: coupling (simulated), 40 recordings, 2 labels, channel torque.
    Windows: 880 of 256 samples at 100 Hz (2.56 s, 25 revolutions), step 128.
    """

    path: str | None = None
    simulate: Literal["gearbox", "coupling", "bearing"] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    labels: str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    label: str = "label"
    rename: dict[str, str] = field(default_factory=dict)
    channels: int | str | list[int | str] | None = None
    fs: float | None = None
    rpm: float | None = None
    length: int | None = None
    step: int | None = None
    max_windows: int | Literal["all"] | None = None
    healthy_label: str | int | list[str | int] | None = None
    group_column: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    separator: str | None = None
    skip_rows: int | None = None
    time_column: str | int | None = None

    def __post_init__(self) -> None:
        if self.path is not None and not self.path.strip():
            raise InputError("path is empty; name a directory of recordings.", parameter="path")
        if self.path is not None and (self.simulate or self.options):
            reason = "Give either path or simulate with its options, not both."
            raise InputError(reason, parameter="simulate")
        for name in _FILE_OPTIONS:
            if self.path is None and getattr(self, name) is not None:
                reason = f"{name} describes the files at path; give path as well."
                raise InputError(reason, parameter=name)

    def recordings(self, *, check_labels: bool = True) -> Recordings:
        """Return the recordings after `where`, `label`, `rename`, `healthy_label` and grouping."""
        if self.path is None:
            recordings = self._run_simulator()
        else:
            recordings = load_recordings(
                _expand_variables(self.path),
                labelled=(check_labels and self.label == "label") or None,
                **{name: getattr(self, name) for name in _FILE_OPTIONS},
            )
        for column, expected in self.where.items():
            recordings = recordings.select(_match_rows(recordings.meta, column, expected))
        if self.label != "label":
            recordings = recordings.relabel(self.label)
        if self.rename:
            recordings = recordings.rename_labels(dict(self.rename.items()), parameter="rename")
        if self.healthy_label is not None:
            recordings = recordings.mark_healthy(self.healthy_label)
        return recordings if self.group_column is None else recordings.regroup(self.group_column)

    def load(self, *, check_labels: bool = True) -> WindowSet:
        """Read, validate and cut the recordings.

        With `check_labels`, raise unless there are two labels or more, each in several windows.
        """
        data = self.recordings(check_labels=check_labels).windows(
            self.length,
            self.step,
            self.fs,
            self.channels,
            max_windows=None if self.max_windows == "all" else self.max_windows,
            max_samples=SAMPLE_BUDGET if self.max_windows is None else None,
        )
        return _check_labels(data) if check_labels else data

    def _run_simulator(self) -> Recordings:
        simulator: Any = _SIMULATORS[self.simulate or "gearbox"]
        known = inspect.signature(simulator).parameters
        if unknown := [key for key in self.options if key not in known]:
            reason = f"options: unknown key {unknown[0]!r}. {suggest(unknown[0], known)}"
            raise InputError(reason, parameter="options")
        try:
            return simulator(**self.options)
        except TypeError as error:
            reason = f"options = {self.options} has a value of the wrong type."
            raise InputError(reason, parameter="options") from error


def _expand_variables(path: str) -> str:
    variable = re.match(r"\$\{?(\w+)", path)
    if variable and not os.environ.get(variable[1]):
        reason = f"path = {path!r}, but {variable[1]} is not set; set it to a directory."
        raise InputError(reason, parameter="path")
    return os.path.expandvars(path)


def _match_rows(meta: pd.DataFrame, column: str, expected: object) -> np.ndarray:
    column = find_column(meta, column, parameter="where")

    def get_key(value: object) -> str:
        return str(value).casefold().removesuffix(".0")

    keys = meta[column].map(get_key).to_numpy()
    mask = np.zeros(len(meta), dtype=bool)
    for value in expected if isinstance(expected, list | tuple) else [expected]:
        matches = match_label(meta, value) if column == "label" else keys == get_key(value)
        if not matches.any():
            choices = format_truncated_list(meta[column].unique())
            reason = f"where: no recording has {column} = {value!r}. Choose from: {choices}."
            raise InputError(reason, parameter="where")
        mask |= matches
    return mask


def _check_labels(data: WindowSet) -> WindowSet:
    """Raise if a label cannot be both trained and tested, and add notes on doubtful labels."""
    meta = data.recordings.meta

    def format_rows(rows: pd.DataFrame) -> str:
        return format_truncated_list(f"{r.label!r} ({r.recording})" for r in rows.itertuples())

    counts = data.meta.label.value_counts().reindex(meta.label.unique(), fill_value=0)
    if len(counts) < 2:
        reason = f"Every recording is labelled {counts.index[0]!r}; add another label."
        raise InputError(reason, parameter="label")
    if (counts < 2).any():
        raise InputError(
            "A label with one window at most cannot be both trained and tested: "
            f"{format_rows(meta[meta.label.isin(counts.index[counts < 2])])}. "
            "Correct the label, add recordings of it, raise max_windows or lower length.",
            parameter="label",
        )
    notes = list(data.notes)
    single = meta[~meta.label.duplicated(keep=False)]
    if 0 < len(single) < len(counts):
        notes.append(
            f"Labels seen in only one recording: {format_rows(single)}. Check their spelling."
        )
    if NORMAL not in counts:
        notes.append(
            "No label is 'normal', so each counts as a fault; set healthy_label or --healthy."
        )
    elif ORIGINAL_LABEL in meta:
        names = meta[ORIGINAL_LABEL][meta.label == NORMAL].unique()
        notes.append(f"Healthy, and read as 'normal': {format_truncated_list(map(repr, names))}.")
    return dataclasses.replace(data, notes=notes)
