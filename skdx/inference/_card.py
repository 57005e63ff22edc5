"""The metadata of a saved model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from skdx._profile import compute_flat_band

# Stored key -> attribute. Renaming an attribute must not change its key.
_STATE_KEYS = {
    "format_version": "format_version",
    "skdx_version": "skdx_version",
    "window": "window",
    "n_channels": "n_channels",
    "fs": "fs",
    "bandwidth": "bandwidth",
    "rpm_range": "rpm_range",
    "channels": "channels",
    "machine": "machine",
    "machines": "machines",
    "labels": "labels",
    "one_class": "one_class",
    "outlier_scale": "outlier_scale",
    "multilabel": "multilabel",
    "order_based": "order_based",
    "input_form": "input_form",
    "votes": "votes",
    "data_hash": "data_hash",
    "simulated": "simulated",
    "trained_on": "trained_on",
    "calibration": "calibration",
    "calibration_error": "calibration_error",
}


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """The metadata of a saved model, stored in its ``card.json``.

    Attributes
    ----------
    format_version : int
        The format in which the model is stored.
    window, n_channels : int
        The shape of one training window.
    fs, bandwidth : float or None
        The training sampling rate, and the low-pass edge of data that mixed several, in hertz.
    rpm_range : (float, float) or None
        The lowest and highest training speed.
    channels : list of str or None
        The names of the training channels.
    machine : dict or None
        As `Machine.to_dict` gives it.
    machines : list of dict or None
        The training machines, if there were several; `machine` is then None.
    labels : list of str
        The classes, or the faults of a multi-label model.
    one_class : bool
        Whether the last step is an outlier detector; `labels` are then ``normal`` and ``anomaly``.
    outlier_scale : float or None
        The change of its ``decision_function`` that changes the log-odds of an anomaly by 1.
    order_based : bool
        Whether the Pipeline works in shaft orders, so that it accepts new speeds and machines.
    input_form : str
        The form of ``X`` that the Pipeline takes.
    votes : bool
        Whether probabilities are fractions of windows, because ``predict_proba`` is absent or
        disagrees with ``predict``.
    data_hash : str or None
    simulated : bool
        Whether the training data was simulated.
    trained_on : dict or None
        For each training recording's hash, the first and last second that training used.
    calibration : (float, float) or None
        The slope and intercept that turn the log-odds of a diagnosis into its confidence.
    calibration_error : float or None
        The expected calibration error, on held-out recordings left out of the calibration in turn.
    """

    format_version: int = 2
    skdx_version: str
    window: int
    n_channels: int
    fs: float | None = None
    bandwidth: float | None = None
    rpm_range: tuple[float, float] | None = None
    channels: list[str] | None = None
    machine: dict[str, Any] | None = None
    machines: list[dict[str, Any]] | None = None
    labels: list[str]
    multilabel: bool
    one_class: bool = False
    outlier_scale: float | None = None
    order_based: bool = False
    input_form: Literal["frame", "2d", "3d"] = "frame"
    votes: bool = False
    data_hash: str | None = None
    simulated: bool = False
    trained_on: dict[str, tuple[float, float]] | None = None
    calibration: tuple[float, float] | None = None
    calibration_error: float | None = None

    @property
    def band(self) -> float:
        """The fraction of the sampling rate up to which the guard compares spectra."""
        return compute_flat_band(self.fs, self.bandwidth)

    def get_state(self) -> dict[str, Any]:
        """Return the fields as JSON types, under the keys that a saved model stores."""
        return {key: getattr(self, name) for key, name in _STATE_KEYS.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Build a card from the result of `get_state`; an absent optional key gets its default."""
        fields = {name: state[key] for key, name in _STATE_KEYS.items() if key in state}
        for name in ("rpm_range", "calibration"):
            if fields.get(name):
                fields[name] = tuple(fields[name])
        if fields.get("trained_on"):
            fields["trained_on"] = {key: tuple(span) for key, span in fields["trained_on"].items()}
        return cls(**fields)
