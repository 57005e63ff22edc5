"""Relate the machine of a request to the machine on which a model was trained."""

from collections.abc import Iterable

from skdx.machine import Machine, Part


def find_absent_parts(
    faults: Iterable[str], trained: Iterable[Machine], machine: Machine
) -> dict[str, str]:
    """Return, for each of `faults` whose part `machine` lacks, a sentence that says so."""
    absent = {}
    for fault in faults:
        sources = [source for source in trained if fault in source.faults]
        if sources and fault not in machine.faults:
            part = sources[0].part(fault)
            if not any(_has_counterpart(source.part(fault), source, machine) for source in sources):
                absent[fault] = (
                    f"The machine has no part {part.path}. If another part corresponds to it, "
                    f"name that part as faults.{fault}."
                )
    return absent


def _has_counterpart(part: Part, source: Machine, machine: Machine) -> bool:
    if part.path in machine.parts or part.path == f"shafts.{source.reference_shaft}":
        return True
    # A label for the only part of its kind, such as inner_race, names the kind and not one part.
    is_generic = sum(other.kind == part.kind for other in source.parts.values()) == 1
    return is_generic and any(other.kind == part.kind for other in machine.parts.values())
