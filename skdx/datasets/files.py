"""Listing and look-up of the files in a data directory."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from skdx.machine import Machine

_MANIFEST_PATTERN = re.compile(r"manifest(\.\w+)+", re.IGNORECASE)
_NON_DATA_PATTERN = re.compile(
    r"[.~].*|__macosx|__pycache__|thumbs\.db|desktop\.ini|(readme|licen[cs]e|notes|sha\d+sums)(\..*)?"
    r"|.*\.(md|pdf|png|jpe?g|docx?|toml|json|ya?ml|html|py|ipynb|m|bak|tdms_index|lvm\.pkl)",
    re.IGNORECASE,
)


def list_entries(directory: Path) -> list[Path]:
    """List a directory in sorted order, without hidden files, documents and source code."""
    return sorted(
        path for path in directory.iterdir() if not _NON_DATA_PATTERN.fullmatch(path.name)
    )


def list_data_files(directory: Path) -> list[Path]:
    """Apply `list_entries` recursively, and return the files."""
    nested = (
        list_data_files(path) if path.is_dir() else [path] for path in list_entries(directory)
    )
    return [file for files in nested for file in files]


def fold_case(name: str) -> str:
    """Return a key that is equal for names that differ only in case or Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


def find_file(directory: Path, relative_path: str) -> Path:
    """Return the file that Windows or macOS would open, ignoring case and Unicode form."""
    return find_files(directory, [relative_path])[0]


def find_files(directory: Path, relative_paths: Iterable[str]) -> list[Path]:
    """Apply `find_file` to each path, listing each directory at most once."""

    @functools.cache
    def index_directory(parent: Path) -> dict[str, list[Path]]:
        entries = defaultdict(list)
        for entry in parent.iterdir() if parent.is_dir() else []:
            entries[fold_case(entry.name)].append(entry)
        return entries

    def resolve_case(path: Path) -> Path:
        if path.exists() or path == path.parent:
            return path
        parent = resolve_case(path.parent)
        matches = index_directory(parent).get(fold_case(path.name), [])
        return matches[0] if len(matches) == 1 else parent / path.name

    return [resolve_case(directory / path.replace("\\", "/")) for path in relative_paths]


def find_manifest(path: Path) -> Path | None:
    """Return the manifest in a directory, or `path` itself if it is named as one."""
    if path.is_file():
        return path if "manifest" in path.name.lower() else None
    manifests = [entry for entry in list_entries(path) if _MANIFEST_PATTERN.fullmatch(entry.name)]
    return min(manifests, key=lambda entry: entry.name.lower() != "manifest.csv", default=None)


def find_machines(directory: Path, meta: pd.DataFrame) -> list[Machine | None]:
    """Return each row's machine: the file in its ``machine`` cell, or the nearest to its path."""
    read_machine = functools.cache(Machine.from_toml)

    @functools.cache
    def find_nearest(subdirectory: str) -> Machine | None:
        file = find_file(directory, f"{subdirectory or '.'}/machine.toml")
        if file.is_file():
            return read_machine(file)
        return find_nearest(subdirectory.rpartition("/")[0]) if subdirectory else None

    def find_machine(path: str, machine_file: str) -> Machine | None:
        if machine_file.lower().endswith(".toml"):
            return read_machine(find_file(directory, machine_file))
        # A file outside the directory is not governed by the machine.toml files around it.
        is_outside = path.startswith(("/", ".."))
        return find_nearest("" if is_outside else path.replace("\\", "/").rpartition("/")[0])

    columns = meta.reindex(columns=["path", "machine"]).astype("str").replace("", None)
    if "asset" in meta:  # One row of an asset may name the machine for all its rows.
        asset_files = columns.machine.groupby(meta.asset.replace("", None)).transform("first")
        columns["machine"] = columns.machine.fillna(asset_files)
    return [find_machine(*row) for row in columns.fillna("").itertuples(index=False)]
