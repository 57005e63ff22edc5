"""Validation and conversion of ``X``.

``X`` is an array ``(n_windows, n_times)`` or ``(n_windows, n_channels, n_times)``, a wide DataFrame
of samples, or a DataFrame with one array per row in ``signal``. The last may have ``fs``, ``rpm``
and ``machine`` columns, which override an estimator's parameters for their row.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from skdx._profile import compute_flat_band, sample_profiles
from skdx.errors import InputError
from skdx.machine import Machine, as_machine
from skdx.samples import MAX_LENGTH, MIN_LENGTH, as_samples, check_finite, check_length

_ROW_PARAMETERS = {
    "fs": "the sampling rate in hertz",
    "rpm": "the shaft speed",
    "machine": "the machine's kinematics",
}
_NUMBERED_COLUMN = re.compile(r"([^\d-]*)(\d{1,9})(\D*)")


@dataclass(frozen=True)
class Windows:
    """Validated signals, each with its sampling rate, speed and machine.

    Attributes
    ----------
    signals : sequence of arrays (n_channels, n_times)
        Finite float32 or float64 samples, not copied. Rows may differ in length.
    fs, rpm : arrays (n_windows,)
        NaN where unknown.
    machines : list of Machine or None
    source : DataFrame or None
        ``X`` itself, if it had a ``signal`` column.
    """

    signals: Sequence[np.ndarray] | np.ndarray
    fs: np.ndarray
    rpm: np.ndarray
    machines: list[Machine | None]
    source: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.signals)

    @property
    def n_channels(self) -> int:
        return self.signals[0].shape[0]

    @property
    def lengths(self) -> np.ndarray:
        return np.array([signal.shape[1] for signal in self.signals])

    def stack(self, dtype: Any = np.float64, rows: np.ndarray | None = None) -> np.ndarray:
        """Return `rows` (by default all) as one array (n_windows, n_channels, n_times)."""
        if isinstance(self.signals, np.ndarray):
            return np.asarray(self.signals if rows is None else self.signals[rows], dtype=dtype)
        indices = range(len(self)) if rows is None else rows.tolist()
        selected = [self.signals[index] for index in indices]
        for index, signal in zip(indices, selected, strict=True):
            if signal.shape != selected[0].shape:
                raise InputError(
                    f"The signal has {signal.shape[1]} samples, but an earlier one has "
                    f"{selected[0].shape[1]}; all windows must have the same length.",
                    row_index=index,
                )
        return np.array(selected, dtype=dtype)

    def take(self, rows: np.ndarray) -> Windows:
        """Return the windows at the indices `rows`."""
        source = None if self.source is None else self.source.iloc[rows]
        signals, machines = [self.signals[i] for i in rows], [self.machines[i] for i in rows]
        return Windows(signals, self.fs[rows], self.rpm[rows], machines, source)

    def iter_batches(self, max_samples: int = 2**20) -> Iterator[np.ndarray]:
        """Yield row indices in batches of equal-length signals, of at most about `max_samples`."""
        lengths = self.lengths
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            batch_size = max(1, max_samples // (length * self.n_channels))
            yield from np.split(rows, range(batch_size, len(rows), batch_size))

    def require(self, *names: Literal["fs", "rpm", "machine"]) -> None:
        """Raise unless every row has each of `names`.

        The reason states no remedy, which depends on the interface; see the error's ``parameter``.
        """
        for name in names:
            missing = pd.isna(self.machines if name == "machine" else getattr(self, name))
            if missing.any():
                raise InputError(
                    f"{name} ({_ROW_PARAMETERS[name]}) is required but was not given.",
                    row_index=missing.argmax(),
                    parameter=name,
                )

    def check_sampling_rate(self, fitted_fs: float | None) -> None:
        """Raise if a row's known sampling rate differs from `fitted_fs` by more than 1%."""
        if fitted_fs and (differs := np.abs(self.fs / fitted_fs - 1) > 0.01).any():
            raise InputError(
                f"The signal has fs={self.fs[differs][0]:g}, but the estimator requires "
                f"{fitted_fs:g} Hz; resample all windows to that sampling rate.",
                row_index=differs.argmax(),
                parameter="fs",
            )

    def to_input_format(self, signals: Sequence[np.ndarray] | np.ndarray) -> Any:
        """Return a transformer's output, one signal per row, in the format of its input."""
        if self.source is None:
            return np.asarray(signals)
        return self.source.assign(signal=as_object_column(signals))


def restore_input_shape(X: Any, windows: Windows, signals: Sequence[np.ndarray]) -> Any:
    """Return signals of unchanged size in the format and shape of `X`."""
    if windows.source is None:
        return np.reshape(signals, np.asarray(X).shape)
    pairs = zip(signals, windows.source["signal"], strict=True)
    return windows.to_input_format([new.reshape(np.shape(original)) for new, original in pairs])


def as_frame(
    signals: Sequence[np.ndarray] | np.ndarray, fs: Any = None, rpm: Any = None, machine: Any = None
) -> pd.DataFrame:
    """Build the DataFrame form of ``X``; `fs`, `rpm` and `machine` are one value or one per row."""
    machines = list(machine) if np.ndim(machine) else [machine] * len(signals)
    return pd.DataFrame(
        {
            "signal": as_object_column(signals),
            "fs": np.asarray(fs, dtype=float),
            "rpm": np.asarray(rpm, dtype=float),
            "machine": as_object_column(machines),
        }
    )


def build_input(
    form: str,
    signals: Sequence[np.ndarray] | np.ndarray,
    fs: Any = None,
    rpm: Any = None,
    machine: Any = None,
) -> Any:
    """Build ``X`` from signals (n_channels, n_times); `form` is "frame", "2d" or "3d"."""
    if form == "frame":
        return as_frame(signals, fs, rpm, machine)
    return np.array(signals)[:, 0] if form == "2d" else np.array(signals)


def as_object_column(values: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Return a 1-D object array of `values`, even if they are arrays of equal shape."""
    return np.fromiter(values, dtype=object, count=len(values))


def as_indexable(table: Any) -> Any:
    """Convert ``X`` or ``y`` to a type that `take_rows` accepts: pandas, CSR or an array."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return table
    return table.tocsr() if hasattr(table, "tocsr") else np.asarray(table)


def take_rows(table: Any, indices: np.ndarray) -> Any:
    """Select rows by position from an array, a CSR matrix, a DataFrame or a Series."""
    return table.iloc[indices] if isinstance(table, pd.DataFrame | pd.Series) else table[indices]


def concatenate_rows(*tables: Any) -> Any:
    """Concatenate arrays, DataFrames or Series along the first axis, keeping their type."""
    if isinstance(tables[0], pd.DataFrame | pd.Series):
        return pd.concat(tables, ignore_index=True)
    return np.concatenate(tables)


def argsort_sample_columns(names: Sequence[str]) -> np.ndarray | None:
    """Return the time order of a wide table's columns, or None if the names do not number them.

    Programs sort names as text, which puts ``s10`` before ``s2``. Bare integers count as column
    numbers only if they are evenly spaced; otherwise they may be a row of samples.

    >>> argsort_sample_columns(["s1", "s10", "s2"]).tolist(), argsort_sample_columns(["7", "x"])
    ([0, 2, 1], None)
    """
    matches = [match for name in names if (match := _NUMBERED_COLUMN.fullmatch(name))]
    affixes = {(match[1], match[3]) for match in matches}
    if len(matches) < max(len(names), 2) or len(affixes) != 1:
        return None
    numbers = np.array([int(match[2]) for match in matches])
    order = np.argsort(numbers, stable=True)
    steps = set(np.diff(numbers[order]))
    return order if 0 not in steps and (len(steps) == 1 or affixes != {("", "")}) else None


def check_windows(
    X: Any,
    *,
    fs: float | None = None,
    rpm: float | None = None,
    machine: Any = None,
    min_length: int = MIN_LENGTH,
    max_length: int | None = MAX_LENGTH,
) -> Windows:
    """Validate ``X`` in any form; `fs`, `rpm` and `machine` are defaults for its rows."""
    frame = X if _has_signal_column(X) else None
    signals = (_check_array if frame is None else _check_frame)(X, min_length, max_length)
    columns = pd.DataFrame(index=range(len(signals))) if frame is None else frame
    return Windows(
        signals,
        _check_positive_column(columns, "fs", fs),
        _check_positive_column(columns, "rpm", rpm),
        _check_machine_column(columns, as_machine(machine)),
        frame,
    )


def check_input(estimator: Any, X: Any, *, reset: bool, min_length: int = MIN_LENGTH) -> Windows:
    """Call `check_windows` with an estimator's own ``fs``, ``rpm`` and ``machine``.

    Without `reset`, the channel count must equal that in ``fit``, and so must an array's length.
    With it, these attributes are set:

    - ``n_channels_in_``, and ``n_features_in_``, the shortest window's length;
    - ``fs_in_`` and ``machine_in_``, None unless all rows share one.

    So are those that ``save_model`` reads from the first step when it is given no training data.
    A step cannot know its position in a Pipeline, so every step sets them:

    - ``bandwidth_in_``, if the recordings were low-pass filtered to a common band;
    - ``rpm_range_in_``, None unless all rows have a speed;
    - ``std_range_in_``, each channel's minimum and maximum standard deviation;
    - ``reference_profile_``, coarse spectra of some rows, for novelty detection.
    """
    defaults = {name: getattr(estimator, name, None) for name in _ROW_PARAMETERS}
    estimator_name = type(estimator).__name__
    if not reset and not _has_signal_column(X):
        X = as_samples(X, "X")
        if X.ndim in (2, 3) and X.shape[-1] != estimator.n_features_in_:
            raise InputError(
                f"X has {X.shape[-1]} features, but {estimator_name} is expecting "
                f"{estimator.n_features_in_} features as input: the window length in samples.",
                parameter="X",
            )
    windows = check_windows(X, min_length=min_length, **defaults)
    if reset:
        estimator.n_channels_in_ = windows.n_channels
        estimator.n_features_in_ = int(windows.lengths.min())
        estimator.fs_in_ = float(windows.fs[0]) if np.ptp(windows.fs) == 0 else None
        estimator.machine_in_ = windows.machines[0] if len(set(windows.machines)) == 1 else None
        _set_reference_attributes(estimator, windows, getattr(X, "attrs", {}).get("bandwidth"))
    elif windows.n_channels != estimator.n_channels_in_:
        raise InputError(
            f"The signal has {windows.n_channels} channel(s), but {estimator_name} was fitted on "
            f"{estimator.n_channels_in_}.",
            row_index=0,
        )
    return windows


def _set_reference_attributes(estimator: Any, windows: Windows, bandwidth: float | None) -> None:
    estimator.bandwidth_in_ = bandwidth
    rpm_range = (float(windows.rpm.min()), float(windows.rpm.max()))
    estimator.rpm_range_in_ = None if np.isnan(rpm_range[0]) else rpm_range
    stds = np.vstack([windows.stack(rows=rows).std(axis=2) for rows in windows.iter_batches()])
    estimator.std_range_in_ = np.array([stds.min(axis=0), stds.max(axis=0)])
    band = compute_flat_band(estimator.fs_in_, bandwidth)
    estimator.reference_profile_ = sample_profiles(windows.signals, windows.rpm, band)


def _has_signal_column(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) and "signal" in X.columns


def _check_array(X: Any, min_length: int, max_length: int | None) -> np.ndarray:
    if isinstance(X, pd.DataFrame) and (names := [name for name in _ROW_PARAMETERS if name in X]):
        raise InputError(
            f"X has a column {names[0]!r}, so its samples must be in a 'signal' column.",
            parameter="X",
        )
    array = as_samples(X, "X")
    if array.ndim not in (2, 3):
        raise InputError(
            f"X has shape {array.shape}. Reshape your data to (n_windows, n_times) or "
            "(n_windows, n_channels, n_times).",
            parameter="X",
        )
    if 0 in array.shape[:-1]:
        raise InputError(f"X is empty: it has shape {array.shape}.", parameter="X")
    if array.shape[-1] < min_length:
        # scikit-learn's estimator checks require this wording.
        raise InputError(
            f"The signal is too short: X has {array.shape[-1]} feature(s) (shape={array.shape}) "
            f"while a minimum of {min_length} is required.",
            row_index=0,
        )
    check_length(array.shape[-1], "The signal", min_length, max_length, row_index=0)
    check_finite(array)
    return array if array.ndim == 3 else array[:, np.newaxis]


def _check_frame(frame: pd.DataFrame, min_length: int, max_length: int | None) -> list[np.ndarray]:
    if not len(frame):
        raise InputError("X is empty: it has no rows.", parameter="X")
    signals: list[np.ndarray] = []
    for row_index, value in enumerate(frame["signal"]):
        try:
            signal = as_samples(value, "The signal", row_index=row_index)
        except TypeError as error:
            reason = f"The signal is not a regular array of numbers: {error}"
            raise InputError(reason, row_index=row_index) from error
        if signal.ndim not in (1, 2) or signal.size == 0:
            problem = "is empty" if signal.size == 0 else f"has shape {signal.shape}"
            reason = f"The signal {problem}; expected (n_times,) or (n_channels, n_times)."
            raise InputError(reason, row_index=row_index)
        signal = np.atleast_2d(signal)
        check_length(signal.shape[1], "The signal", min_length, max_length, row_index=row_index)
        if signals and len(signal) != len(signals[0]):
            raise InputError(
                f"The signal has {len(signal)} channel(s), but the first has {len(signals[0])}.",
                row_index=row_index,
            )
        check_finite(signal[np.newaxis], row_index)
        signals.append(signal)
    return signals


def _check_positive_column(frame: pd.DataFrame, name: str, default: float | None) -> np.ndarray:
    try:
        values = np.full(len(frame), np.nan if default is None else default, dtype=float)
        if name in frame:
            overrides = frame[name].to_numpy(dtype=float, na_value=np.nan)
            values = np.where(np.isnan(overrides), values, overrides)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number: {error}", parameter=name) from error
    if (invalid := (values <= 0) | np.isinf(values)).any():
        row_index = int(invalid.argmax())
        reason = f"{name}={values[row_index]:g} must be positive and finite."
        raise InputError(reason, row_index=row_index, parameter=name)
    return values


def _check_machine_column(frame: pd.DataFrame, default: Machine | None) -> list[Machine | None]:
    if "machine" not in frame:
        return [default] * len(frame)
    machines = []
    column = frame["machine"]
    for row_index, (value, is_missing) in enumerate(zip(column, column.isna(), strict=True)):
        try:
            machines.append(default if is_missing else as_machine(value))
        except InputError as error:
            raise error.replace(row_index=row_index, parameter="machine") from error
    return machines
