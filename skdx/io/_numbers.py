"""Numeric cells in any locale's notation."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd

from skdx.errors import InputError

_MINUS = "\u2212"
_GROUPING = " '\u2019\u00a0\u202f"
_NUMBER_PATTERN = re.compile(
    rf"[-+{_MINUS}]?(\d+([.,]\d*)?|[.,]\d+|\d{{1,3}}([.,'\u2019\u00a0\u202f]\d{{3}})+([.,]\d*)?)"
    rf"([ed][-+{_MINUS}]?\d+)?",
    re.IGNORECASE,
)
_MISSING_PATTERN = re.compile(
    r"[-+]?(nan|inf|infinity)|n/?a|null|none|#n/a|#nv|#[a-z/0]+[!?]|", re.I
)
# In 12.000 or 1,797, the mark is a decimal mark or a thousands separator, depending on the locale.
AMBIGUOUS_NUMBER_PATTERN = re.compile(rf"[-+{_MINUS}]?[1-9]\d{{0,2}}([.,])\d{{3}}(\1\d{{3}})*")


def is_number(cell: str) -> bool:
    """Whether `cell` is a number under either decimal mark."""
    return _NUMBER_PATTERN.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """Whether `cell` is empty, or a missing-value marker such as NaN or #N/A."""
    return _MISSING_PATTERN.fullmatch(cell) is not None


def detect_decimal_mark(columns: Iterable[Iterable[str]]) -> str | None:
    """The decimal mark that the cells of `columns` use, or None if all are integers."""
    numbers = [[cell for cell in column if is_number(cell)] for column in columns]
    unambiguous_marks = Counter(
        match[1]
        for cell in chain(*numbers)
        if (match := re.search(r"([.,])[^.,]*$", cell))
        and not AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell)
    )
    if unambiguous_marks:
        return unambiguous_marks.most_common(1)[0][0]
    mark = None
    for column in numbers:
        marked = [cell for cell in column if AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell)]
        mark = marked[0][-4] if marked else mark
        # Beside integers, 1,234 may be one too; so may 1.234, if the integers are many.
        if len(column) > len(marked) > (0 if mark == "," else 5):
            raise make_ambiguous_mark_error(marked[0], "group thousands")
    return mark


def make_ambiguous_mark_error(cell: str, alternative: str) -> InputError:
    """The error for a comma or point with two possible meanings."""
    return InputError(
        f"The mark in {cell!r} may be a decimal mark or {alternative}. Give the decimal mark: "
        "decimal=',' or '.' (--decimal, or a decimal column in the manifest).",
        parameter="decimal",
    )


def parse_numbers(cells: pd.Series, decimal: str) -> np.ndarray:
    """Convert text; a cell that is not a number with this decimal mark becomes NaN."""
    group = f"[{_GROUPING}{',' if decimal == '.' else '.'}]"
    cells = cells.astype("str").str.strip().str.replace(_MINUS, "-")
    grouped = cells.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{decimal}]\d*)?")
    if grouped.any():
        cells = cells.mask(grouped, cells.str.replace(group, "", regex=True))
    valid = cells.str.fullmatch(
        rf"[-+]?(?:[0-9]+[{decimal}]?[0-9]*|[{decimal}][0-9]+)(?:[eEdD][-+]?[0-9]+)?"
    )
    normalized = cells.where(valid).str.replace(",", ".").str.lower().str.replace("d", "e")
    return normalized.astype(float).to_numpy()
