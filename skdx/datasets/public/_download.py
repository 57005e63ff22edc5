"""The files in a user's download of a public set."""

import re
from os import PathLike
from pathlib import Path

from skdx.errors import InputError


def find_matching_files(
    directory: str | PathLike[str], pattern: re.Pattern[str], example: str
) -> list[tuple[Path, str, re.Match[str]]]:
    """Return the path, relative path and match of each file whose name matches `pattern`."""
    directory = Path(directory).expanduser().absolute()
    files = [
        (path, path.relative_to(directory).as_posix(), match)
        for path in sorted(directory.rglob("*"))
        if (match := pattern.fullmatch(path.name))
    ]
    if not files:
        reason = f"it has no file named like {example!r}; unpack the download there."
        raise InputError(reason, file=directory)
    return files
