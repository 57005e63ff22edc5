"""TOML files and dictionaries, checked against dataclasses."""

import dataclasses
import functools
import tomllib
import typing
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from skdx.errors import InputError, suggest


def strict[T](cls: type[T]) -> type[T]:
    """Mark a dataclass so that `parse` refuses keys that it does not have."""
    setattr(cls, "__pydantic_config__", {"extra": "forbid"})  # noqa: B010
    return cls


def read_toml[T](path: str | PathLike[str], cls: type[T]) -> T:
    """Read a TOML file into the dataclass `cls`."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"it cannot be read as TOML: {error}", file=path) from error
    return parse(table, cls, str(path))


def parse[T](table: Mapping[str, Any], cls: type[T], source: str) -> T:
    """Build the dataclass `cls` from `table`; errors name `source` and the key."""
    from pydantic import ValidationError

    try:
        return _get_type_adapter(typing.cast(Any, cls)).validate_python(table)
    except ValidationError as error:
        problems = " ".join(_format_error(problem, cls) for problem in error.errors())
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(problems, file=source, parameter=key or None) from error


@functools.cache
def _get_type_adapter(cls: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(cls)


def _format_error(problem: Mapping[str, Any], cls: type) -> str:
    location = problem["loc"]
    key = ".".join(map(str, location))
    if problem["type"] == "unexpected_keyword_argument":
        return f"unknown key {key!r}. {suggest(location[-1], _list_keys_at(cls, location[:-1]))}"
    if problem["type"] == "missing":
        return f"the key {key!r} is missing."
    if problem["type"] == "value_error":
        return f"{key + ': ' if key else ''}{problem['ctx']['error']}"
    return f"{key} = {problem['input']!r}: {problem['msg']}."


def _list_keys_at(cls: type, location: tuple[str | int, ...]) -> list[str]:
    for step in location:
        # Steps that are not fields (list indices, dictionary keys) keep the class.
        cls = next(_find_dataclasses(typing.get_type_hints(cls).get(str(step))), cls)
    return [field.name for field in dataclasses.fields(cls)]


def _find_dataclasses(hint: Any) -> Iterator[Any]:
    if dataclasses.is_dataclass(hint):
        yield hint
    for argument in typing.get_args(hint):
        yield from _find_dataclasses(argument)
