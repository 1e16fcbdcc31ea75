"""Validating the arguments of operators and models. A reader's ValueError says what it expects."""

import functools
import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mlbench.errors import Invalid, unknown
from mlbench.settings import DTYPE_SPELLINGS

Reader = Callable[[Any], Any]
REQUIRED: Any = object()
PRODUCT = re.compile(r"\d{1,18}( *[x×] *\d{1,18})+")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


@dataclass(frozen=True)
class Argument:
    read: Reader
    # As a user would write it. None stands for a default that depends on the shapes.
    default: Any = REQUIRED
    # For the manual: the values to choose from, or what a default of None stands for.
    note: str = ""

    @property
    def assignment(self) -> str:
        """What follows its name in a signature, such as "=1". Nothing if it must be given."""
        if self.default is REQUIRED:
            return ""
        return f"={self.default if isinstance(self.default, str) else json.dumps(self.default)}"


class WithArguments:
    """The signature and the argument checks of an operator or a model."""

    name: str
    inputs: tuple[str, ...]
    arguments: Mapping[str, Argument]

    @functools.cached_property
    def signature(self) -> str:
        arguments = (name + each.assignment for name, each in self.arguments.items())
        parts = (", ".join(self.inputs), ", ".join(arguments))
        return f"{self.name}({'; '.join(filter(None, parts))})"

    def read(self, written: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument, validated, with defaults filled in."""
        for name in written:
            if name not in self.arguments:
                raise Invalid(f"args.{name}", unknown(f"{self.name} argument", name, self.arguments))
        found = {}
        for name, argument in self.arguments.items():
            value = argument.default if written.get(name) is None else written[name]
            if value is REQUIRED:
                raise Invalid(f"args.{name}", f"is missing; the signature is {self.signature}")
            try:
                found[name] = None if value is None else argument.read(value)
            except ValueError as error:
                wish = str(error)
                problem = wish if wish.startswith("unknown") else f"{value!r} will not do; {wish}"
                if isinstance(value, list) and any(isinstance(item, str) for item in value):
                    problem += '. Only shapes take bare names: here, write the name as "${name}"'
                raise Invalid(f"args.{name}", problem) from None
        return found


def one_spelling(value: Any) -> Any:
    """Arguments as JSON, in canonical form and without nulls."""
    if isinstance(value, dict):
        return {name: one_spelling(item) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [one_spelling(item) for item in value]
    if isinstance(value, str):
        value = value.strip().lower()
        if PRODUCT.fullmatch(value):
            return [int(size) for size in re.split("[x×]", value)]
        # A number may come as text, from a quoted value or an environment variable.
        value = float(value) if NUMBER.fullmatch(value) else DTYPE_SPELLINGS.get(value, value)
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _is_whole(value: Any, least: float) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= least


def _at_least(least: float) -> str:
    return f" of {least} or more" if math.isfinite(least) else ""


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def reader(accepts: Callable[[Any], Any], wish: str, convert: Reader = lambda value: value) -> Reader:
    def read(value: Any) -> Any:
        if not accepts(value):
            raise ValueError(wish)
        return convert(value)

    return read


def listed(value: Any) -> tuple[Any, ...]:
    """A single value is short for a list of one."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def whole(least: float = -math.inf) -> Reader:
    return reader(lambda value: _is_whole(value, least), f"give a whole number{_at_least(least)}")


def wholes(least: float = -math.inf) -> Reader:
    wish = f"give a list of whole numbers{_at_least(least)}"
    return reader(lambda value: all(_is_whole(item, least) for item in listed(value)), wish, listed)


def pair(value: Any, least: int = 1) -> tuple[int, int]:
    items = tuple(value) if isinstance(value, list | tuple) else (value, value)
    if len(items) != 2 or not all(_is_whole(item, least) for item in items):
        raise ValueError(f"give a whole number{_at_least(least)}, or a pair [height, width]")
    return items[0], items[1]


def padding(value: Any) -> str | tuple[tuple[int, int], ...]:
    if isinstance(value, str):
        return "same" if word("same", "valid")(value) == "same" else ((0, 0), (0, 0))
    sides = value if isinstance(value, list | tuple) else (value, value)
    try:
        height, width = (pair(side, least=0) for side in sides)
    except ValueError:
        raise ValueError(
            "give same, valid, a whole number of 0 or more, [height, width] or [[top, bottom], [left, right]]"
        ) from None
    return height, width


def word(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in choices:
            raise ValueError(unknown("value", value, choices))
        return value.lower()

    return read


def count(default: int = REQUIRED, least: int = 1) -> Argument:
    return Argument(whole(least), default)


def choice(default: str, *others: str) -> Argument:
    return Argument(word(default, *others), default, f"or {_quoted(others)}")


def required_choice(*choices: str) -> Argument:
    return Argument(word(*choices), note=f"one of {_quoted(choices)}")


def _quoted(words: tuple[str, ...]) -> str:
    return ", ".join(f"`{each}`" for each in words)


flag = reader(lambda value: isinstance(value, bool), "give true or false")
positive = reader(lambda value: _is_number(value) and value > 0, "give a number above 0", float)
share = reader(
    lambda value: _is_number(value) and 0 <= value < 1,
    "give a number from 0 up to, but not including, 1",
    float,
)
