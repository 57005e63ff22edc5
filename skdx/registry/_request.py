"""Convert the forms in which MLflow passes a request into one form of ``X``."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from skdx import dsp
from skdx.errors import InputError, suggest
from skdx.samples import as_samples
from skdx.windows import argsort_sample_columns, as_object_column

_SETTINGS = ("fs", "rpm", "machine", "tachometer", "pulses_per_turn")
_COLUMNS = ("signal", *_SETTINGS)
_INDEX_COLUMN = "Unnamed: 0"  # What DataFrame.to_csv writes for its index.
_SAMPLING_RATE_PATTERN = re.compile(r"sr|.*(rate|freq).*", re.IGNORECASE)
# pandas tells repeated column names apart by appending ".1", ".2" and so on.
_NUMBER_PATTERN = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:\.\d+)?")
_NUMBERED_PATTERN = re.compile(r"(\D*)\d{1,9}")


def read_request(data: Any) -> pd.DataFrame:
    """Return a frame with a ``signal`` column, and the columns of any settings that were given."""
    if isinstance(data, dict):
        data = _convert_columns(data)
    elif isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        data = pd.DataFrame(
            [{key: _unwrap_scalar(cell) for key, cell in row.items()} for row in data]
        )
    if not isinstance(data, pd.DataFrame):
        data = pd.DataFrame({"signal": _split_rows(data)})
    if data.columns.has_duplicates:
        raise InputError(f"The column {data.columns[data.columns.duplicated()][0]!r} is repeated.")
    if _INDEX_COLUMN in data:
        data = data.drop(columns=_INDEX_COLUMN)
    if "signal" in data:
        check_names(data.columns, _COLUMNS, "field")
    cells = data["signal"] if "signal" in data else _read_wide_rows(data)
    signals = [_parse_samples(cell, "The signal", index) for index, cell in enumerate(cells)]
    settings = {name: data[name].to_numpy() for name in _SETTINGS if name in data}
    if "rpm" in settings and not pd.api.types.is_numeric_dtype(data["rpm"]):
        speeds = [_parse_speed(cell, index) for index, cell in enumerate(settings["rpm"])]
        settings["rpm"] = as_object_column(speeds)
    return pd.DataFrame({"signal": as_object_column(signals), **settings})


def check_names(names: Iterable[Any], known_names: Collection[str], kind: str) -> None:
    """Refuse an unknown name: ignoring it would silently replace a setting by its default."""
    for name in names:
        if name not in known_names:
            key = "fs" if _SAMPLING_RATE_PATTERN.fullmatch(str(name)) else str(name).lower()
            reason = f"The request has an unknown {kind} {name!r}. {suggest(key, known_names)}"
            raise InputError(reason, parameter=str(name))


def convert_tachometer(X: pd.DataFrame, fs: np.ndarray, pulses_per_turn: Any) -> pd.DataFrame:
    """Replace each row's ``tachometer`` samples by a speed per sample in its ``rpm``."""
    speeds = list(X["rpm"]) if "rpm" in X else [None] * len(X)
    for index, row in enumerate(X.to_dict("records")):
        pulses = row.get("pulses_per_turn")
        if pd.isna(row.get("tachometer")) is True:
            continue
        pulses = pulses_per_turn if pd.isna(pulses) is True else pulses
        samples = _parse_samples(row["tachometer"], "tachometer", index)
        try:
            dsp.check_positive_or_none(pulses_per_turn=pulses)
            speeds[index] = dsp.tachometer_speed(samples, fs[index], pulses_per_turn=pulses or 1)
        except InputError as error:
            raise error.replace(row_index=index) from error
    X = X.drop(columns=["tachometer", "pulses_per_turn"], errors="ignore")
    return X.assign(rpm=as_object_column(speeds))


def _convert_columns(columns: dict[str, Any]) -> pd.DataFrame:
    if "signal" not in columns:
        raise InputError('Named inputs need a "signal", as in {"inputs": {"signal": [[...]]}}.')
    check_names(columns, _COLUMNS, "field")
    frame = pd.DataFrame({"signal": _split_rows(columns["signal"])})
    for name in columns.keys() - {"signal"}:
        value = _unwrap_scalar(columns[name])
        if not isinstance(value, list | tuple | np.ndarray):
            value = [value] * len(frame)
        elif len(frame) == 1 and len(value) > 1 and name in ("rpm", "tachometer"):
            value = [value]
        if len(value) != len(frame):
            reason = f"{name} needs one value, or one for each of {len(frame)} rows."
            raise InputError(reason, parameter=name)
        frame[name] = as_object_column(value)
    return frame


def _split_rows(data: Any) -> np.ndarray:
    if not isinstance(data, list | tuple | np.ndarray) or getattr(data, "ndim", 1) == 0:
        raise InputError("The input must be a list of signals, each a list of samples.")
    is_one_signal = len(data) and not isinstance(data[0], list | tuple | np.ndarray)
    return as_object_column([data] if is_one_signal else data)


def _read_wide_rows(frame: pd.DataFrame) -> list[np.ndarray]:
    frame = frame.drop(columns=list(_SETTINGS), errors="ignore")
    names = [str(name) for name in frame.columns]
    if (order := argsort_sample_columns(names)) is None:
        _check_sample_names(names)
        return list(frame.to_numpy())
    return list(frame.to_numpy()[:, order])


def _check_sample_names(names: list[str]) -> None:
    """Refuse a header that is a row of samples, or that names something other than samples."""
    numbers = [_NUMBER_PATTERN.fullmatch(name) for name in names]
    values = [float(match[1]) for match in numbers if match]
    is_numeric = len(values) > len(names) / 2
    # Increasing numbers are times; any others are samples, as is a list in a single cell.
    if (is_numeric and (np.diff(values) <= 0).any()) or any(n.startswith("[") for n in names):
        raise InputError(
            "The column names are samples, so a row would be lost. Start a CSV with a header, "
            "such as 0,1,2,... or t0,t1,t2,..."
        )
    numbered = [_NUMBERED_PATTERN.fullmatch(name) for name in names]
    prefixes = Counter(match[1] for match in numbered if match)
    prefix = max(prefixes, key=prefixes.__getitem__, default=None)
    is_sample: list[Any] = (
        numbers if is_numeric else [match and match[1] == prefix for match in numbered]
    )
    others = [name for name, sample in zip(names, is_sample, strict=True) if not sample]
    if len(names) == 1:
        raise InputError(
            f"The request has only the column {names[0]!r}; send one signal in each row. "
            + suggest(names[0], _COLUMNS)
        )
    if len(others) >= len(names) / 2:
        others = [n for n in others if n.lower() in _COLUMNS or _SAMPLING_RATE_PATTERN.fullmatch(n)]
    check_names(others, _SETTINGS, "field")


def _parse_samples(cell: Any, name: str, row_index: int) -> np.ndarray:
    """A CSV cell holds its samples as JSON, and Parquet gives channels as an array of arrays."""
    if isinstance(cell, np.ndarray) and cell.dtype == object and cell.ndim:
        cell = list(cell)
    try:
        values = json.loads(cell) if isinstance(cell, str) else cell
        return as_samples(values, name, row_index=row_index)
    except json.JSONDecodeError, TypeError, OverflowError:
        raise InputError(f"{name} is not a list of samples.", row_index=row_index) from None


def _parse_speed(cell: Any, row_index: int) -> Any:
    is_json_list = isinstance(cell, str) and cell.startswith("[")
    return _parse_samples(cell, "rpm", row_index) if is_json_list else cell


def _unwrap_scalar(value: Any) -> Any:
    """MLflow wraps even a single number or a dictionary in an array."""
    return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
