"""`load_recordings`: a directory with a manifest, with subdirectories, or with a table."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from skdx.datasets._containers import Recordings
from skdx.datasets._history import DEFAULT_POINT, describe_history, get_natural_sort_key
from skdx.datasets._metadata import assign_groups, check_label_spelling, unify_spelling
from skdx.datasets._sources import READ_OPTIONS, FileSource, Source
from skdx.datasets._table import find_table, load_table
from skdx.datasets._timestamps import extract_timestamps
from skdx.datasets.files import find_files, find_machines, find_manifest, list_data_files
from skdx.datasets.manifest import read_manifest
from skdx.dsp import check_positive_or_none
from skdx.errors import InputError, format_truncated_list
from skdx.io import check_file
from skdx.labels import is_healthy, split_label
from skdx.machine import Machine

_SPLIT_PATTERN = re.compile(r"(train|test|val|valid)(ing|ation)?(.?(set|data))?", re.IGNORECASE)
# The manifests that `fetch_cwru` wrote in version 0.1.0 have these columns, and no group.
_CWRU_COLUMNS = {"load_hp", "size_mils", "bearing"}


def load_recordings(
    path: str | PathLike[str],
    *,
    fs: float | None = None,
    rpm: float | None = None,
    labels: str | PathLike[str] | None = None,
    labelled: bool | None = None,
    healthy_label: str | int | list[str | int] | None = None,
    group_column: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    skip_rows: int | None = None,
    time_column: str | int | None = None,
) -> Recordings:
    """List the recordings in a directory. Their samples are read on demand.

    Parameters
    ----------
    path : path
        A directory with one of these, and optionally a ``machine.toml``:

        - ``manifest.csv``, with the column ``path``, and optionally ``label``, ``fs``, ``rpm``,
          ``channel``, ``group``, ``asset``, ``point``, ``timestamp``, ``unit``, ``scale`` and
          any others;
        - a subdirectory of files for each label;
        - a subdirectory for each asset, with a timestamp in each file name;
        - a table with one recording on each row, and its labels in a column or a second file.

        The manifest or the table may also be named directly.
    fs, rpm : float, optional
        The sampling rate in hertz and the shaft speed of recordings for which the manifest has
        none. Like the manifest's, they override the values in a file.
    labels : path or str, optional
        For a table: the file or the column that holds its labels.
    labelled : bool, optional
        True requires labels. With False, labels are optional, subdirectories are assets, and a
        missing or empty file raises only when it is read. By default, False for a manifest without
        labels and for timestamped files that have no subdirectory such as ``normal``.
    healthy_label : str, int or a list of them, optional
        Labels to read as ``normal``, in addition to the usual names such as ``healthy``.
    group_column : str, optional
        The column that identifies the physical specimen, instead of ``group``.
    day_first : bool, optional
        Whether 01/02/2024 is 1 February. Required only if no date shows the order.
    decimal, separator, skip_rows, time_column : optional
        As in `skdx.io.read_signal`, for recordings for which the manifest has none.

    Examples
    --------
    >>> import numpy as np
    >>> directory = getfixture("tmp_path")
    >>> for seed, label in enumerate(["normal", "unbalance"]):
    ...     (directory / label).mkdir()
    ...     np.save(directory / label / "a.npy", np.random.default_rng(seed).normal(size=3000))
    >>> load_recordings(directory, fs=12_000).windows(2048, 512).y
    array(['normal', 'normal', 'unbalance', 'unbalance'], dtype=object)
    """
    check_positive_or_none(fs=fs, rpm=rpm)
    values = decimal, separator, skip_rows, time_column
    options = {key: v for key, v in zip(READ_OPTIONS, values, strict=True) if v is not None}
    if not str(path).strip():
        raise InputError("path is empty; name a directory of recordings.", parameter="path")
    path = Path(path).expanduser().absolute()
    if not path.exists():
        reason = "it does not exist; name a directory of recordings."
        raise InputError(reason, file=path, parameter="path")
    directory = path if path.is_dir() else path.parent
    name = directory.resolve().name

    if manifest := find_manifest(path):
        meta = read_manifest(manifest, labelled=labelled, day_first=day_first)
        labelled = "label" in meta and labelled is not False
        meta, sources = _list_manifest(manifest, meta, options, labelled)
        if not labelled:
            meta = _fill_history_columns(manifest, meta, name, day_first)
    elif path.is_dir() and (listing := _list_files(path, name, labelled, day_first)) is not None:
        meta, labelled = listing, "asset" not in listing
        sources = [FileSource(path / relative_path, options) for relative_path in meta.path]
    else:
        table, label_file = find_table(path) if path.is_dir() else (path, None)
        meta, sources = load_table(table, labels or label_file, options)
        name, labelled = name if path.is_dir() else path.stem, True

    meta = meta.reset_index(drop=True)
    for column, default in {"fs": fs, "rpm": rpm}.items():
        if default:
            meta[column] = meta[column].fillna(default) if column in meta else default
    machine, own_machines = _load_machines(directory, meta)
    recordings = Recordings(name, meta, sources, machine, _machines=own_machines)
    if labelled:
        check_label_spelling(recordings.meta)
    if healthy_label is not None:
        recordings = recordings.mark_healthy(healthy_label)
    return recordings if group_column is None else recordings.regroup(group_column)


def _list_manifest(
    manifest: Path, meta: pd.DataFrame, options: Mapping[str, Any], labelled: bool
) -> tuple[pd.DataFrame, list[Source]]:
    files = find_files(manifest.parent, meta.path)
    if labelled:
        problems = []
        for line, file, label in zip(meta.index, files, meta.label, strict=True):
            try:
                check_file(file)
                split_label(label)
            except InputError as error:
                problems.append(f"line {line}: {error}")
        if problems:
            raise InputError(format_truncated_list(problems, "\n"), file=manifest)

    paths = pd.Series([Path(path.replace("\\", "/")).as_posix() for path in meta.path], meta.index)
    meta["path"] = paths = paths.groupby([str(file.resolve()) for file in files]).transform("first")
    meta["recording"] = paths.mask(
        paths.duplicated(keep=False), paths + ":" + meta.get("channel", "")
    )
    duplicates = meta.index[meta.recording.duplicated(keep=False)]
    if len(duplicates):
        raise InputError(
            f"lines {format_truncated_list(duplicates)} are duplicates, which list the same "
            f"recording ({format_truncated_list(paths[duplicates].unique())}); keep one of each.",
            file=manifest,
        )
    default_column = "bearing" if set(meta) >= _CWRU_COLUMNS else None
    meta = assign_groups(meta, "group" if "group" in meta else default_column)

    sources: list[Source] = []
    for file, row in zip(files, meta.to_dict("records"), strict=True):
        cells = {key: value for key, value in row.items() if pd.notna(value) and value != ""}
        row_options = {**options, **{key: cells[key] for key in READ_OPTIONS if key in cells}}
        sources.append(FileSource(file, row_options, *map(cells.get, ("channel", "unit", "scale"))))
    return meta, sources


def _fill_history_columns(
    manifest: Path, meta: pd.DataFrame, name: str, day_first: bool | None
) -> pd.DataFrame:
    if "timestamp" not in meta:
        meta["timestamp"] = extract_timestamps(meta.path.tolist(), day_first)[0].set_axis(
            meta.index
        )
    empty = pd.Series("", meta.index, "str")
    assets, points = (unify_spelling(meta.get(column, empty)) for column in ("asset", "point"))
    # A spreadsheet saves merged cells as one value followed by empty cells.
    for column, values, scope in ("asset", assets, empty), ("point", points, assets):
        is_missing = (values == "") & (values != "").groupby(scope).transform("any")
        if is_missing.any():
            reason = f"line {is_missing.idxmax()} has no {column}, but other lines do; fill it in."
            raise InputError(reason, file=manifest, parameter=column)
    channels = meta.get("channel", empty).replace("", DEFAULT_POINT)
    return meta.assign(asset=assets.replace("", name), point=points.mask(points == "", channels))


def _list_files(
    directory: Path, name: str, labelled: bool | None, day_first: bool | None
) -> pd.DataFrame | None:
    """List a directory that has no manifest, or return None if it may hold a table."""
    paths = [file.relative_to(directory).as_posix() for file in list_data_files(directory)]
    nested_paths = [path for path in paths if "/" in path]
    subdirectories = list(dict.fromkeys(path.partition("/")[0] for path in nested_paths))
    if labelled is False or (labelled is None and not any(map(is_healthy, subdirectories))):
        paths = sorted(
            paths if labelled is False else nested_paths or paths, key=get_natural_sort_key
        )
        if not paths and labelled is False:
            raise InputError("it contains no recordings.", file=directory, parameter="path")
        meta = describe_history(paths, name, day_first).assign(path=paths, recording=paths)
        if labelled is False:
            return meta
        # Two files may be a table and its labels.
        if meta.timestamp.count() > len(meta) / 2 and (nested_paths or len(paths) > 2):
            # The subdirectories may also be classes, none of which is healthy.
            return meta.assign(label=meta.path.str.partition("/")[0]) if nested_paths else meta
    if not nested_paths:
        return None
    if all(map(_SPLIT_PATTERN.fullmatch, subdirectories)):
        raise InputError(
            f"its subdirectories ({format_truncated_list(subdirectories)}) are parts of a split, "
            "not labels. Name one of them, or list all files in a manifest.csv.",
            file=directory,
        )
    for path in nested_paths:
        check_file(directory / path)
    labels = [path.partition("/")[0] for path in nested_paths]
    return pd.DataFrame({"path": nested_paths, "label": labels, "recording": nested_paths})


def _load_machines(
    directory: Path, meta: pd.DataFrame
) -> tuple[Machine | None, dict[str, Machine]]:
    """Return the machine of all recordings, or else the default one and the exceptions by name."""
    machines = find_machines(directory, meta)
    if len(set(machines)) == 1:
        return machines[0], {}
    (default,) = find_machines(directory, pd.DataFrame({"path": [""]}))
    pairs = zip(meta.recording, machines, strict=True)
    return default, {name: machine for name, machine in pairs if machine and machine != default}
