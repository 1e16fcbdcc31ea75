"""Substituting `${name}`. Plain names are looked up here; resolvers such as `oc.env` go to OmegaConf."""

import math
import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mlbench.config.language import settings
from mlbench.config.language.hydra_values import OUTPUT_DIR, HydraValues
from mlbench.config.reading.parsing import MOST_DEPTH, MOST_VALUES
from mlbench.core import catalog
from mlbench.errors import Invalid, unknown
from mlbench.settings import RESERVED

PATH = r"[^\W\d][\w-]*(?:\.[\w-]+|\[\d+\])*"
# Hydra's apps write ${hydra:KEY}, and its own config ${hydra.KEY}. A key may hold a group's slash.
HYDRA_PATH = r"hydra[.:]\s*[\w./@\[\]-]+"
REFERENCE = re.compile(rf"(?<!\\)\$\{{\s*(?:params\.)?({HYDRA_PATH}|{PATH})\s*\}}")
# The start of any reference, those that OmegaConf resolves included.
MENTION = re.compile(r"(?<!\\)\$\{\s*(?:oc\.select:\s*)?(?:params\.)?([^\W\d][\w-]*+)(?![\w.]*:)")
# The settings that can be referred to. A reference to a later one is to an experiment's own name.
REFERABLE = tuple(key for key in catalog.WORKLOAD if key in RESERVED)
# OmegaConf's mark for a value that the user must supply.
REQUIRED = "???"


def mentions(value: Any) -> set[str]:
    """The names that a value refers to, without their fields."""
    if isinstance(value, str):
        return set(MENTION.findall(value)) if "${" in value else set()
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return set().union(*map(mentions, value))
    return set()


class Scope:
    """The experiment's own names and the workload's settings, at one point of the matrix."""

    def __init__(self, written: Mapping[str, Any], own: Collection[str], hydra: HydraValues) -> None:
        self.written = written
        self.own = own
        self.hydra = hydra
        self._known: dict[str, tuple[Any, int]] = {}
        self._open: list[str] = []
        # Counted, because a few names that each repeat the previous one twice can expand to gigabytes.
        self._size = 0

    def value(self, name: str) -> Any:
        """The value of an own name or a workload setting."""
        if name in self._known:
            value, size = self._known[name]
            self._size += size
            return value
        self._enter(name, name)
        before = self._size
        value = self._fill(self.written.get(name), name)
        if name not in self.own:
            value = settings.checked(name, value)
        self._known[self._open.pop()] = value, self._size - before
        return value

    def _enter(self, name: str, key: str) -> None:
        if name in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise Invalid(key, f"interpolation cycle: {cycle}. Give one of them a plain value")
        if len(self._open) > MOST_DEPTH:
            raise Invalid(key, f"the chain of references here is over the limit of {MOST_DEPTH} levels")
        self._open.append(name)

    def _of_hydra(self, path: str, key: str) -> Any:
        if (literal := self.hydra.literal(path)) is not None:
            return literal
        self._enter(f"hydra.{path}", key)
        value = self._fill(self.hydra.written(path, key), key)
        self._open.pop()
        return os.path.abspath(os.path.expanduser(str(value))) if path == OUTPUT_DIR else value

    def fill(self, value: Any, key: str) -> Any:
        """`value` with every reference replaced. `key` is where it was written."""
        self._size = 0
        return self._fill(value, key)

    def lookup(self, path: str, key: str) -> Any:
        if path.startswith(("hydra.", "hydra:")):
            return self._of_hydra(path[len("hydra.") :].strip(), key)
        name, *fields = re.findall(r"[\w-]+", path)
        if name not in self.own and name not in REFERABLE:
            raise Invalid(key, self._not_a_name(name))
        if name in self.own and name not in self.written:
            raise Invalid(
                key, f"{name} has several values, and this key takes only one; refer to another name"
            )
        value = self.value(name)
        if value is None and name not in self.own:
            raise Invalid(
                key, f"{name} is not set. Give it in the matrix, or as {name}=8 on the command line"
            )
        for field in fields:
            if isinstance(value, list) and field.isdecimal() and int(field) < len(value):
                value = value[int(field)]
            elif isinstance(value, dict) and field in value:
                value = value[field]
            elif isinstance(value, dict):
                raise Invalid(key, f"in {path}, {unknown('field', field, value)}")
            else:
                raise Invalid(key, f"in {path}, {value!r} has no field {field}")
        return value

    def _fill(self, value: Any, key: str) -> Any:
        self._size += 1
        if isinstance(value, dict):
            return {name: self._fill(item, f"{key}.{name}") for name, item in value.items()}
        if isinstance(value, list):
            return [self._fill(item, key) for item in value]
        if isinstance(value, float) and not math.isfinite(value):
            raise Invalid(key, f"{value} is not allowed; use a finite number")
        if value == REQUIRED:
            raise Invalid(key, f"it has no value yet ({REQUIRED}); give one, as in {key}=VALUE")
        if isinstance(value, str) and "${" in value:
            value = self._interpolated(value, key)
        if isinstance(value, str):
            self._size += len(value) // 8
        if self._size > MOST_VALUES:
            raise Invalid(
                key, f"with its names substituted, this is over the limit of {MOST_VALUES:,} values"
            )
        return value

    def _interpolated(self, text: str, key: str) -> Any:
        if whole := REFERENCE.fullmatch(text):
            return self.lookup(whole[1], key)
        if "${" not in REFERENCE.sub("", text):
            return REFERENCE.sub(lambda found: self._word(found[1], key), text)
        hydras: list[Any] = []

        def set_aside(found: re.Match[str]) -> str:
            if not re.fullmatch(HYDRA_PATH, found[1]):
                return found[0]
            hydras.append(self.lookup(found[1], key))
            return f"${{hydra.{len(hydras) - 1}}}"

        plain = REFERENCE.sub(set_aside, text)
        names = {name: self.lookup(name, key) for name in mentions(plain) - {"hydra"}}
        try:
            config = OmegaConf.create({**names, "params": names, "hydra": hydras, "_value_": plain})
            OmegaConf.copy_cache(self.hydra.cache, config)
            value = config["_value_"]
            OmegaConf.copy_cache(config, self.hydra.cache)
            return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        except OmegaConfBaseException as error:
            raise Invalid(key, f"cannot resolve {text}: {str(error).splitlines()[0]}") from error

    def _word(self, path: str, key: str) -> str:
        value = self.lookup(path, key)
        if self._size > MOST_VALUES:
            raise Invalid(
                key, f"with its names substituted, this is over the limit of {MOST_VALUES:,} values"
            )
        return str(value)

    def _not_a_name(self, name: str) -> str:
        if name == "hydra":
            return "name one of Hydra's keys, as in ${hydra:runtime.cwd}"
        if name not in catalog.NAMES:
            problem = unknown("name", name, [*self.own, *REFERABLE])
            return f"{problem} Your own names go under `params` or `matrix`."
        if name in catalog.WORKLOAD:
            return f"nothing can refer to the setting {name}; use a name of your own under `params`"
        if name in catalog.RUN or name == "measure":
            return f"nothing can refer to the setting {name}. If you meant a name of your own, rename it"
        return (
            f"{name} may differ between contenders, which must all compute the same, "
            "so nothing can refer to it. "
            "Use a name of your own under `params` or `matrix`"
        )
