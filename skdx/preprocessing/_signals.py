"""The base of transformers that return signals of the shape they were given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skdx.windows import check_input, restore_input_shape


class SampleTransformer(TransformerMixin, BaseEstimator, ABC):
    """Changes each window's samples, and returns the windows in the form of ``X``."""

    def transform(self, X: Any) -> Any:
        """The changed windows, in the form and shape of `X`."""
        check_is_fitted(self)
        windows = check_input(self, X, reset=False, min_length=1)
        return restore_input_shape(
            X, windows, [self._transform_signal(signal) for signal in windows.signals]
        )

    @abstractmethod
    def _transform_signal(self, signal: np.ndarray) -> np.ndarray:
        """A new array for one window ``(n_channels, n_times)``."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def compute_channel_moments(
    signals: Sequence[np.ndarray] | np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, with equal weight for every window."""
    means = np.array([signal.mean(axis=1, dtype=float) for signal in signals])
    variances = np.array([signal.var(axis=1, dtype=float) for signal in signals])
    return means.mean(axis=0), np.sqrt(variances.mean(axis=0) + means.var(axis=0))
