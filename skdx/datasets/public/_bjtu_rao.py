"""The gearbox recordings of the BJTU-RAO bogie set."""

import re
from os import PathLike

import pandas as pd

from skdx.datasets._containers import Recordings
from skdx.datasets._sources import FileSource, Source
from skdx.datasets.public._download import find_matching_files
from skdx.datasets.simulators import GEAR_FAULTS, GEARBOX_MACHINE
from skdx.labels import join_faults

_FILE_PATTERN = re.compile(r"data_gearbox_(.+)_(\d+)Hz_([-+]?\d+)kN\.csv", re.IGNORECASE)
_FAULTS = {f"g{i}": fault for i, fault in enumerate((*GEAR_FAULTS, "inner_race"), 1)}


def load_bjtu_rao(folder: str | PathLike[str]) -> Recordings:
    """List the gearbox recordings of Beijing Jiaotong University's BJTU-RAO bogie set.

    This follows a description of the layout,
    ``<state>/Sample_<k>/data_gearbox_<state>_<speed>Hz_<load>kN.csv``, and is **untested on the
    real files**. G1 to G5 get the names that `make_gearbox` uses; other faults keep their codes.
    ``rpm`` is the nominal speed.
    """
    rows = []
    sources: list[Source] = []
    example = "data_gearbox_M0_G1_LA0_RA0_20Hz_0kN.csv"
    for path, name, match in find_matching_files(folder, _FILE_PATTERN, example):
        state, speed, load = match.groups()
        codes = re.findall(r"[a-z]+[1-9]\d*", state.lower())
        label = join_faults(_FAULTS.get(code, code) for code in codes)
        rows.append((name, label, 64_000, 60 * int(speed), state, int(speed), int(load)))
        sources.append(FileSource(path))
    columns = ["recording", "label", "fs", "rpm", "state", "speed_hz", "load_kn"]
    return Recordings("bjtu_rao", pd.DataFrame(rows, columns=columns), sources, GEARBOX_MACHINE)
