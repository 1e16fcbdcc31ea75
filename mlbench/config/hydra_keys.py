"""What becomes of each key of Hydra's own config: it is applied, or the user is told why it is not."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, cast

from omegaconf import DictConfig, OmegaConf

from mlbench.config import overrides as words
from mlbench.config.hydra_loader import Layer
from mlbench.config.language.variables import ENV_SET
from mlbench.config.overrides import Override
from mlbench.config.reading.nested import leaves, under
from mlbench.config.reading.places import COMMAND_LINE, Place
from mlbench.errors import unknown


class Unapplied(NamedTuple):
    """A key that is refused with a warning. The sweep goes on, so that files with such keys keep working."""

    advice: str
    # The values that ask for what mlbench does anyway.
    harmless: tuple[Any, ...] = ()


FOLDERS = ("hydra.sweep.dir", "hydra.run.dir")
# These change the plan or its archive, which `resume` and `replay` cannot do.
OF_THE_PLAN = (*FOLDERS, ENV_SET, "hydra.sweeper.params")
APPLIED = (
    *OF_THE_PLAN,
    *("hydra.job.name", "hydra.job.env_copy", "hydra.job.config.override_dirname", "hydra.searchpath"),
    *("hydra.sweeper._target_", "hydra.sweeper.max_batch_size", "hydra.launcher._target_", "hydra.env"),
)
HAVE_DEFAULTS = (
    *("hydra.job.name", "hydra.job.env_copy", "hydra.job.config", "hydra.job.chdir"),
    *("hydra.mode", "hydra.verbose", "hydra.output_subdir", "hydra.searchpath"),
)
WITHOUT_LAUNCHER = {
    "hydra.launcher": Unapplied(
        "the basic launcher has no settings. Choose another launcher, as in hydra/launcher=joblib"
    ),
    "hydra.callbacks": Unapplied(
        "callbacks run only with a launcher. Add one, as in hydra/launcher=joblib, "
        "or put your code around mlbench.run() in Python",
        ({},),
    ),
}
_LOGS = "mlbench does not use Python's logging. What each case prints is in the archive's logs folder"
_HELP = Unapplied("mlbench has its own --help. To describe an experiment, use `description`")
_FILLED = Unapplied("Hydra fills this in itself, so it can only be read. Remove it")
UNAPPLIED = {
    "hydra.job.chdir": Unapplied(
        "your code runs in the working directory, and never in the archive. Remove this key, "
        "and give your code full paths for the files that it writes",
        (None, False),
    ),
    "hydra.mode": Unapplied("every run of mlbench is a sweep", (None, "MULTIRUN")),
    "hydra.sweep.subdir": Unapplied(
        "a sweep writes one archive, with no folder per job. Name its folder with out=FOLDER",
        ("${hydra.job.num}", "${hydra:job.num}", ".", ""),
    ),
    "hydra.output_subdir": Unapplied(
        "the archive keeps the config in plan.json. To print it, use --cfg job", (None, ".hydra")
    ),
    "hydra.verbose": Unapplied(_LOGS, (False, None, [])),
    **dict.fromkeys(("hydra.job_logging", "hydra.hydra_logging"), Unapplied(_LOGS)),
    **dict.fromkeys(("hydra.help", "hydra.hydra_help"), _HELP),
    **dict.fromkeys(("hydra.job.id", "hydra.job.num", "hydra.job.override_dirname"), _FILLED),
    **dict.fromkeys(("hydra.job.config_name", "hydra.runtime", "hydra.overrides"), _FILLED),
}


def is_hydras(override: Override) -> bool:
    return override.key.startswith(("hydra.", "hydra/"))


def _of_layer(layer: Layer) -> Iterator[tuple[str, Any, Place]]:
    node = under(layer.package, layer.document.data).get("hydra")
    for key, value in leaves(node if isinstance(node, dict) else {}, "hydra."):
        if key != f"{layer.package}.defaults":
            yield key, value, layer.document.place(key.removeprefix(f"{layer.package}."))


def written(layers: Sequence[Layer], overrides: Sequence[Override]) -> dict[str, Place]:
    """Where each key of the `hydra` node was last set. Composed values alone would not show that."""
    found = {key: place for layer in layers for key, _, place in _of_layer(layer)}
    for override in (each for each in overrides if each.key.startswith("hydra.")):
        if override.deletes:
            found = {key: place for key, place in found.items() if not section(key, [override.key])}
        for value in override.values:
            found |= {key: override.place for key, _ in leaves({override.key: value})}
    return found


def section(key: str, sections: Collection[str]) -> str | None:
    """The one of the dotted `sections` that holds the key."""
    return next((each for each in sections if f"{key}.".startswith(f"{each}.")), None)


class Node:
    """The composed `hydra` node, and where its keys were set."""

    def __init__(self, config: DictConfig, places: dict[str, Place]) -> None:
        self.values = {"hydra": cast(dict[str, Any], OmegaConf.to_container(config.hydra, enum_to_str=True))}
        self.places = places

    def get(self, key: str) -> Any:
        value: Any = self.values
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    @property
    def has_launcher(self) -> bool:
        return not str(self.get("hydra.launcher._target_") or ".BasicLauncher").endswith(".BasicLauncher")

    def check(self) -> Iterator[str]:
        """A warning for each key that is not applied. Another sweeper raises ConfigError."""
        if not str(self.get("hydra.sweeper._target_")).endswith(".BasicSweeper"):
            raise self.places.get("hydra.sweeper._target_", COMMAND_LINE).error(
                "hydra/sweeper",
                "mlbench runs every case of the matrix, so it takes no other sweeper. "
                "List the values to try, or search with `mlbench tune`",
            )
        size = self.get(key := "hydra.sweeper.max_batch_size")
        if self.has_launcher and size is not None and size < 0:
            raise self.places.get(key, COMMAND_LINE).error(key, f"give a number of jobs, or null, not {size}")
        applied = (*APPLIED, *(WITHOUT_LAUNCHER if self.has_launcher else ()))
        rules = UNAPPLIED | WITHOUT_LAUNCHER
        for key, place in self.places.items():
            if section(key, applied) or self.get(key) == {}:
                continue
            if not (found := section(key, rules)):
                yield f"{place}: {key} is not applied: {unknown('Hydra key', key, [*APPLIED, *rules])}"
            elif self.get(found) not in rules[found].harmless:
                yield f"{place}: {found} is not applied: {rules[found].advice}."

    def lost(self, layers: Sequence[Layer]) -> Iterator[str]:
        """Warnings. Hydra merges the files of its own groups first, and its defaults over them."""
        for layer in (each for each in layers if each.name.startswith("hydra/")):
            for key, value, place in _of_layer(layer):
                if self.places.get(key) == place and section(key, HAVE_DEFAULTS) and self.get(key) != value:
                    yield f"{place}: {key} is not applied: Hydra's default wins. Set it in an experiment."

    def implied(self) -> Iterator[Override]:
        """The overrides that it stands for: its sweeper's params, and its folder as `out`."""
        for key, value in leaves(self.get("hydra.sweeper.params") or {}):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield words.parse(f"{key}={text}", self.places.get(f"hydra.sweeper.params.{key}", COMMAND_LINE))
        given = [key for key in FOLDERS if key in self.places]
        for key in sorted(given, key=lambda key: self.places[key] != COMMAND_LINE)[:1]:
            yield Override("out", (self.get(key),), place=self.places[key])

    def env_set(self, overrides: Sequence[Override]) -> dict[str, Any]:
        """`hydra.job.env_set` as it was written."""
        # Hydra has made text of the command line's numbers and switches in its own way.
        typed: dict[str, Any] = {}
        for override in overrides:
            for text in override.as_text:
                typed |= leaves(under(override.key, text))
        found = {
            name: typed.get(f"{ENV_SET}.{name}", text) for name, text in (self.get(ENV_SET) or {}).items()
        }
        # Workers inherit what `env_copy` names, which may be secret, and what a launcher sets for each job.
        inherited = [name for name, text in found.items() if self.has_launcher and "${hydra" in str(text)]
        inherited += self.get("hydra.job.env_copy") or ()
        return {name: text for name, text in found.items() if name not in inherited}
