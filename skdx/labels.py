"""Fault labels: ``a+b`` is a compound of faults ``a`` and ``b``, and ``normal`` is no fault."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skdx.errors import InputError

NORMAL = "normal"

# Letters, numbers and "none" are excluded: they may denote a fault or a missing label.
_HEALTHY_PATTERN = re.compile(
    r"(normal|healthy?|good|ok(ay)?|baseline|nominal|intact|undamaged|faultless"
    r"|(fault|defect|damage)[ _-]?free|no[ _-]?(fault|defect|damage)s?)"
    r"([ _-]?(state|condition|operation|baseline|data))?"
)


def is_healthy(label: object) -> bool:
    """Whether `label` is one of the usual names of the healthy class.

    >>> is_healthy("Healthy"), is_healthy("no fault"), is_healthy("abnormal")
    (True, True, False)
    """
    return _HEALTHY_PATTERN.fullmatch(str(label).strip().lower()) is not None


def split_label(label: object) -> tuple[str, ...]:
    """Return the faults that a label names, sorted and in lower case.

    >>> split_label("Wear + crack"), split_label("Normal"), split_label("healthy")
    (('crack', 'wear'), (), ())
    """
    parts = {part.strip() for part in unicodedata.normalize("NFC", str(label)).lower().split("+")}
    if "" in parts:
        raise InputError(f"The label {label!r} has an empty part; write 'normal', 'a' or 'a+b'.")
    faults = {part for part in parts if not is_healthy(part)}
    if faults and faults != parts:
        raise InputError(f"The label {label!r} is both normal and faulty; keep one of the two.")
    return tuple(sorted(faults))


def join_faults(faults: Iterable[object]) -> str:
    """Return the label of a set of faults. Names of the healthy class are not faults."""
    return "+".join(sorted(str(fault) for fault in faults if not is_healthy(fault))) or NORMAL


def normalize_label(label: object) -> str:
    """Return the canonical spelling, which is equal for labels that name the same faults.

    >>> normalize_label("Wear + crack"), normalize_label("Healthy")
    ('crack+wear', 'normal')
    """
    return join_faults(split_label(label))


def to_indicator(labels: ArrayLike, faults: Sequence[str] | None = None) -> pd.DataFrame:
    """Return one 0/1 column per fault; by default, every fault that `labels` name."""
    codes, unique_labels = pd.factorize(np.asarray(labels), use_na_sentinel=False)
    fault_sets = [split_label(label) for label in unique_labels]
    columns = sorted(set().union(*fault_sets)) if faults is None else list(faults)
    table = np.array([[fault in row for fault in columns] for row in fault_sets], dtype=int)
    return pd.DataFrame(table.reshape(len(fault_sets), len(columns))[codes], columns=columns)


def to_labels(indicator: ArrayLike, faults: Sequence[str] | None = None) -> np.ndarray:
    """Return one label per row of an indicator; `faults` defaults to its column names."""
    table = pd.DataFrame(indicator)
    names = np.asarray(table.columns if faults is None else faults, dtype=object)
    return np.array([join_faults(names[row]) for row in table.to_numpy(bool)], dtype=object)
