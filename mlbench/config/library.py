"""The config folders, in the order in which they are searched. Nothing here needs Hydra."""

import functools
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

from mlbench.config.inline import Inline
from mlbench.config.reading import documents
from mlbench.config.reading.documents import Document
from mlbench.core import backends
from mlbench.errors import ConfigError

PRIMARY = "mlbench"
SUFFIXES = (".yaml", ".yml", ".YAML", ".YML")

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the configs inside the package; a checkout keeps them beside it.
SHIPPED = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def stem(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(SUFFIXES) else name


def find(folder: Path, name: str) -> Path | None:
    """The file of config `name`, such as `experiment/mine`, in one folder."""
    found = [path for suffix in SUFFIXES if (path := folder / (stem(name) + suffix)).is_file()]
    for other in found[1:]:
        if not other.samefile(found[0]):
            raise ConfigError(f"both {found[0]} and {other} exist; delete or rename one")
    return found[0] if found else None


@functools.cache
def shipped_folders() -> list[Path]:
    """mlbench's own configs, and those in the plugins' packages."""
    return [SHIPPED, *(package.resolve() / "conf" for package in backends.packages().values())]


def is_shipped(path: Path) -> bool:
    return any(map(path.resolve().is_relative_to, shipped_folders()))


def _folders(entry: str) -> list[Path]:
    """Those of a `file://` or `pkg://` entry. A package is found without importing it."""
    if not entry.startswith("pkg://"):
        return [Path(entry.removeprefix("file://"))]
    top, *parts = entry.removeprefix("pkg://").replace("/", ".").split(".")
    spec = importlib.util.find_spec(top) if top.isidentifier() else None
    return [Path(folder, *parts) for folder in (spec and spec.submodule_search_locations) or ()]


class Library:
    """The configs that one command can see. Each file is read once."""

    def __init__(self, config_dirs: Sequence[Path] = (), inline: Inline | None = None) -> None:
        self._given = given = [Path(os.path.expanduser(folder)).absolute() for folder in config_dirs]
        for folder in given:
            if not folder.is_dir():
                raise ConfigError(f"--config-dir: there is no folder {folder}")
        folders = dict.fromkeys([*given, Path.cwd() / "conf", *shipped_folders()])
        self.folders = [folder for folder in folders if folder.is_dir()]
        self.documents: dict[Path, Document] = {}
        self.inline = inline

    def search_also(self, entries: Sequence[str]) -> None:
        """Add the folders of `hydra.searchpath`, last. Hydra itself warns of one that is not there."""
        found = (folder.absolute() for entry in entries for folder in _folders(entry) if folder.is_dir())
        self.folders = list(dict.fromkeys([*self.folders, *found]))

    def __deepcopy__(self, memo: object) -> "Library":
        """Hydra deep-copies its sources for each composition. They must share one cache of files."""
        return self

    def find(self, name: str, folders: Sequence[Path] = ()) -> Path | None:
        if self.inline and stem(name) == self.inline.config:
            return self.inline.document.path
        return next(filter(None, (find(folder, name) for folder in folders or self.folders)), None)

    def read(self, path: Path) -> Document:
        if self.inline and path == self.inline.document.path:
            return self.inline.document
        if path not in self.documents:
            self.documents[path] = documents.read(path)
        return self.documents[path]

    def has_group(self, group: str) -> bool:
        return any((folder / group).is_dir() for folder in self.folders)

    def shipped_groups(self) -> list[str]:
        return [path.name for folder in shipped_folders() for path in sorted(folder.glob("*/"))]

    def options(self, group: str) -> list[str]:
        """The names of a group's configs, with those in its subfolders."""
        names = {
            stem(path.relative_to(folder / group).as_posix())
            for folder in self.folders
            for path in (folder / group).rglob("*")
            if path.name.endswith(SUFFIXES) and not path.name.startswith(".") and path.is_file()
        }
        return sorted(names)

    def users_files(self) -> tuple[Path, ...]:
        """What `--config-dir` names is theirs, even inside a plugin's package."""
        given = {path for path in self.documents if any(map(path.is_relative_to, self._given))}
        return tuple(path for path in self.documents if path in given or not is_shipped(path))
