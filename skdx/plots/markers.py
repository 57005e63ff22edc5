"""The frequencies to mark on a spectrum: harmonics of shafts, gear meshes and bearing defects."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from skdx.dsp import check_positive
from skdx.errors import InputError
from skdx.machine import DEFECT_FREQUENCY_NAMES, Machine, Part

_HARMONICS = np.arange(1, 5)


def compute_marker_frequencies(
    rpm: float | None, machine: Machine | None, parts: Sequence[str] | None, *, meshes: bool
) -> dict[str, np.ndarray]:
    """Map legend names to harmonics in hertz. Parts with equal frequencies share a name."""
    if machine is None and parts:
        raise InputError(
            "parts are looked up in a Machine; give machine= too.", parameter="machine"
        )
    if rpm is None:
        if machine is not None:
            raise InputError(
                "Defect frequencies depend on the speed; give rpm= too.", parameter="rpm"
            )
        return {}
    check_positive(rpm=rpm)
    if machine is None:
        return {f"shaft: {rpm / 60:.4g} Hz": rpm / 60 * _HARMONICS}
    selected = [parts] if isinstance(parts, str) else parts or machine.faults or machine.parts
    names: dict[float, list[str]] = {}
    for name, order in dict(
        _get_marker_name_and_order(machine.part(name), meshes) for name in selected
    ).items():
        names.setdefault(round(order * rpm / 60, 6), []).append(name)
    return {f"{' = '.join(group[:2])}: {hz:.4g} Hz": hz * _HARMONICS for hz, group in names.items()}


def compute_axis_limit_hz(lines: Mapping[str, ArrayLike]) -> float:
    """Return an upper axis limit that includes all of `lines`."""
    return 1.1 * max(float(np.asarray(hz).max()) for hz in lines.values())


def _get_marker_name_and_order(part: Part, meshes: bool) -> tuple[str, float]:
    """The name describes the part and not a fault, as a healthy gear has mesh harmonics too."""
    name = part.path.partition(".")[2].removesuffix(f".{part.kind}")
    if part.mesh_order is not None:
        tone = "blade pass" if part.kind == "rotor" else "mesh"
        return (f"{name} {tone}", part.mesh_order) if meshes else (f"{name} speed", part.order)
    kind = part.kind.replace("_", " ")
    if part.kind in DEFECT_FREQUENCY_NAMES:
        kind = f"bearing {kind} ({DEFECT_FREQUENCY_NAMES[part.kind]})"
    return f"{name} {kind}", part.order
