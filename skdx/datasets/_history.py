"""The asset, measurement point and timestamp of recordings in a directory without a manifest."""

import re
from collections.abc import Sequence

import pandas as pd

from skdx.datasets._timestamps import extract_timestamps

DEFAULT_POINT = "sensor"


def describe_history(
    paths: Sequence[str], default_asset: str, day_first: bool | None
) -> pd.DataFrame:
    """Return ``asset``, ``point`` and ``timestamp`` for relative paths.

    After the timestamp is removed, the first directory is the asset. The other directories and the
    rest of the file name form the point.
    """
    timestamps, remainders = extract_timestamps(paths, day_first)
    rows = []
    for path, remainder, timestamp in zip(paths, remainders, timestamps, strict=True):
        *directories, name = (_strip_separators(part) for part in remainder.split("/"))
        if pd.notna(timestamp):  # Archive directories, such as 2024 and 2024-03, name no point.
            archive = re.compile(rf"{timestamp.year}([-_.]?{timestamp.month:02})?")
            first = next((i for i, part in enumerate(directories) if archive.fullmatch(part)), None)
            if first is not None:
                directories[first:] = [d for d in directories[first:] if re.search(r"[^\d_.-]", d)]
        asset, *subdirectories = [part for part in directories if part] or [default_asset]
        rows.append((path, asset, "/".join(subdirectories), name if pd.notna(timestamp) else ""))
    table = pd.DataFrame(rows, columns=["path", "asset", "directory", "name"])
    table["timestamp"] = timestamps
    for _, files in table[timestamps.notna()].groupby(["asset", "directory"]):
        table.loc[files.index, "name"] = _select_point_names(files)
    points = (table.directory + "/" + table.name).str.strip("/").replace("", DEFAULT_POINT)
    return table.assign(point=points)[["asset", "point", "timestamp"]]


def get_natural_sort_key(path: str) -> list[tuple[str, int]]:
    """Return a key that sorts ``2.csv`` before ``10.csv``."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", path)]


def _select_point_names(files: pd.DataFrame) -> pd.Series:
    """Text that recurs in the file names identifies a point; a serial number does not."""
    max_count = max(len(files) / 2, files.timestamp.value_counts().max())
    without_numbers = files.name.str.replace(r"(^|[-_. ])\d+(?=$|[-_. ])", "", regex=True)
    for names in files.name, without_numbers.map(_strip_separators):
        is_per_file = names.str.isdecimal().all() and not files.timestamp.duplicated().any()
        if names.nunique() <= max_count and not is_per_file:
            return names
    return files.name.str[:0]


def _strip_separators(name: str) -> str:
    return re.sub(r"([-_. ])[-_. ]+", r"\1", name).strip("-_. ")
