"""Check the signals and settings that are given to a model."""

from typing import Any

import numpy as np
import pandas as pd

from skdx.errors import InputError, suggest
from skdx.inference._card import ModelCard
from skdx.samples import as_samples
from skdx.windows import Windows, check_windows

_COLUMNS = ("signal", "fs", "rpm", "machine")
_MIN_RESAMPLING_RATIO, _MAX_RESAMPLING_RATIO = 1 / 1000, 16


def check_signals(card: ModelCard, X: Any, fs: Any, rpm: Any, machine: Any) -> Windows:
    """Return `X` as checked signals, with the model's sampling rate where a row states none."""
    if isinstance(X, pd.DataFrame):
        _check_columns(X, uses_default_fs=fs is None and "fs" not in X and bool(card.fs))
    fs = card.fs if fs is None else fs
    signals = check_windows(X, fs=fs, rpm=rpm, machine=machine, min_length=1, max_length=None)
    for index, signal in enumerate(signals.signals):
        check_against_card(card, signal.shape, signals.fs[index], index)
    return signals


def check_against_card(card: ModelCard, shape: tuple[int, ...], fs: float, row_index: int) -> None:
    """Raise unless a signal of this `shape` and sampling rate fills a window of the model."""
    n_channels, n_times = shape
    if n_channels != card.n_channels:
        raise InputError(
            f"The signal has {n_channels} channel(s), but the model needs {card.n_channels}; "
            "give each signal as (n_channels, n_times).",
            row_index=row_index,
        )
    ratio = card.fs / fs if card.fs else 1
    if not _MIN_RESAMPLING_RATIO <= ratio <= _MAX_RESAMPLING_RATIO:
        raise InputError(
            f"fs={fs:g} is too far from the model's {card.fs:g} Hz; check that it is in hertz.",
            row_index=row_index,
            parameter="fs",
        )
    if n_times < (min_length := round(card.window / ratio)):
        raise InputError(
            f"The signal is too short: it has {n_times} samples, and the model's window needs "
            f"{min_length}{f' at {fs:g} Hz' if card.fs else ''}.",
            row_index=row_index,
        )


def split_speed_series(X: Any, rpm: Any) -> tuple[Any, Any, dict[int, np.ndarray]]:
    """Return `X` and `rpm` without speeds per sample, and those speeds by row index."""
    is_frame = isinstance(X, pd.DataFrame) and "signal" in X
    cells = list(X["rpm"]) if is_frame and "rpm" in X else []
    series = {index: cell for index, cell in enumerate(cells) if _is_sequence(cell)}
    if series:
        X = X.assign(rpm=[None if index in series else cell for index, cell in enumerate(cells)])
    if _is_sequence(rpm) and len(rpm) != len(X):
        unstated = [i for i in range(len(X)) if not cells or pd.isna(cells[i]) is True]
        series, rpm = dict.fromkeys(unstated, rpm) | series, None
    return X, rpm, series


def check_speed_series(values: Any, n_times: int, row_index: int) -> np.ndarray:
    """Return a speed per sample as an array, or raise."""
    try:
        rpm = as_samples(values, "rpm", row_index=row_index)
    except TypeError as error:
        raise InputError(f"rpm must hold numbers: {error}", row_index=row_index) from error
    if rpm.shape != (n_times,):
        reason = (
            f"rpm has shape {rpm.shape}; give one number, or one for each of {n_times} samples."
        )
    elif not 0 < rpm.min() <= rpm.max() < np.inf:
        reason = "rpm must be positive and finite at every sample; cut off any standstill."
    else:
        return rpm
    raise InputError(reason, row_index=row_index, parameter="rpm")


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _check_columns(X: pd.DataFrame, uses_default_fs: bool) -> None:
    """Refuse a column that may be a setting under another name, which a default would replace."""
    for name in (name for name in X.columns.tolist() if name not in _COLUMNS):
        key = str(name).strip().lower()
        if key in _COLUMNS[1:] and key not in X:
            raise InputError(f"X has an unknown column {name!r}. {suggest(key, _COLUMNS)}")
        if uses_default_fs and "signal" in X:
            raise InputError(
                f"X has an unknown column {name!r} and no column 'fs'. Name the sampling rate "
                "'fs', pass fs=, or drop the column.",
                parameter="fs",
            )
