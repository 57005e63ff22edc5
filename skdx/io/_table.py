"""The columns of a table, whatever format they came from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skdx.io._channel import RowLocator, locate_sample


@dataclass(frozen=True, eq=False)
class Column:
    """One column: `values` is an array if it is numeric, else a Series.

    `is_clock` marks seconds that were converted from dates or times of day.
    """

    number: int
    name: str | None
    values: np.ndarray | pd.Series
    unit: str | None = None
    is_clock: bool = False

    @property
    def title(self) -> str:
        return self.name or str(self.number)

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.values, np.ndarray)


@dataclass(frozen=True)
class Table:
    """Columns, a function that locates a row in the file, and a sampling rate from the header."""

    columns: list[Column]
    locate: RowLocator = locate_sample
    fs: float | None = None


def convert_frame(frame: pd.DataFrame) -> list[Column]:
    return [
        Column(index, str(name), cells.to_numpy() if cells.dtype.kind in "iuf" else cells)
        for index, (name, cells) in enumerate(frame.items())
    ]


def trim_trailing_nans(values: np.ndarray) -> np.ndarray:
    """Remove the padding of a column that is shorter than its table."""
    if not len(values) or not np.isnan(values[-1]):
        return values
    return values[: int(np.flatnonzero(~np.isnan(values)).max(initial=-1)) + 1]


def is_integer_valued(values: np.ndarray) -> bool:
    # Testing a prefix first rejects a long waveform without reading it.
    return values.dtype.kind in "iu" or all(
        np.array_equal(part, np.round(part)) for part in (values[:100], values)
    )


def is_constant(values: np.ndarray) -> bool:
    return all((part == values[0]).all() for part in (values[:100], values))
