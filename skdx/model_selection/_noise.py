"""White noise at a given signal-to-noise ratio."""

from typing import Any

import numpy as np

from skdx.errors import InputError
from skdx.windows import check_windows, restore_input_shape


def add_noise(X: Any, snr_db: float | tuple[float, float], *, random_state: int | None = 0) -> Any:
    """Add white Gaussian noise, scaled to the variance of each channel of each window.

    Parameters
    ----------
    X : windows, in any form
    snr_db : float or (low, high)
        ``10 log10(signal variance / noise variance)``, or a range from which each window draws
        its own. A sensor's constant offset does not count as signal.

    Returns
    -------
    Noisy windows in the form of `X`.

    Examples
    --------
    >>> X = np.sin(np.arange(200_000.0)).reshape(2, -1)
    >>> round(float(X.var() / (add_noise(X, snr_db=10) - X).var()))
    10
    """
    if np.shape(snr_db) not in ((), (2,)) or not np.isfinite(snr_db).all():
        raise InputError(
            f"snr_db must be a finite number or a range (low, high), not {snr_db}.",
            parameter="snr_db",
        )
    windows = check_windows(X)
    rng = np.random.default_rng(random_state)
    ratios = 10 ** (-rng.uniform(np.min(snr_db), np.max(snr_db), len(windows)) / 20)
    noisy = []
    for signal, ratio in zip(windows.signals, ratios, strict=True):
        noise = ratio * signal.std(axis=1, keepdims=True) * rng.standard_normal(signal.shape)
        noisy.append(signal + noise.astype(signal.dtype))
    return restore_input_shape(X, windows, noisy)
