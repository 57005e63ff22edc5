"""The columns of ``manifest.csv``, and their types."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from skdx.datasets._manifest_cells import read_cells
from skdx.datasets._timestamps import parse_timestamps
from skdx.errors import InputError
from skdx.io import check_file
from skdx.io.tables import (
    AMBIGUOUS_NUMBER_PATTERN,
    detect_decimal_mark,
    get_column_role,
    parse_header,
    parse_numbers,
    wrap_read_errors,
)

_HEADING_PATTERNS = {
    "path": r"paths?|files?|file ?(name|path)",
    "label": r"labels?",
    "channel": r"channels?",
    "group": r"groups?",
    "rpm": r"(speed |shaft )?rpm",
    "asset": r"assets?( ?(id|name|tag))?",
    "point": r"(measur(ement|ing) ?)?points?( ?(id|name))?",
    "timestamp": r"time ?stamps?",
    "unit": r"units?",
    "scale": r"scale( ?factor)?",
    "machine": r"machine",
    "decimal": r"decimal",
    "separator": r"separator",
    "skip_rows": r"skip ?rows",
    "time_column": r"time column",
}
_ROLES = (*_HEADING_PATTERNS, "fs")
# Without labels, these headings also give a history's columns. With labels, they are metadata.
_HISTORY_PATTERNS = {
    "asset": r"(machine|equipment)( ?(id|name|tag))?",
    "point": r"(sensor ?)?(location|position)|sensor( ?(id|name))?",
    "timestamp": r"date( ?(and )?time)?|datum|(recorded|measured|acquired)( at| on)?",
}
_TIME_OF_DAY_PATTERN = r"time|(uhr)?zeit"
_UNIT_FACTORS = {
    "fs": {"": 1, "hz": 1, "khz": 1000},
    "rpm": {"": 1, "rpm": 1, "1/min": 1},
    "scale": {"": 1},
}
_MISSING_VALUES = ("", "-", "?", "n/a", "#n/a", "na", "nan", "nat", "none", "null", "unknown")
# Columns that skdx adds to the metadata.
_RESERVED_COLUMNS = ("recording", "start", "hash", "segment", "original_label")


def read_manifest(
    path: Path,
    *,
    labelled: bool | None = None,
    day_first: bool | None = None,
    parse_dates: bool = True,
) -> pd.DataFrame:
    """Return a manifest's rows, indexed by line number, with canonical names and types.

    `labelled` and `day_first` are as in `load_recordings`. Without `parse_dates`, timestamps stay
    text, so that an invalid one does not raise.
    """
    check_file(path)
    with wrap_read_errors(path, "a manifest"):
        cells, separator = read_cells(path, _get_role)
        cells, headings = _rename_columns(cells)
        if "label" in cells and not labelled and cells.label.isin(["", "#N/A"]).all():
            cells = cells.drop(columns="label")
        if labelled and "label" not in cells:
            raise InputError(
                "it needs a header with the columns 'path' and 'label'.", parameter="label"
            )
        is_history = labelled is False or "label" not in cells
        if is_history:
            cells = _rename_history_columns(cells, headings)

        unambiguous = (
            c for c in cells.to_numpy().flat if not AMBIGUOUS_NUMBER_PATTERN.fullmatch(c)
        )
        decimal = detect_decimal_mark([unambiguous]) or ("." if separator == "," else None)
        columns = {}
        for name, column in cells.items():
            heading = headings.get(name, name)
            if name in _UNIT_FACTORS:
                # A logger writes a speed of 0 while the machine is stopped.
                allows_zero = is_history and name == "rpm"
                columns[name] = _parse_positive(column, name, heading, decimal, allows_zero)
            elif name == "timestamp" and parse_dates and not labelled:
                column = column.mask(column.str.lower().isin(_MISSING_VALUES), "")
                columns[name] = parse_timestamps(column, _get_day_first(heading, day_first))
            elif name == "skip_rows":
                columns[name] = _parse_count(column, name)
            elif name in _ROLES:
                is_required = name == "path" or (name == "label" and not is_history)
                columns[name] = _parse_text(column, name, is_required)
            else:
                columns[name] = _parse_metadata(column, decimal)
        return pd.DataFrame(columns)


@functools.lru_cache(maxsize=1024)
def _get_role(heading: str) -> str | None:
    name, unit = parse_header(heading)
    if unit == "rpm":
        return "rpm"
    return "fs" if get_column_role(heading) == "fs" else _match_role(name, _HEADING_PATTERNS)


def _match_role(name: str, patterns: Mapping[str, str]) -> str | None:
    return next((role for role, pattern in patterns.items() if re.fullmatch(pattern, name)), None)


def _rename_columns(cells: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the cells with canonical column names, and each name's original heading."""
    lowercase_headings = {heading.lower() for heading in cells}
    headings: dict[str, str] = {}
    for heading in cells:
        role = _get_role(heading)
        # A synonym is metadata if another column has the canonical name.
        role = None if role in lowercase_headings and role != heading.lower() else role
        name = role or (f"manifest_{heading}" if heading in _RESERVED_COLUMNS else heading)
        if name in headings:
            raise InputError(f"it has two columns for {name!r}; delete or rename one.")
        headings[name] = heading
    for name in headings.keys() - _ROLES:
        _check_heading_spelling(name, [role for role in _ROLES if role not in headings])
    return cells.set_axis(list(headings), axis=1), headings


def _check_heading_spelling(heading: str, absent_roles: list[str]) -> None:
    """A mistyped ``group`` would be read as metadata, and the split would leak."""
    name = heading.lower()
    for role in absent_roles:
        deletions = [role[:i] + role[i + 1 :] for i in range(len(role))]
        if sorted(name) == sorted(role) or (len(role) > 4 and name in deletions):
            raise InputError(f"the column {heading!r} looks mistyped. Did you mean {role!r}?")


def _rename_history_columns(cells: pd.DataFrame, headings: dict[str, str]) -> pd.DataFrame:
    """Add ``asset``, ``point`` and ``timestamp`` from synonyms, and record them in `headings`."""
    cells = cells.copy()
    names = {column: parse_header(column)[0] for column in cells}
    for column, name in names.items():
        role = _match_role(name, _HISTORY_PATTERNS)
        if role and role not in cells and not cells[column].str.lower().str.endswith(".toml").any():
            cells[role], headings[role] = cells[column], column
    for column, name in names.items():
        if re.fullmatch(_TIME_OF_DAY_PATTERN, name) and cells[column].str.contains(":").any():
            # A workbook writes a date as midnight.
            dates = cells.get("timestamp", cells[column].str[:0]).str.removesuffix(" 00:00:00")
            if not dates.str.contains(":").any():
                cells["timestamp"] = (dates + " " + cells[column]).str.strip()
    return cells


def _get_day_first(heading: str, day_first: bool | None) -> bool | None:
    """A heading such as ``timestamp (DD/MM/YYYY)`` states the order."""
    order = re.search(r"\b(dd?\W+mm?|mm?\W+dd?)\W+yy", heading.lower())
    return order[1].startswith("d") if order else day_first


def _parse_text(cells: pd.Series, name: str, is_required: bool) -> pd.Series:
    for line, cell in cells.items():
        if is_required and cell in ("", "#N/A"):
            reason = f"line {line} has no {name}; fill it in, or delete the line."
            raise InputError(reason, parameter=name)
    if name == "path":
        return cells
    # A program that reads a column as floats writes channel 1 as 1.0.
    return cells.replace("#N/A", "").str.replace(r"^(\d+)[.,]0$", r"\1", regex=True)


def _parse_count(cells: pd.Series, name: str) -> pd.Series:
    cells = _parse_text(cells, name, is_required=False)
    if (is_invalid := ~cells.str.fullmatch(r"[0-9]{0,9}")).any():
        line = is_invalid.idxmax()
        reason = f"line {line}: {name} = {cells[line]!r} is not an integer of 0 or more."
        raise InputError(reason, parameter=name)
    return cells.replace("", None).astype("Int64")


def _parse_positive(
    cells: pd.Series, name: str, heading: str, decimal: str | None, allows_zero: bool
) -> pd.Series:
    """Parse numbers with a unit in the heading or the cell. Empty cells become NaN."""
    factors = _UNIT_FACTORS[name]
    parts = cells.str.extract(r"^(.*?\d[.,]?)\s*((?:[a-zA-Z]+|1/min)?)$").fillna("")
    units = parts[1].str.lower().replace("", "" if name == "scale" else parse_header(heading)[1])
    for line, cell in parts[0].items():
        # Only a mark that is not the file's decimal mark is certain to group thousands.
        # A scale such as 9.807 is common, however, and one in the thousands is not.
        may_be_decimal = decimal is None or (cell[-4:-3] == decimal and name != "scale")
        if may_be_decimal and AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell) and len(cell) < 7:
            raise InputError(
                f"line {line}: {heading} = {cell!r} can be read in two ways. "
                "Write it without a thousands separator, or with other than three decimals.",
                parameter=name,
            )
    numbers = parse_numbers(parts[0], _choose_decimal_mark(parts[0], decimal))
    numbers = numbers * units.map(factors).astype(float)
    is_in_range = numbers >= 0 if allows_zero else numbers > 0
    is_invalid = ~(np.isfinite(numbers) & is_in_range) & ~cells.str.lower().isin(_MISSING_VALUES)
    if is_invalid.any():
        line = is_invalid.idxmax()
        in_units = " or ".join(filter(None, factors))
        raise InputError(
            f"line {line}: {heading} = {cells[line]!r} is not a positive number"
            f"{in_units and ' in '}{in_units}; correct it, or leave it empty.",
            parameter=name,
        )
    return numbers


def _choose_decimal_mark(cells: pd.Series, file_mark: str | None) -> str:
    unambiguous = [cell for cell in cells if not AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell)]
    fallback = "," if cells.str.contains(",").any() else "."
    return detect_decimal_mark([unambiguous]) or file_mark or fallback


def _parse_metadata(cells: pd.Series, decimal: str | None) -> pd.Series:
    filled = cells[cells != ""]
    numbers = pd.Series(parse_numbers(cells, _choose_decimal_mark(filled, decimal)), cells.index)
    # Leading zeros mark an identifier, which is not a quantity.
    if numbers.count() < len(filled) or filled.str.match(r"0\d").any():
        return cells
    return numbers.astype(int) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers
