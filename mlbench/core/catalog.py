"""Every setting by its dotted key: the rows of `mlbench.settings`, and those that plugins bring."""

import dataclasses
import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import Field

from mlbench.core import backends
from mlbench.settings import BACKEND, Measure, Options, Setting, Settings

ALL = "all"
AUTO = "auto"
PLUGIN_GROUPS = {
    group.__name__.lower(): group for backend in backends.loadable() for group in backend.setting_groups
}


class Variables(dict[str, Any]):
    """A value of `env` or `compile_options`. It is hashable, since planning keeps values in sets.

    Never change one.
    """

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Variables | None":
        """In its one spelling: in order, without those that are None, and None for none."""
        return cls((name, text) for name, text in sorted(values.items()) if text is not None) or None

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(str(self))

    def __str__(self) -> str:
        """As it may be typed after `env=`."""
        return "{" + ",".join(f"{name}:{_quoted(text)}" for name, text in self.items()) + "}"


def _quoted(text: Any) -> str:
    if not isinstance(text, str):
        return typed(text)
    plain = text != "null" and re.fullmatch(r"[\w./:=+@%-]+", text)
    return text if plain else json.dumps(text, ensure_ascii=False)


def _rows(table: type, prefix: str = "", **changes: Any) -> Iterator[tuple[str, Setting, Any, Any]]:
    """Each row's key, its description, its type and its default."""
    hints = get_type_hints(table)
    for field in dataclasses.fields(table):
        if field.name == "groups" and table is Settings:
            for name, group in PLUGIN_GROUPS.items():
                yield from _rows(group, f"{name}.", applied_by=BACKEND, workload=False, if_used=False)
        elif hints[field.name] is Measure:
            yield from _rows(Measure, "measure.")
        elif field.name != "env_set":
            row, hint = field.metadata.get("setting", Setting("")), hints[field.name]
            limits = {**row.bounds, **({"allow_inf_nan": False} if float in (hint, *get_args(hint)) else {})}
            hint = Annotated[hint, Field(**limits)] if limits else hint
            yield prefix + field.name, dataclasses.replace(row, **changes), hint, field.default


_CASE, _RUN = list(_rows(Settings)), list(_rows(Options))
ROWS = {key: row for key, row, _, _ in _CASE + _RUN}
TYPES = {key: hint for key, _, hint, _ in _CASE + _RUN}
TYPES["compile"] = Literal[(AUTO, *get_args(TYPES["compile"]))]
# What a case has where nothing is said of a setting. Its id leaves these out.
CASE_DEFAULTS: dict[str, Any] = {key: default for key, _, _, default in _CASE} | {"backend": ALL}
# What an experiment has where nothing is said.
DEFAULTS: dict[str, Any] = CASE_DEFAULTS | {key: default for key, _, _, default in _RUN} | {"compile": AUTO}

WORKLOAD = tuple(key for key in CASE_DEFAULTS if ROWS[key].workload)
CONTENDER = tuple(key for key in CASE_DEFAULTS if key not in WORKLOAD)
RUN = tuple(key for key, *_ in _RUN)
# The keys as they stand at the top of a file.
NAMES = tuple(dict.fromkeys(key.partition(".")[0] for key in ROWS))
# The settings whose one value is a mapping.
MAPPINGS = ("env", "compile_options")
GROUPS = (*PLUGIN_GROUPS, "measure")
# A value of one of these is the name of a file in the config group of the same name.
PRESETS = ("backend", *GROUPS)
DEVICES = tuple(dict.fromkeys(["cpu", "cuda", *(d for each in backends.loadable() for d in each.devices)]))


def takes(key: str, value_type: type) -> bool:
    return value_type in (TYPES[key], *get_args(TYPES[key]))


@functools.cache
def choices(key: str) -> tuple[str, ...]:
    """The words that a setting takes, if it takes only certain words."""
    literals = (hint for hint in (TYPES[key], *get_args(TYPES[key])) if get_origin(hint) is Literal)
    return get_args(next(literals, None))


def suggestions(key: str) -> tuple[str, ...]:
    """The values to offer for a setting, as they are typed."""
    names = {"backend": (ALL, *backends.registered()), "device": DEVICES}
    return names.get(key) or (("true", "false") if takes(key, bool) else choices(key))


def typed(value: Any) -> str:
    """A value as it would be typed on the command line."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(typed, value)) + "]"
    return json.dumps(value) if isinstance(value, bool | None) else str(value)


def members(group: str) -> dict[str, Any]:
    """The keys of a group, with their defaults."""
    return {key: default for key, default in DEFAULTS.items() if key.startswith(f"{group}.")}


def changed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a case's settings that are not at their default.

    An archive's plan may hold the settings of a plugin that is not installed here. They are passed over.
    """
    return {key: value for key, value in values.items() if value != CASE_DEFAULTS.get(key, value)}


def is_unused(key: str, used: Collection[str]) -> bool:
    """Whether a benchmark whose `Kind.uses` are `used` goes back to the setting's default."""
    return ROWS[key].if_used and key not in used


def without_unused(values: Mapping[str, Any], used: Collection[str]) -> dict[str, Any]:
    return {key: CASE_DEFAULTS[key] if is_unused(key, used) else value for key, value in values.items()}


def dotted(settings: Settings) -> dict[str, Any]:
    own = {key: value for key, value in vars(settings).items() if key not in ("groups", "env_set")}
    return own | {
        f"{name}.{key}": item for name, group in settings.groups.items() for key, item in group.items()
    }


def as_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `dotted`, as keyword arguments of `Settings`."""
    fields: dict[str, Any] = {"groups": {}}
    for key, value in values.items():
        group, _, name = key.rpartition(".")
        (fields["groups"].setdefault(group, {}) if group else fields)[name] = value
    return fields
