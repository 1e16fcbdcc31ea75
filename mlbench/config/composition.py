"""From overrides to experiments: one composition for each choice of config groups."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from mlbench.config import overrides as words
from mlbench.config import shorthand
from mlbench.config.experiment import SECTIONS, Experiment
from mlbench.config.hydra_loader import HydraLoader, Launcher, Layer
from mlbench.config.language import settings
from mlbench.config.language.variables import ENV_SET
from mlbench.config.library import Library, stem
from mlbench.config.overrides import Override
from mlbench.config.reading.nested import leaves, listed, root, under
from mlbench.config.reading.places import COMMAND_LINE, Place
from mlbench.core import backends, catalog
from mlbench.errors import ConfigError, Invalid, unknown
from mlbench.settings import RESERVED

# Each composition asks Hydra for a defaults list, which takes tens of milliseconds.
MOST_COMPOSITIONS = 500
# The name of an experiment whose benchmarks are all given on the command line.
UNNAMED = "adhoc"
HYDRAS_FOLDERS = ("hydra.sweep.dir", "hydra.run.dir")


@dataclass(frozen=True)
class Composition:
    experiment: Experiment
    # The overrides that compose its `hydra` node.
    hydra_overrides: tuple[str, ...]
    launcher: Launcher | None


class Configs:
    """The experiments and presets that one command can see."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.hydra = HydraLoader(library)
        self._presets: dict[tuple[str, str], dict[str, Any]] = {}

    def compose(self, texts: Sequence[str]) -> list[Composition]:
        if self.library.inline:
            overrides = [words.parse(text) for text in texts]
        else:
            self.library.inline, overrides = shorthand.expand(texts, self._backend_of)
        if inline := self.library.inline:
            for other in (each for each in overrides if each.key == "experiment"):
                raise other.place.error(
                    other.text, f"{inline.name} is the experiment here; run the two apart"
                )
            overrides.insert(0, Override("experiment", (inline.name,), "+"))
        return list(self._compose(self._last_of_each(overrides)))

    def preset(self, group: str, name: str) -> dict[str, Any]:
        """The checked settings, by dotted key, that `group=name` stands for."""
        if (group, name) not in self._presets:
            self._presets[group, name] = self._preset(group, name)
        return self._presets[group, name]

    def options(self, group: str) -> list[str]:
        names = self.library.options(group)
        return list(dict.fromkeys([*backends.registered(), *names])) if group == "backend" else names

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
            raise Invalid(group, unknown(group, name, self.options(group)))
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
        """As in Hydra, a key's last override wins, except that every experiment that is named runs."""
        last: dict[str, Override] = {}
        for override in map(self._unglobbed, overrides):
            if override.key == "experiment":
                before = last["experiment"].values if "experiment" in last else ()
                names = [stem(str(name)) for value in override.values for name in listed(value)]
                override = replace(override, values=tuple(dict.fromkeys([*before, *names])), prefix="+")
            last[override.key] = override
        # A group is applied before its own keys, so `measure.seconds=2 measure=quick` keeps the 2.
        return sorted(last.values(), key=lambda override: override.key.count("."))

    def _unglobbed(self, override: Override) -> Override:
        if override.glob is None:
            return override
        if override.key == "only":
            raise override.place.error("only", "write the glob by itself, as in only='conv*'")
        options = [name for name in self.options(override.key) if name != catalog.ALL]
        if not (found := override.glob.filter(options)):
            raise override.place.error(override.text, f"no config of the group {override.key} matches")
        return replace(override, values=tuple(found), glob=None)

    def _compose(self, overrides: list[Override]) -> Iterator[Composition]:
        """A sweep over a config group, or over a section of the file, composes once for each value."""
        outer = [each for each in overrides if self._is_group(each) or root(each.key) in SECTIONS]
        swept = [each for each in outer if len(each.values) > 1]
        if (count := math.prod(len(each.values) for each in swept)) > MOST_COMPOSITIONS:
            problem = f"{count:,} compositions are over the limit of {MOST_COMPOSITIONS}; use a matrix axis"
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
        if is_setting or _is_hydras(override) or not self.library.has_group(group):
            return False
        options = self.options(group)
        return all(name in options for value in override.values for name in listed(value))

    def _compose_one(self, overrides: list[Override]) -> Iterator[Composition]:
        for override in filter(_is_hydras, overrides):
            if len(override.values) > 1:
                raise override.place.error(override.key, "Hydra's own settings take one value")
        groups = [each for each in overrides if self._is_group(each)]
        hydras = [each for each in overrides if _is_hydras(each)]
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
        launcher, env_set = None, {}
        picked = any(chosen.get(f"hydra/{part}") != "basic" for part in ("launcher", "sweeper"))
        if hydras or picked or any("hydra" in layer.document.data for layer in layers):
            config = self.hydra.hydra_config(hydra_overrides)
            given = {each.key for each in overrides}
            implied = [each for each in _implied(config, layers, hydras) if each.key not in given]
            if implied:
                yield from self._compose(self._last_of_each([*implied, *overrides]))
                return
            if chosen.get("hydra/launcher") != "basic":
                launcher = Launcher(config, self.hydra.loader, tuple(choices))
            env_set = _env_set(config, hydras, launched=launcher is not None)

        name = chosen.get("experiment") or UNNAMED
        path = self.library.find(f"experiment/{name}")
        experiment = Experiment(name, Place(path), env_set=env_set)
        for layer in layers:
            experiment.add(layer)
        for override in rest:
            experiment.apply(override)
        yield Composition(experiment, hydra_overrides, launcher)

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


def _is_hydras(override: Override) -> bool:
    return override.key.startswith(("hydra.", "hydra/"))


def _env_set(config: DictConfig, hydras: list[Override], launched: bool) -> dict[str, Any]:
    """`hydra.job.env_set` as it was written."""
    job = cast(dict[str, Any], OmegaConf.to_container(config.hydra.job))
    # Hydra has made text of the command line's numbers and switches in its own way.
    typed: dict[str, Any] = {}
    for override in hydras:
        for text in override.as_text:
            typed |= leaves(under(override.key, text))
    found = {name: typed.get(f"{ENV_SET}.{name}", text) for name, text in job["env_set"].items()}
    # Workers inherit what `env_copy` names, which may be secret, and what a launcher sets for each job.
    inherited = {name for name, text in found.items() if launched and "${hydra" in str(text)}
    return {name: text for name, text in found.items() if name not in (*inherited, *job["env_copy"])}


def _implied(config: DictConfig, layers: list[Layer], hydras: list[Override]) -> Iterator[Override]:
    """The overrides that the `hydra` node stands for: its sweeper's params, and its folder as `out`."""
    node = cast(dict[str, Any], OmegaConf.to_container(config.hydra))
    if not node["sweeper"]["_target_"].endswith(".BasicSweeper"):
        raise ConfigError(
            "hydra/sweeper: mlbench runs every case of the matrix, so it takes no other sweeper"
        )
    written: dict[str, Place] = {}
    for layer in layers:
        for key, _ in leaves({"hydra": layer.document.data.get("hydra")}):
            written[key] = layer.document.place(key)
    written |= {each.key: COMMAND_LINE for each in hydras}
    for key, value in leaves(node["sweeper"].get("params") or {}):
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield words.parse(f"{key}={text}", written.get(f"hydra.sweeper.params.{key}", COMMAND_LINE))
    for key in HYDRAS_FOLDERS:
        if key in written:
            yield Override("out", (node[key.split(".")[1]]["dir"],), place=written[key])
            break
