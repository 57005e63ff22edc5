"""Argument checks shared by the signal-processing functions."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skdx.errors import InputError

MIN_SAMPLES = 16


def check_signal(x: ArrayLike, name: str = "x", *, convert: bool = True) -> NDArray[np.float64]:
    """Return `x` as finite numbers with time on the last axis; as float64 if `convert`."""
    signal = np.asarray(x)
    if signal.dtype.kind not in "iuf":
        raise InputError(f"{name} must hold real numbers, not {signal.dtype}.", parameter=name)
    if signal.ndim == 0 or signal.size == 0 or signal.shape[-1] < MIN_SAMPLES:
        raise InputError(
            f"{name} has shape {signal.shape}; give at least {MIN_SAMPLES} samples, "
            "with time on the last axis.",
            parameter=name,
        )
    # The extremes propagate NaN and need no mask of the signal's size.
    if not np.isfinite([signal.min(), signal.max()]).all():
        raise InputError(
            f"{name} contains NaN or infinity; remove or interpolate those samples.", parameter=name
        )
    return signal.astype(np.float64, copy=False) if convert else signal


def check_positive(**values: ArrayLike | None) -> None:
    """Raise `InputError` unless every keyword's value is finite and greater than 0."""
    for name, value in values.items():
        number = np.asarray(value)
        if number.dtype.kind not in "iuf" or not np.all(np.isfinite(number) & (number > 0)):
            raise InputError(f"{name} must be a positive number, not {value!r}.", parameter=name)


def check_positive_or_none(**values: float | None) -> None:
    """Apply `check_positive` to optional scalars: None is accepted and an array is not."""
    for name, value in values.items():
        if np.asarray(value).ndim:
            raise InputError(f"{name} must be one positive number, not {value!r}.", parameter=name)
        if value is not None:
            check_positive(**{name: value})
