"""An experiment with its files and overrides merged, before any name is substituted."""

from dataclasses import dataclass, field, replace
from typing import Any

from mlbench.config.hydra_loader import Layer
from mlbench.config.language import claims, hints, versions
from mlbench.config.language.hydra_values import HydraValues
from mlbench.config.language.inputs import with_references
from mlbench.config.language.names import mentions
from mlbench.config.overrides import Override
from mlbench.config.reading.nested import leaves, listed, merged, root, under, without
from mlbench.config.reading.places import COMMAND_LINE, Place
from mlbench.core import catalog
from mlbench.errors import ConfigError, Invalid
from mlbench.kinds import registry
from mlbench.settings import RESERVED

SECTIONS = ("description", "params", "matrix", "benchmarks")
RESERVED_NAMES = {
    "benchmark": "mlbench uses this name itself. To pick benchmarks, write only=NAME",
    "exclude": "mlbench uses this name itself. To leave cases out, use matrix.exclude",
    "hydra": "set Hydra's keys one by one, as in hydra.run.dir=results, or at the top of an experiment",
}


@dataclass(frozen=True)
class Axis:
    """The values that a key takes. Most have one."""

    values: tuple[Any, ...]
    place: Place
    # `params` or `matrix`, for a key that was written under one.
    section: str = ""
    # See `Override.as_text`.
    as_text: tuple[Any, ...] = ()


@dataclass
class Experiment:
    name: str
    hydra: HydraValues
    # Where errors point when they concern no particular key.
    file: Place = COMMAND_LINE
    description: str = ""
    benchmarks: dict[str, Any] = field(default_factory=dict)
    # The settings, the `args.*` and the experiment's own names.
    axes: dict[str, Axis] = field(default_factory=dict)
    exclude: list[Any] = field(default_factory=list)
    # What a sweep over config groups or over parts of the file chose for this composition.
    choices: dict[str, Any] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    # `hydra.job.env_set`, as written.
    env_set: dict[str, Any] = field(default_factory=dict)
    # Every name that was referred to, even by a value that has since been overridden.
    mentioned: set[str] = field(default_factory=set)

    def place(self, key: str) -> Place:
        while key:
            if key in self.axes:
                return self.axes[key].place
            if key in self.places:
                return self.places[key]
            key = key.rpartition(".")[0]
        return self.file

    def error(self, invalid: Invalid) -> ConfigError:
        return self.place(invalid.key).error(invalid.key, invalid.problem)

    def add(self, layer: Layer) -> None:
        """Merge one file over what is there."""
        group, _, option = layer.name.partition("/")
        document = layer.document
        if group in catalog.PRESETS:
            self._give(group, [option], Place(document.path))
            return
        prefix = f"{layer.package}." if layer.package else ""
        self.places |= {prefix + key: Place(document.path, line) for key, line in document.lines.items()}
        data = {key: value for key, value in document.data.items() if key != "defaults"}
        data = {key: value for key, value in under(layer.package, data).items() if data and key != "hydra"}
        for key in data if group == "hydra" else ():
            # Hydra merges these files first, so the defaults would silently win.
            raise document.place(key).error(
                key, "a file in conf/hydra can set only Hydra's keys; move this to an experiment"
            )
        self._merge(data, Place(document.path))

    def apply(self, override: Override) -> None:
        """Let an override replace what the files say of its key."""
        key = override.key
        if override.deletes:
            self._delete(override)
        elif root(key) in SECTIONS:
            self.places = {
                known: place for known, place in self.places.items() if not f"{known}.".startswith(f"{key}.")
            }
            self.places[key] = override.place
            section, _, rest = key.partition(".")
            (value,) = override.values
            if section in ("params", "matrix") and rest:
                self._merge({section: {rest: value}}, override.place)
            else:
                self._merge(under(key, value), override.place)
        else:
            values, texts = list(override.values), list(override.as_text)
            section = self.axes[key].section if key in self.axes else ""
            if root(key) in catalog.NAMES and not section and not self.may_be_own(root(key)):
                values, texts = (
                    [item for value in each for item in versions.swept(key, value)]
                    for each in (values, texts)
                )
            self._give(key, values, override.place, section)
            if texts:
                self.axes[key] = replace(self.axes[key], as_text=tuple(texts))

    def may_be_own(self, name: str) -> bool:
        """Whether a setting's name is referred to, as only an own name or a reserved one can be."""
        return name in self.mentioned and name not in RESERVED

    def _delete(self, override: Override) -> None:
        if "=" in override.text:
            # `~backend=numpy` reads as "all but numpy", and would run numpy.
            problem = (
                f"~ deletes a whole key, as in ~{override.key}. "
                "To leave one value out, list the others or use matrix.exclude"
            )
            raise override.place.error(override.text, problem)
        key = override.key.removeprefix("matrix.").removeprefix("params.")
        if key == "exclude":
            self.exclude = []
        elif key in self.axes:
            del self.axes[key]
        else:
            try:
                self.benchmarks = without({"benchmarks": self.benchmarks}, key).get("benchmarks", {})
            except KeyError:
                raise override.place.error(override.text, f"{self.name} has no such key to delete") from None

    def _merge(self, data: dict[str, Any], origin: Place) -> None:
        def place(key: str) -> Place:
            found = self.places.get(key)
            return found if found and found.file == origin.file else origin

        def section(key: str) -> dict[str, Any]:
            if not isinstance(data.get(key), dict | None):
                raise place(key).error(key, "expected `name: value` lines, indented under it")
            return data.get(key) or {}

        for key, value in data.items():
            if root(key) in (*catalog.NAMES, "args"):
                values = [value] if key.startswith("args.") else versions.swept(key, value)
                self._give(key, values, place(key))
            elif key not in SECTIONS:
                raise place(key).error(key, _not_a_key(key))
        self.description = str(data.get("description") or self.description)
        self.benchmarks = merged(self.benchmarks, section("benchmarks"))
        for entry in section("benchmarks").values():
            if isinstance(entry, dict):
                self.mentioned |= mentions([entry, with_references(entry.get("inputs"))])
        for key, value in section("params").items():
            if key in self.axes and self.axes[key].section == "params":
                value = merged(self.axes[key].values[0], value)
            self._give(key, [value], place(f"params.{key}"), "params")
        for key, value in section("matrix").items():
            if key == "exclude":
                self.exclude = [] if value is None else listed(value)
                continue
            nested = _is_bundle(key, value, "matrix")
            for name, values in leaves({key: value}) if nested else [(key, value)]:
                self._give(name, [] if values is None else listed(values), place(f"matrix.{name}"), "matrix")

    def _give(self, key: str, values: list[Any], place: Place, section: str = "") -> None:
        if not values:
            raise place.error(key, "this axis is empty; give it a value or delete it")
        if len(values) == 1 and _is_bundle(key, values[0], section):
            for name, value in values[0].items():
                self._give(f"{key}.{name}", [value] if key == "args" else listed(value), place)
            return
        if root(key) in (*SECTIONS, "exclude", "benchmark", "experiment", "hydra"):
            raise place.error(key, RESERVED_NAMES.get(key, "mlbench uses this name itself; choose another"))
        self.mentioned |= mentions(values)
        if key != "args":
            # Setting `a` drops any earlier `a.b`.
            self.axes = {name: axis for name, axis in self.axes.items() if not name.startswith(f"{key}.")}
        self.axes[key] = Axis(tuple(values), place, "" if root(key) in RESERVED else section)


def _not_a_key(key: str) -> str:
    if key in ("name", "title"):
        return "an experiment takes its name from its file. To describe it, write `description:`"
    if key in (*registry.by_key(), "inputs", "variants", *claims.KEYS):
        return "this key belongs to a benchmark. Put it under `benchmarks:` and the benchmark's name"
    problem = hints.unknown_key("key", key, [*SECTIONS, "defaults", "args", *catalog.NAMES])
    return f"{problem} A name of your own goes under `params`."


def _is_bundle(key: str, value: Any, section: str) -> bool:
    """Whether it is a mapping that is short for its dotted keys, and not the value of an own name."""
    if not isinstance(value, dict) or key not in ("args", *catalog.GROUPS):
        return False
    all_known = all(f"{key}.{name}" in catalog.ROWS for name in value)
    return key in ("args", *RESERVED) or (section != "params" and all_known)
