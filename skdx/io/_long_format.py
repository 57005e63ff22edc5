"""Long-format tables, in which a key column says which sensor or axis each row belongs to."""

import dataclasses
import re

import numpy as np
import pandas as pd

from skdx.io._headers import LABEL_PATTERN, matches_header, parse_header
from skdx.io._table import Column, Table, is_integer_valued

IDENTIFIER_PATTERN = re.compile(
    r"(.* )?(id|uuid|serial)|table"
    r"|(sensor|device|node|machine|motor|pump|asset|unit|run|channel) ?(id|no|nr|number)"
    r"|(sensor|device|node|ch|chan|channel|axis|field|tag|point|variable|signal|direction|measurement"
    r"|location|position)( ?(name|no|nr|number|index))?"
)
_STATUS_PATTERN = re.compile(r".*(status|state|flag|quality|alarm|valid|event|comment|note)s?")
_MAX_KEY_COUNT = 256
_MIN_ROWS_PER_KEY = 4


def find_key_columns(columns: list[Column], axes: list[Column]) -> list[Column]:
    """The columns whose values separate several series; empty for a table in wide format."""
    if len({len(column.values) for column in [*columns, *axes]}) != 1:
        return []
    keys = [column for column in columns if _is_key(column, axes)]
    has_samples = any(column.is_numeric and column not in keys for column in columns)
    return keys if has_samples else []


def _is_key(column: Column, axes: list[Column]) -> bool:
    values = column.values
    is_identifier = matches_header(IDENTIFIER_PATTERN, column.name)
    if any(matches_header(p, column.name) for p in (LABEL_PATTERN, _STATUS_PATTERN)) or (
        column.is_numeric
        and not (len(set(values[:1000])) <= _MAX_KEY_COUNT and is_integer_valued(values))
    ):
        return False
    codes, keys = pd.factorize(values if column.is_numeric else values.astype("str"))
    key_count = len(keys)
    if not 1 < key_count <= min(_MAX_KEY_COUNT, len(codes) / _MIN_ROWS_PER_KEY):
        return False
    if np.mean(codes < 0) > 0.1:  # a sparse column of remarks
        return False
    is_change = np.diff(codes) != 0
    is_cyclic = np.array_equal(codes[key_count:], codes[:-key_count])
    is_blocked = is_change.sum() == key_count - 1
    steps = [np.diff(np.asarray(axis.values, dtype=float)) for axis in axes]
    if is_blocked and any((step[is_change] < 0).all() for step in steps):
        return True
    if not column.is_numeric:
        return is_identifier or is_change.mean() > 0.4
    # Integers with few levels may also be a quiet sensor, a pulse train or a packet counter.
    if is_identifier:
        return is_cyclic or is_blocked or parse_header(column.title)[0].endswith("id")
    is_cycle_end = np.arange(1, len(codes)) % key_count == 0
    return is_cyclic and any(np.array_equal(step != 0, is_cycle_end) for step in steps)


def split_by_keys(table: Table, keys: list[Column]) -> dict[str, Table]:
    """One table for each combination of key values, by name, in order of first appearance."""
    cells = pd.DataFrame({i: np.asarray(key.values) for i, key in enumerate(keys)}).astype("str")
    # Text keys make better names, where they suffice to tell the series apart.
    text_cells = cells[[i for i, key in enumerate(keys) if not key.is_numeric]]
    if text_cells.shape[1] and len(text_cells.drop_duplicates()) == len(cells.drop_duplicates()):
        cells = text_cells
    for i in cells:
        cells[i] = cells[i].fillna("?").str.strip()
        if keys[i].is_numeric:
            cells[i] = f"{keys[i].name or 'id'} " + cells[i].str.removesuffix(".0")
    groups = cells.groupby(list(cells), sort=False).indices
    groups = dict(sorted(groups.items(), key=lambda group: group[1][0]))
    lengths = [len(rows) for rows in groups.values()]
    # A logger may stop in the middle of a cycle.
    length = min(lengths) if np.ptp(lengths) == 1 else None
    return {
        "/".join(np.atleast_1d(name)): _take_rows(table, rows[:length], keys)
        for name, rows in groups.items()
    }


def _take_rows(table: Table, rows: np.ndarray, keys: list[Column]) -> Table:
    columns = [
        dataclasses.replace(column, values=column.values.take(rows))
        for column in table.columns
        if column not in keys
    ]
    return Table(columns, lambda index: table.locate(int(rows[index])), table.fs)
