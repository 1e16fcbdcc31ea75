"""A setting's value in all the ways that it may be written."""

import functools
import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from mlbench.config.language import hints, variables, versions
from mlbench.config.reading.nested import leaves, listed
from mlbench.config.reading.parsing import scalar
from mlbench.core import backends
from mlbench.core.catalog import ALL, CONTENDER, DEFAULTS, DEVICES, ROWS, TYPES, Variables, choices, takes
from mlbench.errors import Invalid, mapping, unknown


def is_of_contenders(key: str) -> bool:
    return key in CONTENDER or variables.is_one(key)


def checked(key: str, value: Any) -> Any:
    """A setting's value in its one spelling. Raises Invalid."""
    if variables.is_one(key):
        return variables.value(variables.ENV, key.partition(".")[2], value)
    if key == variables.ENV:
        return variables.mapping(key, value)
    if key in versions.KEYS:
        return versions.checked(key, value)
    if key.startswith("compile_options."):
        return value
    if key not in TYPES:
        raise Invalid(key, unknown("setting", key, TYPES))
    if value is None or (type(value) is type(DEFAULTS[key]) and value == DEFAULTS[key]):
        return DEFAULTS[key]
    if key == "compile_options":
        return Variables.of(dict(leaves(mapping(value, key, "{mode:max-autotune}"))))
    if key == "only":
        return [_text(key, pattern) for pattern in listed(value)]
    if key == "baseline" and isinstance(value, dict):
        return value
    if key == "device":
        return _device(_text(key, value))
    if takes(key, str):
        return _text(key, value)
    if isinstance(value, str):
        word = value.strip().lower()
        # A number may come as text, from a quoted value or an environment variable.
        value = ROWS[key].spellings.get(word, word if choices(key) else scalar(word))
    if choices(key):
        if value is None and DEFAULTS[key] is None:
            return None
        if value not in choices(key):
            raise Invalid(key, hints.unknown_value(key, value, choices(key)))
        return value
    return _number_or_switch(key, value)


def backend_name(word: str) -> str | None:
    return ALL if word.strip().lower() == ALL else backends.by_alias(word)


def _text(key: str, value: Any) -> str:
    if isinstance(value, list | dict) or value in (None, ""):
        raise Invalid(key, f"expected a word, not {value!r}")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _device(value: str) -> str:
    kind, colon, index = re.sub("^gpu", "cuda", value.strip().lower()).partition(":")
    if kind not in DEVICES:
        raise Invalid("device", hints.unknown_value("device", value, DEVICES))
    if colon and (kind == "cpu" or not re.fullmatch("0|[1-9][0-9]*", index)):
        raise Invalid("device", f"cannot read {value!r}; write cpu, cuda or cuda:N")
    return kind + colon + index


@functools.cache
def _adapter(key: str) -> TypeAdapter[Any]:
    return TypeAdapter(TYPES[key])


def _number_or_switch(key: str, value: Any) -> Any:
    is_switch = takes(key, bool)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        # Strictly, so that `threads: true` is not one thread.
        return _adapter(key).validate_python(value, strict=not is_switch)
    except ValidationError as error:
        expected = "should be true or false" if is_switch else error.errors()[0]["msg"].removeprefix("Input ")
        hint = ". For several values, write a list: [1, 8]" if isinstance(value, str) and "," in value else ""
        raise Invalid(key, f"{value!r} {expected}{hint}") from error
