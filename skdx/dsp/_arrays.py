"""Framing and scaling of checked arrays. This module imports only NumPy."""

import math

import numpy as np

MIN_FRAME_LENGTH = 64


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the float64 quotient, or 0 where `denominator` is not positive."""
    out = np.zeros(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)))
    return np.divide(numerator, denominator, out=out, where=denominator > 0)


def remove_mean(x: np.ndarray) -> np.ndarray:
    """Subtract the mean of the last axis; a constant signal becomes exactly 0."""
    shifted = x - x[..., :1]
    return shifted - shifted.mean(axis=-1, keepdims=True)


def standardize(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `x` as float32 with zero mean and unit variance, and its standard deviation."""
    centred = x - x.mean(axis=-1, keepdims=True, dtype=np.float64)
    scale = centred.std(axis=-1, keepdims=True)
    scale[scale == 0] = 1
    return (centred / scale).astype(np.float32), scale


def select_evenly_spaced_indices(n_items: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` indices from 0 to ``n_items - 1``, evenly spaced."""
    return np.linspace(0, n_items - 1, min(n_items, max_count)).round().astype(int)


def compute_frame_starts(n_times: int, length: int, *, slack: float = 0.0) -> np.ndarray:
    """Return the starts of the fewest evenly spaced frames that cover `n_times` samples.

    `slack` is the fraction of one frame that may stay uncovered.

    >>> compute_frame_starts(250, 100)
    array([  0,  75, 150])
    """
    return _space_frames(n_times, length, slack).round().astype(int)


def split_frames(x: np.ndarray, length: float) -> np.ndarray:
    """Stack evenly spaced frames on a new first axis; under 1.25 `length`, `x` is one frame."""
    n_times = x.shape[-1]
    if n_times < 1.25 * length:
        return x[np.newaxis]
    size = min(max(round(length), MIN_FRAME_LENGTH), n_times)
    # Saved order features depend on truncated, not rounded, starts.
    starts = _space_frames(n_times, size, 0.24).astype(np.intp)
    return np.stack([x[..., start : start + size] for start in starts])


def _space_frames(n_times: int, length: int, slack: float) -> np.ndarray:
    return np.linspace(0, n_times - length, math.ceil(n_times / length - slack))
