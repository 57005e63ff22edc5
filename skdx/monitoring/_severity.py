"""Vibration severity zones of ISO 20816-3:2022, whose boundaries are those of ISO 10816-3:2009."""

import bisect
import re

import pandas as pd

from skdx.errors import InputError
from skdx.monitoring._indicators import Measurement, get_indicator_unit

type Boundaries = tuple[float, float, float]

#: A/B, B/C and C/D in mm/s RMS, by machine group and support class.
ZONE_BOUNDARIES: dict[tuple[str, str], Boundaries] = {
    ("1", "rigid"): (2.3, 4.5, 7.1),
    ("1", "flexible"): (3.5, 7.1, 11.0),
    ("2", "rigid"): (1.4, 2.8, 4.5),
    ("2", "flexible"): (2.3, 4.5, 7.1),
}
# The standard's band extends to 1000 Hz.
MIN_FS = 2000


def get_zone_boundaries(iso_group: object, support: object) -> Boundaries | None:
    """Return the boundaries of a machine, or None if it has no group."""
    group, support = ("" if pd.isna(v) else str(v).strip().lower() for v in (iso_group, support))
    if not group:
        return None
    if not (match := re.fullmatch(r"(?:group ?)?([12])(?:\.0)?", group)):
        reason = f"iso_group must be 1 (above 300 kW) or 2 (15 to 300 kW); got {group!r}."
        raise InputError(reason, parameter="iso_group")
    if (match[1], support) not in ZONE_BOUNDARIES:
        reason = f"With iso_group, support must be 'rigid' or 'flexible'; got {support!r}."
        raise InputError(reason, parameter="support")
    return ZONE_BOUNDARIES[match[1], support]


def get_velocity(measurement: Measurement) -> float | None:
    """Return the highest RMS velocity of any channel in mm/s, or None if the unit is unknown."""
    velocities = [
        measurement.indicators[name]
        for suffix in measurement.units
        if (name := f"velocity RMS{suffix}") in measurement.indicators
        and get_indicator_unit(name, measurement.units) == "mm/s"
    ]
    return max(velocities, default=None)


def get_zone(measurement: Measurement, boundaries: Boundaries | None) -> str | None:
    """Return A, B, C or D, or None if the group, the unit or the bandwidth is lacking."""
    velocity = get_velocity(measurement)
    if boundaries is None or velocity is None or (measurement.fs or 0) < MIN_FS:
        return None
    return "ABCD"[bisect.bisect_left(boundaries, velocity)]
