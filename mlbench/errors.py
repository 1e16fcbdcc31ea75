"""Errors that the user can put right. The command line prints their message and no traceback."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from typing import Any

# Beyond this many names, listing them all hides the message.
MOST_LISTED = 12
# The exit status after Ctrl-C.
INTERRUPTED = 130


class MlbenchError(Exception):
    """Something outside mlbench is wrong, such as a full disk. The message says what to do."""

    exit_status = 1


class ConfigError(MlbenchError):
    """Bad usage or a bad experiment. Nothing ran."""

    exit_status = 2


class ArchiveError(ConfigError):
    """An archive that is missing, damaged or from a newer release."""


class Invalid(ConfigError):
    """A bad value inside a benchmark. Planning adds the file, and the benchmark's name before `key`."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key = key
        self.problem = problem


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is no known `what`, and give the nearest valid name."""
    names = {option.lower(): option for option in valid}
    message = f"unknown {what} {name!r}."
    if not names:
        return f"{message} None is taken here."
    few = len(names) <= MOST_LISTED
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5 if few else 0)
    if nearest:
        return f"{message} Did you mean {names[nearest[0]]!r}?"
    return f"{message} Choose from: {', '.join(names.values())}."


def only_known(entry: Iterable[object], valid: Collection[str], key: str = "", what: str = "key") -> None:
    """Raise Invalid at the first name in `entry` that is not `valid`. `key` leads to the entry."""
    for name in entry:
        if name not in valid:
            raise Invalid(f"{key}.{name}".lstrip("."), unknown(what, name, valid))


def mapping(value: object, key: str, example: str = "{axis: 1}") -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid(key, f"expected names and values, as in {example}, not {value!r}")
    return value
