"""Hydra's part in planning: the search path, the defaults lists, its own `hydra` node and its launchers.

Hydra says which files make up an experiment, and in what order. Their contents stay plain data,
because OmegaConf takes seconds over a large matrix and forgets which line a value came from.
No other module uses a private name of Hydra's.
"""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus, setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mlbench.config.library import PRIMARY, SHIPPED, SUFFIXES, Library, find, stem
from mlbench.config.reading.documents import Document
from mlbench.config.reading.nested import listed, merged, root
from mlbench.core import catalog
from mlbench.errors import ConfigError

# A file of these groups sets top-level keys, whether or not it has the `@package` line.
GLOBAL_GROUPS = ("experiment/", "backend/")
# Hydra's own files that ask for nothing but what mlbench does anyway.
STOCK = re.compile(r"hydra/(config|\w+/(default|basic)|\w+_logging/(none|disabled))")
HYDRA_KEYS = ("defaults", "hydra")
# Under any primary config. Hydra cannot add a key to the sweeper's params while they are null.
HYDRA_NODE = {"hydra": {"job": {"name": PRIMARY}, "sweeper": {"params": {}}}}


def _read(library: Library, path: Path) -> Document:
    """The shipped primary config gets every setting's default, and each group's `default` preset."""
    document = library.read(path)
    if path != SHIPPED / f"{PRIMARY}.yaml":
        return document
    groups = [group for group in catalog.GROUPS if library.find(f"{group}/default")]
    values = {key: value for key, value in catalog.DEFAULTS.items() if root(key) not in ("backend", *groups)}
    defaults = [*document.data["defaults"], *({group: "default"} for group in groups)]
    return replace(document, data={"defaults": defaults, **values})


class Source(ConfigSource):
    """One of our config folders. Hydra sees only the keys that are meant for it."""

    # The loader's, so that each file is read once. Hydra makes further sources for `hydra.searchpath`.
    library: Library | None = None

    @staticmethod
    def scheme() -> str:
        return "mlbench"

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._find(config_path)
        assert path, "Hydra asks is_config first"
        document = _read(self.library or Library(), path)
        data = document.data
        if not (config_path.startswith("hydra/") or root(document.package or "") == "hydra"):
            data = {key: data[key] for key in HYDRA_KEYS if key in data}
        if config_path == PRIMARY:
            data = merged(HYDRA_NODE, data)
        package = document.package or ("_global_" if config_path.startswith(GLOBAL_GROUPS) else None)
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(data), {"package": package})

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._find(config_path) is not None

    def _find(self, config_path: str) -> Path | None:
        folder = Path(self.path)
        return self.library.find(config_path, [folder]) if self.library else find(folder, config_path)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names = set()
        for path in Path(self.path, config_path).iterdir():
            if path.is_dir() and results_filter != ObjectType.CONFIG:
                names.add(path.name)
            elif path.name.endswith(SUFFIXES) and results_filter != ObjectType.GROUP:
                names.add(stem(path.name))
        return sorted(names)


@dataclass(frozen=True)
class Layer:
    """One entry of the defaults list."""

    # Such as `experiment/conv_sweep`.
    name: str
    # The dotted key that its contents go under.
    package: str
    document: Document


@dataclass(frozen=True)
class Launcher:
    """One of Hydra's stock launchers, as the overrides configured it."""

    # It holds the `hydra` node only.
    config: DictConfig
    loader: ConfigLoaderImpl
    # The choices of experiment and other groups. An experiment may pick the launcher, so each job needs them.
    choices: tuple[str, ...]

    def launch(self, task: Callable[[Any], None], jobs: int, folder: Path) -> list[Exception]:
        """Run Hydra's task function in so many jobs, and return what those that failed raised."""
        # The archive is the record of the sweep, so Hydra's own logs and config copies are turned off.
        quiet = ["hydra/hydra_logging=none", "hydra/job_logging=none", "hydra.output_subdir=null"]
        escaped = re.sub(r"('|\$\{)", r"\\\1", folder.as_posix())
        overrides = [*self.choices, *quiet, f"hydra.sweep.dir='{escaped}'", "hydra.job.chdir=false"]
        with hydra_version():
            config = self.loader.load_sweep_config(self.config, overrides)
            context = HydraContext(config_loader=self.loader, callbacks=Callbacks(config))
            stock = Plugins.instance().instantiate_launcher(context, task, config)
            context.callbacks.on_multirun_start(config=config, config_name=PRIMARY)
            returns = stock.launch([list(self.choices)] * jobs, initial_job_idx=0)
            context.callbacks.on_multirun_end(config=config, config_name=PRIMARY)
        # A failed job's public `return_value` prints to stderr and raises.
        return [done._return_value for done in returns if done.status != JobStatus.COMPLETED]


def sweep_values(override: Override) -> list[Any]:
    return [Override._convert_value(item) for item in override.sweep_iterator()]


@contextlib.contextmanager
def hydra_version() -> Iterator[None]:
    """Hydra 1.3's behaviour within the block. Another app in this process may have chosen otherwise."""
    state = version.VersionBase.instance()
    before = state.version_base
    version.setbase("1.3")
    try:
        yield
    finally:
        state.version_base = before


class HydraLoader:
    def __init__(self, library: Library) -> None:
        self.library = library
        # Hydra's resolvers, such as `now`. Registering them again would replace another app's own.
        if not any(map(OmegaConf.has_resolver, ("now", "hydra", "python_version"))):
            setup_globals()
        search_path = create_config_search_path(None)
        SourcesRegistry.instance().register(Source)
        for folder in reversed(library.folders):
            search_path.append(PRIMARY, f"{Source.scheme()}://{folder}", SearchPathQuery("hydra"))
        self.loader = ConfigLoaderImpl(search_path)
        for source in self.loader.get_sources():
            if isinstance(source, Source):
                source.library = library

    def layers(self, choices: Sequence[str], name: str = PRIMARY) -> tuple[list[Layer], dict[str, Any]]:
        """The configs to merge, in order, and the option that each group ended up with."""
        with self._errors():
            defaults = self.loader.compute_defaults_list(name, list(choices), RunMode.RUN)
            layers = [
                Layer(entry.config_path, entry.package or "", self._document(entry.config_path))
                for entry in defaults.defaults
                if entry.config_path and not STOCK.fullmatch(entry.config_path)
            ]
        return layers, dict(defaults.overrides.known_choices)

    def hydra_config(self, overrides: Sequence[str]) -> DictConfig:
        with self._errors():
            try:
                return self.loader.load_configuration(PRIMARY, list(overrides), RunMode.RUN)
            except KeyError as error:
                # Hydra looks each of these names up in os.environ.
                problem = f"the variable {error} is not set; export it, or take it off the list"
                raise ConfigError(f"{self._suspects()}hydra.job.env_copy: {problem}") from error

    def _document(self, name: str) -> Document:
        if path := self.library.find(name):
            return _read(self.library, path)
        # It comes from a search path plugin or from Hydra's config store.
        found = ConfigRepository(self.loader.get_search_path()).load_config(name)
        if found is None:
            raise ConfigError(
                f"{name} is in no folder that mlbench can read; name its folder with --config-dir"
            )
        return Document(Path(found.path, name), cast(Any, OmegaConf.to_container(found.config)), {})

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with hydra_version():
                yield
        except RecursionError as error:
            raise ConfigError(
                f"{self._suspects()}the defaults lists include each other in a cycle; remove one entry"
            ) from error
        # Hydra reports a malformed defaults list with a ValueError.
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            message = (str(error) or str(error.__cause__)).partition("Config search path:")[0].strip()
            if message.startswith("Error merging") and error.__cause__:
                message += f": {str(error.__cause__).splitlines()[0]}"
            self._check_groups(message)
            raise ConfigError(f"{self._suspects()}{message.expandtabs(2)}") from error

    def _check_groups(self, message: str) -> None:
        """Say what to write, if Hydra's message is about a group that a defaults list names wrongly."""
        for document in map(self.library.read, self.library.users_files()):
            entries = listed(document.data.get("defaults")) if document.path.stem != PRIMARY else []
            for written, option in (
                item for each in entries if isinstance(each, dict) for item in each.items()
            ):
                group = written.rpartition(" ")[2].lstrip("/")
                if group not in message or written.startswith("override /"):
                    continue
                if group in catalog.PRESETS:
                    advice = f"Remove it, and write `{group}: {catalog.typed(option)}` at the top of the file"
                elif group.startswith("hydra/"):
                    advice = f"Write `override /{group}: {option}`"
                elif "/" not in written and self.library.find(f"{group}/{option}"):
                    advice = f"Write `/{group}: {option}`, since that folder is not beside this file"
                else:
                    continue
                raise document.place("defaults").error(
                    "defaults", f"`{written}` does not work here. {advice}"
                )

    def _suspects(self) -> str:
        """Where the user's files have a `defaults` or `hydra` key. Hydra's messages name no file or line."""
        documents = [self.library.read(path) for path in self.library.users_files()]
        places = [each.place(key) for each in documents for key in HYDRA_KEYS if key in each.data]
        return "".join(f"{place}: " for place in places)
