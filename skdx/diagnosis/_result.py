"""The result of a diagnosis, whether from kinematics or from a trained model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Evidence:
    """One spectral line that supports a diagnosis.

    Attributes
    ----------
    label : str
        The fault that the line indicates: a label of the machine's ``faults``, else the part's
        path.
    part : str
        The path of the part at whose frequency it lies.
    line : str
        The harmonic or sideband.
    hz, order : float
    db_over_floor : float
        The level above the local noise floor.
    channel : int
    band_hz : (float, float)
        The band that was demodulated.
    spectrum : str
        ``envelope``, or ``amplitude`` for a line in the spectrum of the signal itself.
    db_over_reference : float or None
        The level above the healthy reference, if there is one.
    """

    label: str
    part: str
    line: str
    hz: float
    order: float
    db_over_floor: float
    channel: int
    band_hz: tuple[float, float]
    spectrum: str = "envelope"
    db_over_reference: float | None = None


@dataclass(frozen=True)
class WindowVerdict:
    """The diagnosis of one window of a recording.

    Attributes
    ----------
    start_time, end_time : float
        Seconds from the start of the recording; samples if the sampling rate is unknown.
    diagnosis : str
    confidence : float
    reason : str
        Why the window is ``inconclusive``; otherwise empty.
    """

    start_time: float
    end_time: float
    diagnosis: str
    confidence: float
    reason: str = ""


@dataclass(frozen=True)
class Verdict:
    """The diagnosis of one recording.

    Attributes
    ----------
    diagnosis : str
        ``normal``, a fault, ``a+b``, or ``inconclusive``.
    confidence : float
        The estimated probability that `diagnosis` is correct; 0 for ``inconclusive``.
    reason : str
    evidence : tuple of Evidence
        The strongest fault's lines first. For ``inconclusive``, any lines too weak to name a part.
    rpm : float or None
        The speed that the diagnosis used, after any refinement; the mean if it varies.
    not_assessed : dict
        For each fault or part that `diagnosis` does not rule out, why it could not be assessed.
    probabilities : dict
        The probability of each fault or class that was scored.
    start_time : float or None
        The second at which the fault begins, if the recording is divided into windows.
    windows : tuple of WindowVerdict
        The result for each window, in time order.
    """

    diagnosis: str
    confidence: float
    reason: str
    evidence: tuple[Evidence, ...] = ()
    rpm: float | None = None
    not_assessed: Mapping[str, str] = field(default_factory=dict, hash=False)
    probabilities: Mapping[str, float] = field(default_factory=dict, hash=False)
    start_time: float | None = None
    windows: tuple[WindowVerdict, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as builtin types, as ``skdx diagnose --json`` prints them."""
        return asdict(self)
