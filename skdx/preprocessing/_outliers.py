"""Replacement of a sensor's glitches."""

from typing import Any, ClassVar, Self

import numpy as np

from skdx.preprocessing._signals import SampleTransformer, compute_channel_moments
from skdx.preprocessing.validation import POSITIVE, check_constraints
from skdx.windows import check_input

# A glitch exceeds the machine's own peaks by this factor.
_PEAK_MARGIN = 3.0
# A peak magnitude that recurs this often in one window is attributed to the machine.
_MIN_RECURRENCES = 3


class OutlierFilter(SampleTransformer):
    """Replace samples beyond limits learnt in training by interpolating their neighbours.

    By default only glitches go, and a fault's impacts stay. Each channel's limits are three times
    the largest training peak that rings (a sample within two of it is as large) or recurs (three
    times in its window). A sample beyond them is replaced only if it is also three times larger
    than such peaks of its own window, so impacts harder than any in training still pass.

    Parameters
    ----------
    n_sigmas : float, optional
        Use the plain rule instead: replace everything further than this many standard deviations
        from the mean. It suits torque, but cuts the impacts out of vibration.

    Attributes
    ----------
    lower_, upper_ : arrays (n_channels,)

    Examples
    --------
    >>> cleaner = OutlierFilter().fit([[1, -1, 1, -1, 1, -1]])
    >>> cleaner.transform([[1, 1, 50, 0, 1, -1], [1, 50, -30, 20, -9, 3]]).tolist()
    [[1.0, 1.0, 0.5, 0.0, 1.0, -1.0], [1.0, 50.0, -30.0, 20.0, -9.0, 3.0]]
    """

    parameter_constraints: ClassVar = {"n_sigmas": POSITIVE.allow_none()}
    stored_attributes: ClassVar = {"lower_": "lower_", "upper_": "upper_"}

    def __init__(self, n_sigmas: float | None = None) -> None:
        self.n_sigmas = n_sigmas

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each channel's limits."""
        check_constraints(self)
        signals = check_input(self, X, reset=True, min_length=1).signals
        if self.n_sigmas is None:
            centre = np.median([signal.mean(axis=1, dtype=float) for signal in signals], axis=0)
            peaks = [_compute_machine_peak(np.abs(signal - centre[:, None])) for signal in signals]
            half_range = _PEAK_MARGIN * np.max(peaks, axis=0)
        else:
            centre, deviation = compute_channel_moments(signals)
            half_range = self.n_sigmas * deviation
        self.lower_, self.upper_ = centre - half_range, centre + half_range
        return self

    def _transform_signal(self, signal: np.ndarray) -> np.ndarray:
        cleaned = signal.astype(float)
        outlying = (cleaned < self.lower_[:, None]) | (cleaned > self.upper_[:, None])
        if self.n_sigmas is None and outlying.any():
            magnitude = np.abs(cleaned - (self.lower_ + self.upper_)[:, None] / 2)
            outlying &= magnitude > _PEAK_MARGIN * _compute_machine_peak(magnitude)[:, None]
        for samples, is_outlier in zip(cleaned, outlying, strict=True):
            if is_outlier.any() and not is_outlier.all():
                samples[is_outlier] = np.interp(
                    np.flatnonzero(is_outlier), np.flatnonzero(~is_outlier), samples[~is_outlier]
                )
        return cleaned


def _compute_machine_peak(magnitude: np.ndarray) -> np.ndarray:
    """Return each channel's largest magnitude that rings or recurs."""
    ringing = [
        np.minimum(magnitude[:, lag:], magnitude[:, :-lag]).max(axis=1, initial=0) for lag in (1, 2)
    ]
    rank = -min(_MIN_RECURRENCES, magnitude.shape[1])
    return np.max([*ringing, np.partition(magnitude, rank)[:, rank]], axis=0)
