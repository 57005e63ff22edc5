"""Min-max scaling of signals."""

from typing import Any, ClassVar, Self

import numpy as np

from skdx.preprocessing._signals import SampleTransformer
from skdx.windows import check_input


class SignalMinMaxScaler(SampleTransformer):
    """Map each channel's range over all training windows to 0..1.

    All windows share one scale, so relative amplitudes are kept, and nothing is clipped.
    (scikit-learn's `MinMaxScaler` would scale each sample position separately.)

    Attributes
    ----------
    data_min_, data_max_ : arrays (n_channels,)

    Examples
    --------
    >>> SignalMinMaxScaler().fit([[-2, 0, 2]]).transform([[-1, 0, 4]])
    array([[0.25, 0.5 , 1.5 ]])
    """

    stored_attributes: ClassVar = {"data_min_": "data_min_", "data_max_": "data_max_"}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each channel's range."""
        signals = check_input(self, X, reset=True, min_length=1).signals
        self.data_min_ = np.min([signal.min(axis=1) for signal in signals], axis=0).astype(float)
        self.data_max_ = np.max([signal.max(axis=1) for signal in signals], axis=0).astype(float)
        return self

    def _transform_signal(self, signal: np.ndarray) -> np.ndarray:
        span = self.data_max_ - self.data_min_
        return (signal - self.data_min_[:, None]) / np.where(span > 0, span, 1.0)[:, None]
