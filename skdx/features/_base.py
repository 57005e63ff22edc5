"""The base of transformers that compute the same features for each channel."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skdx import progress
from skdx.preprocessing.validation import check_constraints
from skdx.samples import MIN_LENGTH
from skdx.windows import Windows, check_input

_BATCH_SAMPLES = 2**16


class BaseChannelFeatures(TransformerMixin, BaseEstimator, ABC):
    """Concatenates the features of all channels."""

    stored_attributes: ClassVar[dict[str, str]] = {}
    _min_length: ClassVar = MIN_LENGTH

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check `X`; nothing is learnt from its samples."""
        check_constraints(self)
        self._fit_windows(check_input(self, X, reset=True, min_length=self._min_length))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the features, ``(n_windows, n_features)``."""
        check_is_fitted(self)
        windows = check_input(self, X, reset=False, min_length=self._min_length)
        self._check_windows(windows)
        table = np.empty((len(windows), len(self.get_feature_names_out())))
        with progress.track_stage(type(self).__name__, len(windows)) as advance:
            for rows in windows.iter_batches(_BATCH_SAMPLES):
                table[rows] = self._compute_features(windows.take(rows)).reshape(len(rows), -1)
                advance(len(rows))
        return table

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return names such as ``ch0_kurtosis``."""
        check_is_fitted(self)
        prefixes = map(self._format_prefix, range(self.n_channels_in_))
        names = [f"{prefix}_{name}" for prefix in prefixes for name in self._list_names()]
        return np.array(names, dtype=object)

    def _fit_windows(self, windows: Windows) -> None:
        self._check_windows(windows)

    def _format_prefix(self, channel: int) -> str:
        return f"ch{channel}"

    @abstractmethod
    def _check_windows(self, windows: Windows) -> None: ...

    @abstractmethod
    def _list_names(self) -> Iterable[str]: ...

    @abstractmethod
    def _compute_features(self, batch: Windows) -> np.ndarray:
        """Return an array ``(n_rows, n_channels, ...)`` in the order of `_list_names`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
