"""Reading the arguments that users give operators. A reader raises ValueError with what it wants instead."""

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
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


def spelt(arguments: Mapping[str, Argument]) -> str:
    """Their names and defaults, for a signature."""

    def one(name: str, default: Any) -> str:
        if default is REQUIRED:
            return name
        return f"{name}={default if isinstance(default, str) else json.dumps(default)}"

    return ", ".join(one(name, argument.default) for name, argument in arguments.items())


def read_all(
    arguments: Mapping[str, Argument], written: Mapping[str, Any], owner: str, signature: str
) -> dict[str, Any]:
    """Every argument of the operator or model `owner`, validated, with defaults filled in."""
    for name in written:
        if name not in arguments:
            raise Invalid(f"args.{name}", unknown(f"{owner} argument", name, arguments))
    found = {}
    for name, argument in arguments.items():
        value = argument.default if written.get(name) is None else written[name]
        if value is REQUIRED:
            raise Invalid(f"args.{name}", f"is missing; the signature is {signature}")
        try:
            found[name] = None if value is None else argument.read(value)
        except ValueError as error:
            wish = str(error)
            problem = wish if wish.startswith("unknown") else f"{value!r} will not do; {wish}"
            if isinstance(value, list) and any(isinstance(item, str) for item in value):
                problem += '. Outside a shape, a name is written "${name}"'
            raise Invalid(f"args.{name}", problem) from None
    return found


def one_spelling(value: Any) -> Any:
    """Arguments as JSON, each in its one spelling, and without those left at null."""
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


def whole(least: float = -math.inf) -> Reader:
    def read(value: Any) -> int:
        if not _is_whole(value, least):
            raise ValueError(f"give a whole number{_at_least(least)}")
        return value

    return read


def wholes(least: float = -math.inf) -> Reader:
    """One number is short for a list of one."""

    def read(value: Any) -> tuple[int, ...]:
        items = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(_is_whole(item, least) for item in items):
            raise ValueError(f"give a list of whole numbers{_at_least(least)}")
        return items

    return read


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


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("give true or false")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def positive(value: Any) -> float:
    if not _is_number(value) or value <= 0:
        raise ValueError("give a number above 0")
    return float(value)


def share(value: Any) -> float:
    if not _is_number(value) or not 0 <= value < 1:
        raise ValueError("give a number from 0 up to, but not including, 1")
    return float(value)


def one_axis(axis: int, rank: int, key: str = "axis") -> int:
    if not -rank <= axis < rank:
        choice = f"; use {-rank} to {rank - 1}" if rank else ""
        raise Invalid(f"args.{key}", f"there is no axis {axis} in a tensor of {rank} axes{choice}")
    return axis % rank


def many_axes(axes: Sequence[int], rank: int, key: str = "axis") -> tuple[int, ...]:
    found = tuple(one_axis(axis, rank, key) for axis in axes)
    if len(set(found)) < len(found):
        raise Invalid(f"args.{key}", f"{list(axes)} names an axis twice")
    return found
