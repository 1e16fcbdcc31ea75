"""Environment variables: the setting `env`, and `hydra.job.env_set`."""

import re
from typing import Any

from mlbench.core.catalog import Variables
from mlbench.errors import Invalid

ENV, ENV_SET = "env", "hydra.job.env_set"
NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")


def is_one(key: str) -> bool:
    """Whether it is a key such as `env.NAME`."""
    return key.startswith(f"{ENV}.")


def mapping(key: str, written: Any) -> Variables | None:
    """None if it sets nothing. Raises Invalid."""
    if not isinstance(written, dict | None):
        raise Invalid(key, f"expected names and values, as in '{key}={{NAME:value}}', not {written!r}")
    return Variables.of({name: value(key, name, item) for name, item in (written or {}).items()})


def value(group: str, name: object, written: Any) -> str | None:
    """One variable's text. None leaves it as it is."""
    key = f"{group}.{name}"
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise Invalid(key, "a variable's name is letters, digits and _, and starts with no digit")
    if isinstance(written, list | dict):
        raise Invalid(key, f"a variable holds one text. To sweep it, write {ENV}.{name}=1,2")
    # Their spelling is lost by now: `on` has become true, and 1.10 is 1.1.
    if isinstance(written, bool | float):
        kind = "true or false" if isinstance(written, bool) else f"the number {written}"
        raise Invalid(key, f"this was read as {kind}, but a variable holds text; put it in quotes")
    if "\0" in str(written):
        raise Invalid(key, "a variable cannot hold a NUL character")
    return None if written is None else str(written)
