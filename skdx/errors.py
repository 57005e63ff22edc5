"""The one exception for input that a user can put right."""

import difflib
import os
from collections.abc import Iterable
from typing import Any, Self

MAX_LISTED_ITEMS = 20
_FIELDS = ("reason", "row_index", "file", "parameter")


class InputError(ValueError):
    """Input that skdx cannot use. The message names the location, the cause and the remedy.

    Attributes
    ----------
    reason : str
        The cause and the remedy, without the location.
    row_index : int or None
        The row of ``X`` or of a request, counted from 0.
    file : str or None
        The file that holds the input.
    parameter : str or None
        The parameter that is missing or invalid.

    Examples
    --------
    >>> print(InputError("fs is missing.", row_index=3, parameter="fs").replace(row_index=0))
    Row 0: fs is missing.
    """

    def __init__(
        self,
        reason: str,
        *,
        row_index: int | None = None,
        file: str | os.PathLike[str] | None = None,
        parameter: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.row_index = None if row_index is None else int(row_index)
        self.file = None if file is None else os.fspath(file)
        self.parameter = parameter

    def __str__(self) -> str:
        row = None if self.row_index is None else f"Row {self.row_index}"
        return ": ".join(part for part in (self.file, row, self.reason) if part)

    def replace(self, **fields: Any) -> Self:
        """Return a copy with other values of `fields`, for a caller that knows the location."""
        return type(self)(**({name: getattr(self, name) for name in _FIELDS} | fields))


def suggest(word: object, choices: Iterable[object]) -> str:
    """A sentence that points from a mistyped word to the legal ones."""
    names = [str(choice) for choice in choices]
    if close := difflib.get_close_matches(str(word), names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "None is defined."


def format_truncated_list(items: Iterable[object], separator: str = ", ") -> str:
    """Join the first `MAX_LISTED_ITEMS` of `items` for a message, and count the rest."""
    names = [str(item) for item in items]
    if len(names) > MAX_LISTED_ITEMS:
        names[MAX_LISTED_ITEMS:] = [f"and {len(names) - MAX_LISTED_ITEMS} more"]
    return separator.join(names)
