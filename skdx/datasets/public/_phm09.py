"""The spur-gear recordings of the PHM Society's 2009 gearbox set."""

import dataclasses
import functools
import re
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from skdx.datasets._containers import Recordings
from skdx.datasets.public._download import find_matching_files
from skdx.dsp import detect_pulse_edges
from skdx.errors import InputError
from skdx.io import Channel, read_channels
from skdx.labels import join_faults
from skdx.machine import Bearing, Gear, Machine

_FILE_PATTERN = re.compile(r"spur ?([1-8])_(\d+)hz_(high|low)_(\d+)\.(?:txt|csv)", re.IGNORECASE)
_FS = 200_000 / 3
_PULSES_PER_REVOLUTION = 10
# Each fault's part, and the cases that have it.
_FAULTS = {
    "gear32_chipped": ("gears.gear32", "25"),
    "gear48_eccentric": ("gears.gear48", "2345"),
    "gear80_broken": ("gears.gear80", "456"),
    "input_ball": ("bearings.input.element", "4"),
    "input_inner_race": ("bearings.input.inner_race", "567"),
    "idler_ball": ("bearings.idler.element", "568"),
    "output_outer_race": ("bearings.output.outer_race", "568"),
    "imbalance": ("shafts.input", "68"),
    "keyway_sheared": ("shafts.output", "7"),
}
_MACHINE = Machine(
    "input",
    gears={
        "gear32": Gear("input", 32, drives="gear96"),
        "gear96": Gear("idler", 96),
        "gear48": Gear("idler", 48, drives="gear80"),
        "gear80": Gear("output", 80),
    },
    bearings={shaft: Bearing(shaft, 8, 0.3125, 1.319) for shaft in ("input", "idler", "output")},
    faults={fault: part for fault, (part, _) in _FAULTS.items()},
)


def load_phm09(folder: str | PathLike[str]) -> Recordings:
    """List the spur-gear recordings in a download of the PHM Society's labelled 2009 gearbox set.

    The Society made and labelled them, and asks to be cited. Files such as
    ``spur 1_30hz_High_1.txt`` are found in any subdirectory; the helical cases are left out. The
    channels are the ``input`` and ``output`` accelerometers, and the tachometer gives ``rpm``.
    """
    rows, sources = [], []
    for path, name, match in find_matching_files(folder, _FILE_PATTERN, "spur 1_30hz_High_1.txt"):
        case, speed, load, repeat = match.groups()
        label = join_faults(fault for fault, (_, cases) in _FAULTS.items() if case in cases)
        rows.append((name, label, _FS, f"spur{case}", int(speed), load.lower(), int(repeat)))
        sources.append(functools.partial(_read_channels, path))
    columns = ["recording", "label", "fs", "case", "speed_hz", "load", "repeat"]
    return Recordings("phm09", pd.DataFrame(rows, columns=columns), list(sources), _MACHINE)


def _read_channels(path: Path) -> list[Channel]:
    channels = read_channels(path)
    if len(channels) != 3:
        raise InputError(f"it has {len(channels)} columns; expected 3.", file=path)
    try:
        edges = detect_pulse_edges(channels[2].values)
    except InputError as error:
        raise error.replace(file=path) from error
    rpm = 60 * _FS / np.diff(edges).mean() / _PULSES_PER_REVOLUTION
    return [
        dataclasses.replace(channel, name=name, rpm=round(rpm, 1))
        for channel, name in zip(channels[:2], ("input", "output"), strict=True)
    ]
