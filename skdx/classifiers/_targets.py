"""Encoding of class labels and fault indicators."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from skdx.errors import InputError


def encode_target(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """``(classes, codes)``: class indices for labels, or a float32 table for an indicator."""
    if y is None:
        raise InputError(
            "A classifier requires y to be passed, but the target y is None.", parameter="y"
        )
    values = np.asarray(y)
    if values.ndim not in (1, 2) or len(values) != n_rows:
        raise InputError(
            f"y has shape {values.shape}; give one label for each of {n_rows} rows.", parameter="y"
        )
    if (missing := pd.isna(values)).any():
        raise InputError(
            "y is NaN; label the row or drop it.",
            row_index=np.argwhere(missing)[0, 0],
            parameter="y",
        )
    is_frame = isinstance(y, pd.DataFrame)
    if values.ndim == 2:
        is_binary = np.isin(values, (0, 1)).all()
        if values.shape[1] != 1 or (is_frame and is_binary):
            if not is_binary:
                raise InputError(
                    "A 2-D y must hold only 0 and 1, one column per fault.", parameter="y"
                )
            if (values == values[0]).all():
                raise InputError(
                    "y holds one class only; add windows of another condition.", parameter="y"
                )
            faults = y.columns.to_numpy() if is_frame else np.arange(values.shape[1])
            return faults, values.astype(np.float32)
        values = column_or_1d(values, warn=True)
    if values.dtype.kind == "f" and (np.isinf(values) | (values != values.round())).any():
        raise InputError(
            "Unknown label type: continuous. y holds a fraction or infinity; give class labels.",
            parameter="y",
        )
    try:
        classes, codes = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise InputError(
            "y mixes text and numbers; write all its labels as text.", parameter="y"
        ) from error
    if len(classes) < 2:
        raise InputError("y holds one class only; add windows of another condition.", parameter="y")
    return classes, codes
