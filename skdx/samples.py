"""Validation of sample arrays. Separate from `windows`, so that it does not import pandas."""

from typing import Any

import numpy as np

from skdx.errors import InputError

MIN_LENGTH = 3
MAX_LENGTH = 2**24
_MIN_CHANGE_COUNT = 12


def as_samples(values: Any, name: str, *, row_index: int | None = None) -> np.ndarray:
    """Convert `values` to a float32 or float64 array, without a copy if it is one already."""
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is sparse; pass a dense array.", row_index=row_index)
    try:
        array = np.asarray(values)
        if array.dtype.kind != "c":
            return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except ValueError as error:
        reason = f"{name} is not a regular array of numbers: {error}"
        raise InputError(reason, row_index=row_index) from error
    raise InputError(f"Complex data not supported: {name} must be real.", row_index=row_index)


def check_length(
    n_times: int,
    name: str,
    min_length: int = MIN_LENGTH,
    max_length: int | None = MAX_LENGTH,
    *,
    row_index: int | None = None,
) -> None:
    """Raise unless ``min_length <= n_times <= max_length``."""
    if n_times < min_length:
        reason = f"{name} has {n_times} samples; at least {min_length} are required."
        raise InputError(reason, row_index=row_index)
    if max_length is not None and n_times > max_length:
        reason = f"{name} has {n_times:,} samples; the limit is {max_length:,}. Split it."
        raise InputError(reason, row_index=row_index)


def check_finite(rows: np.ndarray, first_row_index: int = 0) -> None:
    """Raise on the first NaN or infinity, with its row (first axis) and sample (last axis)."""
    # The extremes propagate NaN, and need no mask of the array's size.
    if rows.size and not np.isfinite([rows.min(), rows.max()]).all():
        index = np.unravel_index(np.isfinite(rows).argmin(), rows.shape)
        value = "NaN" if np.isnan(rows[index]) else "infinity"
        raise InputError(
            f"The signal contains {value} at sample {index[-1]}; fill the gap or omit the signal.",
            row_index=first_row_index + int(index[0]),
        )


def is_distinctive(channel: np.ndarray) -> bool:
    """Whether an equal stretch in another recording implies that the two overlap.

    Pulse trains, and clipped or coarsely quantized stretches with few changes, recur by chance.
    """
    has_third_level = ((channel > channel.min()) & (channel < channel.max())).any()
    return bool(has_third_level and np.count_nonzero(np.diff(channel)) >= _MIN_CHANGE_COUNT)
