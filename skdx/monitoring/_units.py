"""Conversion of a sensor's unit to g, mm/s or µm."""

import re

STANDARD_GRAVITY = 9806.65  # mm/s²
UNKNOWN_UNIT = "signal's unit"

#: Canonical unit -> its count of time derivatives of displacement, and its size in mm and s.
KINEMATIC_UNITS = {"g": (2, STANDARD_GRAVITY), "mm/s": (1, 1.0), "µm": (0, 1e-3)}

_MILLIMETRES = {"m": 1e3, "cm": 10.0, "mm": 1.0, "um": 1e-3, "in": 25.4, "inch": 25.4}
_ALIASES = {
    "g": ("g", 1.0),
    "gs": ("g", 1.0),
    "g's": ("g", 1.0),
    "gn": ("g", 1.0),
    "mg": ("g", 1e-3),
    "ips": ("mm/s", 25.4),
    "mil": ("µm", 25.4),
    "mils": ("µm", 25.4),
}
_PER_SECOND_SQUARED = r"/(s|sec)(2|²|/s|/sec)|s(-2|⁻²)"
_PER_SECOND = r"/(s|sec)|s(-1|⁻¹)"


def convert_unit(unit: str | None) -> tuple[str, float]:
    """Return the canonical unit and the factor to it. Any other unit is kept, with the factor 1.

    >>> convert_unit("in/s"), convert_unit("Nm")
    (('mm/s', 25.4), ('Nm', 1.0))
    """
    text = re.sub(r"[\s^*·.]", "", unit or "").lower().replace("µ", "u").replace("μ", "u")
    if text in _ALIASES:
        return _ALIASES[text]
    for canonical, suffix in ("g", _PER_SECOND_SQUARED), ("mm/s", _PER_SECOND), ("µm", ""):
        if match := re.fullmatch(f"({'|'.join(_MILLIMETRES)})(?:{suffix})", text):
            return canonical, _MILLIMETRES[match[1]] / KINEMATIC_UNITS[canonical][1]
    return unit or UNKNOWN_UNIT, 1.0
