"""From overrides to experiments: one composition for each choice of config groups."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mlbench.config import hydra_keys, shorthand
from mlbench.config import overrides as words
from mlbench.config.experiment import SECTIONS, Experiment
from mlbench.config.hydra_keys import is_hydras
from mlbench.config.hydra_loader import HydraLoader, Launcher
from mlbench.config.language import hints, settings
from mlbench.config.language.hydra_values import HydraValues
from mlbench.config.library import PRIMARY, Library, stem
from mlbench.config.overrides import Override
from mlbench.config.reading.nested import leaves, listed, root
from mlbench.config.reading.places import COMMAND_LINE, Place
from mlbench.config.subjects import subject
from mlbench.core import backends, catalog
from mlbench.errors import ConfigError, Invalid, unknown
from mlbench.settings import RESERVED

# Each composition asks Hydra for a defaults list, which takes tens of milliseconds.
MOST_COMPOSITIONS = 500
BENCHMARKS = "benchmarks"
# The name of an experiment whose benchmarks are all given on the command line.
UNNAMED = "adhoc"
SEARCH_PATH = "hydra.searchpath"


@dataclass(frozen=True)
class Composition:
    experiment: Experiment
    # The overrides that compose its `hydra` node.
    hydra_overrides: tuple[str, ...]
    launcher: Launcher | None
    warnings: tuple[str, ...]


class Configs:
    """The experiments and presets that one command can see."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.hydra = HydraLoader(library)
        self._presets: dict[tuple[str, str], dict[str, Any]] = {}
        # See `HydraValues`.
        self._typed: list[str] = []
        self._cache = OmegaConf.create()

    def compose(self, texts: Sequence[str]) -> list[Composition]:
        self._typed = [text for text in texts if not subject(text)]
        if folders := self._search_path():
            self.library.search_also(folders)
            self.hydra = HydraLoader(self.library)
        if self.library.inline:
            overrides = [words.parse(text) for text in texts]
        else:
            self.library.inline, overrides = shorthand.expand(texts, self._backend_of)
        if inline := self.library.inline:
            for other in (each for each in overrides if each.key == "experiment"):
                raise other.place.error(
                    other.text, "this command also names a model or a function to measure; run the two apart"
                )
            overrides.insert(0, Override("experiment", (inline.name,), "+"))
        warnings = [*_replaced_mappings(overrides)]
        for override in [each for each in overrides if self._lacks_hydra_group(each)]:
            overrides.remove(override)
            warnings.append(f"{override.text} is not applied: that group has no configs in conf/hydra.")
        found = self._compose(self._last_of_each(overrides))
        return [replace(each, warnings=(*warnings, *each.warnings)) for each in found]

    def _lacks_hydra_group(self, override: Override) -> bool:
        """Hydra would take `+hydra/NAME=x` for a new key of the job's config."""
        group = override.key.partition("@")[0]
        return group.startswith("hydra/") and not self.hydra.loader.get_group_options(group)

    def rerun(self, texts: Sequence[str]) -> tuple[Launcher | None, list[str]]:
        """The launcher for a plan that exists, and a warning for each override that asks for more."""
        (composition,) = self.compose(texts)
        warnings = list(composition.warnings)
        for override in map(words.parse, texts):
            if hydra_keys.section(override.key, hydra_keys.OF_THE_PLAN):
                problem = "an archive's plan is fixed, and only out=DIR names its folder"
                warnings.append(f"{override.place}: {override.key} is not applied: {problem}.")
        return composition.launcher, warnings

    def preset(self, group: str, name: str) -> dict[str, Any]:
        """The checked settings, by dotted key, that `group=name` stands for."""
        if (group, name) not in self._presets:
            self._presets[group, name] = self._preset(group, name)
        return self._presets[group, name]

    def options(self, group: str) -> list[str]:
        names = self.library.options(group)
        return list(dict.fromkeys([*backends.registered(), *names])) if group == "backend" else names

    def _search_path(self) -> list[str]:
        """As in Hydra, only the command line and the primary config can set it."""
        primary = self.library.find(PRIMARY)
        found = [
            value
            for key, value in leaves(self.library.read(primary).data if primary else {})
            if key == SEARCH_PATH
        ]
        for text in (text for text in self._typed if text.lstrip("+").startswith(f"{SEARCH_PATH}=")):
            found += words.parse(text).values
        try:
            return [str(entry) for value in found[-1:] if value for entry in OmegaConf.create(listed(value))]
        except OmegaConfBaseException as error:
            raise ConfigError(f"{SEARCH_PATH}: {str(error).splitlines()[0]}") from error

    def _backend_of(self, name: str) -> str:
        try:
            return self.preset("backend", settings.backend_name(name) or name)["backend"]
        except Invalid as invalid:
            raise COMMAND_LINE.error(invalid.key, invalid.problem) from invalid

    def _preset(self, group: str, name: str) -> dict[str, Any]:
        path = self.library.find(f"{group}/{name}")
        # A group's `default` preset starts from the table, and needs no file.
        found = catalog.members(group) if name == "default" else {}
        if path is None:
            if found:
                return found
            if group == "backend" and name in backends.registered():
                return {"backend": name}
            raise Invalid(group, hints.unknown_value(group, name, self.options(group)))
        documents = [self.library.read(path)]
        if "defaults" in documents[0].data:
            documents = [layer.document for layer in self.hydra.layers([], f"{group}/{name}")[0]]
        found |= {"backend": name} if group == "backend" else {}
        for document in documents:
            data = {key: value for key, value in document.data.items() if key != "defaults"}
            for written, value in leaves(data, whole=["compile_options"]):
                key = written if group in ("backend", root(written)) else f"{group}.{written}"
                try:
                    if group == "backend" and not settings.is_of_contenders(key):
                        raise Invalid(key, unknown("contender setting", key, catalog.CONTENDER))
                    found[key] = settings.checked(key, value)
                except Invalid as invalid:
                    raise document.place(written).error(written, invalid.problem) from invalid
        if group == "backend":
            backend = settings.backend_name(found["backend"])
            if backend is None:
                raise Place(path).error(
                    "backend", unknown("backend", found["backend"], backends.registered())
                )
            found["backend"] = backend
        return found

    def _last_of_each(self, overrides: list[Override]) -> list[Override]:
        """As in Hydra, a key's last override wins, except that all named experiments and benchmarks run."""
        last: dict[str, Override] = {}
        earlier: list[Override] = []
        for override in map(self._unglobbed, overrides):
            if (previous := last.get(override.key)) and _has_mapping(override):
                if is_hydras(override) or (previous.deletes and root(override.key) in SECTIONS):
                    earlier.append(previous)
                elif override.key == BENCHMARKS and _has_mapping(previous):
                    override = _merged(previous, override)
            if override.key == "experiment":
                before = last["experiment"].values if "experiment" in last else ()
                names = [stem(str(name)) for value in override.values for name in listed(value)]
                override = replace(override, values=tuple(dict.fromkeys([*before, *names])), prefix="+")
            last[override.key] = override
        # A group is applied before its own keys, so `measure.seconds=2 measure=quick` keeps the 2.
        return sorted([*earlier, *last.values()], key=lambda override: override.key.count("."))

    def _unglobbed(self, override: Override) -> Override:
        if override.glob is None:
            return override
        if override.key == "only":
            raise override.place.error("only", "write the glob by itself, as in only='conv*'")
        options = [name for name in self.options(override.key) if name != catalog.ALL]
        if not (found := override.glob.filter(options)):
            raise override.place.error(override.text, f"no file in conf/{override.key} matches this glob")
        return replace(override, values=tuple(found), glob=None)

    def _compose(self, overrides: list[Override]) -> Iterator[Composition]:
        """A sweep over a config group, or over a section of the file, composes once for each value."""
        outer = [each for each in overrides if self._is_group(each) or root(each.key) in SECTIONS]
        swept = [each for each in outer if len(each.values) > 1]
        if (count := math.prod(len(each.values) for each in swept)) > MOST_COMPOSITIONS:
            problem = (
                f"these sweeps make {count:,} versions of the experiment, "
                f"over the limit of {MOST_COMPOSITIONS}. "
                "Sweep a name of your own in the matrix instead"
            )
            raise swept[0].place.error(", ".join(each.key for each in swept), problem)
        for values in itertools.product(*(each.values for each in swept)):
            chosen = {each.key: value for each, value in zip(swept, values, strict=True)}
            single = [replace(o, values=(chosen[o.key],)) if o.key in chosen else o for o in overrides]
            for composition in self._compose_one(single):
                composition.experiment.choices |= {k: v for k, v in chosen.items() if k != "experiment"}
                yield composition

    def _is_group(self, override: Override) -> bool:
        """Whether an override may pick a config file. A bare `model=x` could also be an own name."""
        group = override.key.partition("@")[0]
        if group == "experiment":
            return True
        is_setting = root(group) in (*RESERVED, *catalog.GROUPS)
        if is_setting or is_hydras(override) or not self.library.has_group(group):
            return False
        options = self.options(group)
        return all(name in options for value in override.values for name in listed(value))

    def _compose_one(self, overrides: list[Override]) -> Iterator[Composition]:
        for override in filter(is_hydras, overrides):
            if len(override.values) > 1:
                raise override.place.error(
                    override.key, "Hydra's own settings take one value; run mlbench once for each"
                )
        groups = [each for each in overrides if self._is_group(each)]
        hydras = [each for each in overrides if is_hydras(each)]
        added = [each for each in groups if each.prefix == "+"]
        hydra_groups = [each.text for each in hydras if "/" in each.key]
        layers, chosen = self.hydra.layers([*map(self._choice, added), *hydra_groups])
        # Another project's ./conf may have a group that is named like one of the experiment's own names.
        groups = [each for each in groups if each in added or each.key in chosen]
        choices = [self._choice(each) for each in groups]
        if groups != added:
            layers, chosen = self.hydra.layers([*choices, *hydra_groups])

        hydra_overrides = (*choices, *(each.text for each in hydras))
        rest = [each for each in overrides if each not in groups and each not in hydras]
        compose = functools.cache(lambda: self.hydra.hydra_config(hydra_overrides))
        launcher, env_set, warnings = None, {}, []
        places = hydra_keys.written(layers, hydras)
        if hydras or places:
            node = hydra_keys.Node(compose(), places)
            warnings = [*node.check(), *node.lost(layers)]
            given = {each.key for each in overrides}
            if implied := [each for each in node.implied() if each.key not in given]:
                yield from self._compose(self._last_of_each([*implied, *overrides]))
                return
            launcher = Launcher(compose(), self.hydra.loader, tuple(choices)) if node.has_launcher else None
            env_set = node.env_set(hydras)

        name = chosen.get("experiment") or UNNAMED
        path = self.library.find(f"experiment/{name}")
        own: dict[str, Any] = {}
        values = HydraValues(compose, self._typed, own, self._cache)
        experiment = Experiment(name, values, Place(path), env_set=env_set)
        for layer in layers:
            experiment.add(layer)
        for override in rest:
            experiment.apply(override)
        own |= {key: axis.values for key, axis in experiment.axes.items() if key in (*catalog.PRESETS, "out")}
        yield Composition(experiment, hydra_overrides, launcher, tuple(warnings))

    def _choice(self, override: Override) -> str:
        if override.deletes:
            return override.text
        if not override.values:
            raise override.place.error(override.key, "name one, as in +experiment=conv_sweep")
        (option,) = override.values
        if override.key == "experiment" and not self.library.find(f"experiment/{option}"):
            options = [*self.options("experiment"), *self.hydra.loader.get_group_options("experiment")]
            if option not in options:
                problem = unknown("experiment", option, options)
                hint = "`mlbench list` shows them all. Your own go in ./conf/experiment/."
                raise override.place.error("experiment", f"{problem} {hint}")
        return words.choice(override.prefix, override.key, option)


def _has_mapping(override: Override) -> bool:
    return any(isinstance(value, dict) for value in override.values)


def _replaced_mappings(overrides: Sequence[Override]) -> Iterator[str]:
    """Warnings, since Hydra would merge them."""
    keys = Counter(each.key for each in overrides if _has_mapping(each) and not is_hydras(each))
    for key, count in keys.items():
        if count > 1 and key != BENCHMARKS:
            yield f"{key} is given {count} times, and only the last counts. To have all, write one mapping."


def _merged(first: Override, second: Override) -> Override:
    """Each value of one with each of the other, as Hydra's sweeper would pair them."""
    if (count := len(first.values) * len(second.values)) > MOST_COMPOSITIONS:
        problem = (
            f"its sweeps make {count:,} combinations, over the limit of {MOST_COMPOSITIONS}; use the matrix"
        )
        raise second.place.error(second.key, problem)

    def paired(ours: Sequence[Any], theirs: Sequence[Any]) -> tuple[Any, ...]:
        both = itertools.product(ours, theirs)
        found = (a | b if isinstance(a, dict) and isinstance(b, dict) else b for a, b in both)
        return tuple({repr(value): value for value in found}.values())

    return replace(
        second, values=paired(first.values, second.values), as_text=paired(first.as_text, second.as_text)
    )
