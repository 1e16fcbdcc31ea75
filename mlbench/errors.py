"""Errors that the user can put right. The command line prints their message and no traceback."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterable
from typing import Any

# Beyond this many names, listing them all hides the message.
MOST_LISTED = 12
# difflib's ratio for one wrong letter in four. Unrelated words often reach 0.6.
ALIKE = 0.75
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
    """Say that `name` is no known `what`. Give a valid name that is close, or all of them if they are few."""
    names = list(dict.fromkeys(valid))
    message = f"unknown {what} {name!r}."
    if not names:
        return f"{message} There are none here."
    if close := nearest(name, names):
        return f"{message} Did you mean {close!r}?"
    return f"{message} Choose from: {', '.join(names)}." if len(names) <= MOST_LISTED else message


def nearest(name: object, valid: Iterable[str]) -> str | None:
    """The valid name of which `name` is a misspelling or a short form. A far-fetched hint misleads."""
    word, names = str(name).lower(), {option.lower(): option for option in valid}
    for option in difflib.get_close_matches(word, names, n=len(names) or 1, cutoff=0):
        if difflib.SequenceMatcher(None, option, word).ratio() >= ALIKE or _is_slip(word, option):
            return names[option]
    return min((names[option] for option in names if _is_short_for(word, option)), key=len, default=None)


def _is_slip(word: str, option: str) -> bool:
    """One wrong letter or two swapped, which in a short word is too large a share for ALIKE."""
    if len(word) != len(option) or len(word) < 3:
        return False
    wrong = sum(map(str.__ne__, word, option))
    return wrong == 1 or (wrong == 2 and sorted(word) == sorted(option))


def _is_short_for(word: str, option: str) -> bool:
    """As `lr` and `learn` are for `learning_rate`, or `bias` for `use_bias`."""
    parts = [part for part in re.split(r"[\W_]", option) if part]
    initials = "".join(part[0] for part in parts)
    is_start = len(word) > 3 and option.startswith(word)
    return is_start or (len(parts) > 1 and word == initials) or (len(word) > 2 and word in parts)


def only_known(entry: Iterable[object], valid: Collection[str], key: str = "", what: str = "key") -> None:
    """Raise Invalid at the first name in `entry` that is not `valid`. `key` leads to the entry."""
    for name in entry:
        if name not in valid:
            raise Invalid(f"{key}.{name}".lstrip("."), unknown(what, name, valid))


def mapping(value: object, key: str, example: str = "{axis: 1}") -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid(key, f"expected names and values, as in {example}, not {value!r}")
    return value
