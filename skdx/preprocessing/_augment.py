"""Wu and Sun's augmentation of training windows."""

import zlib
from typing import Any

import numpy as np
import pandas as pd

from skdx.preprocessing.validation import require_integer
from skdx.windows import check_windows, restore_input_shape

_GAIN_RANGE = (0.85, 1.15)
_NOISE_FRACTION = 0.01


def augment(X: Any, copies: int = 2, random_state: int | None = 0) -> Any:
    """Copies of each window with a gain of 0.85 to 1.15, and noise at 1% of its deviation.

    Give it training rows only, after the split: a copy is nearly its original. A window's copies
    depend on its samples and the seed, not on the other rows, so cached features stay valid.

    Parameters
    ----------
    X : windows, in any form
    copies : int
        The default makes three times the rows once the originals are added.

    Returns
    -------
    The ``copies * n_windows`` new windows in the form of `X`: every row's first copy, then every
    row's second, so ``np.tile`` gives their labels.

    Examples
    --------
    >>> augment(np.ones((5, 64)), copies=2).shape
    (10, 64)
    """
    require_integer(1).check("copies", copies)
    windows = check_windows(X)
    seed = int(np.random.default_rng(random_state).integers(2**32))
    batches = []
    for copy in range(copies):
        signals = []
        for signal in windows.signals:
            rng = np.random.default_rng([seed, copy, zlib.crc32(signal.tobytes())])
            gain = rng.uniform(*_GAIN_RANGE)
            noise = (
                _NOISE_FRACTION
                * signal.std(axis=1, keepdims=True)
                * rng.standard_normal(signal.shape)
            )
            signals.append((gain * signal + noise).astype(signal.dtype))
        batches.append(restore_input_shape(X, windows, signals))
    if windows.source is None:
        return np.concatenate(batches)
    return pd.concat(batches, ignore_index=True)
