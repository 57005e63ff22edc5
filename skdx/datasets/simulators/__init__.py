"""Seeded simulators of a bearing, a coupling and a gearbox."""

from skdx.datasets.simulators._bearing import make_bearing
from skdx.datasets.simulators._coupling import make_coupling
from skdx.datasets.simulators._gearbox import GEAR_FAULTS, GEARBOX_MACHINE, make_gearbox
from skdx.datasets.simulators._history import make_history

__all__ = [
    "GEARBOX_MACHINE",
    "GEAR_FAULTS",
    "make_bearing",
    "make_coupling",
    "make_gearbox",
    "make_history",
]
