"""Which copy of a package the user's code gets, the working directory's or the installed one."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import re
import symtable
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, Iterable

INSTALLED = ("site-packages", "dist-packages")
# Windows keeps the standard library's compiled modules apart.
_FOLDERS = (os.path.dirname(os.__file__), os.path.join(sys.base_prefix, "DLLs"))
STANDARD = tuple(form + os.sep for folder in _FOLDERS for form in (folder, os.path.realpath(folder)))
# Of a larger file the rest counts by its size. A compiled library has its build id near its start.
MOST_HASHED = 1 << 20
# Enough files to tell whether two packages are versions of one.
MOST_READ = 200
# The functions and classes of a file. Unrelated scripts have a `main` in common.
DEFINITION = re.compile(rb"^(?:def|class) +(?!main\b)(\w+)", re.MULTILINE)
# How a module gets names that it does not spell out.
INDIRECT = re.compile(rb"import *\*|__getattr__|globals\(\)")


class Importer:
    """Made before the user's code is imported. On `sys.meta_path`, it makes installed copies come first."""

    def __init__(self) -> None:
        self._path = list(sys.path)
        self._before = {name.partition(".")[0] for name in list(sys.modules)}
        self._folders: set[str] = set()
        # The dotted names that the user's code takes from packages, such as `package.core.f`.
        self.uses: set[str] = set()

    def search_first(self, folder: str) -> None:
        self._folders.add(folder)
        sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]

    def prefer_installed(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return self.hidden(name) if path is None else None

    def hidden(self, name: str) -> ModuleSpec | None:
        """The installed version of a top-level package or module of which the user's folders have a copy."""
        # A script may extend the path itself. So may a library, to reach what it bundles.
        added = [
            e for e in sys.path if e in self._folders or not (e in self._path or in_site_packages(str(e)))
        ]
        local = PathFinder.find_spec(name, added)
        installed = local and self._installed(name)
        if not (local and installed) or _place(local) == _place(installed):
            return None
        return installed if _related(local, installed, self.uses) else None

    def is_installed(self, dotted: str) -> bool:
        top, *parts = dotted.split(".")
        spec = self._installed(top) if top.isidentifier() else None
        return spec is not None and _has(spec, parts)

    def _installed(self, name: str) -> ModuleSpec | None:
        """What the interpreter finds by itself. The finders of editable installs follow PathFinder."""
        for finder in list(sys.meta_path):
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            if spec := finder.find_spec(name, self._path if finder is PathFinder else None):
                if spec.submodule_search_locations is not None:
                    # A namespace package would look through sys.path again, and take in the local folder.
                    spec.submodule_search_locations = list(spec.submodule_search_locations)
                place = _place(spec)
                return spec if place and not _is_standard(str(place)) else None
        return None

    def brought_in(self) -> dict[str, dict[str, str]]:
        """See `Record.imports`."""
        return {
            name: {"path": str(place), "sha256": _digest(place, files)}
            for name, (place, files) in self._imported().items()
        }

    def shadowed(self) -> dict[str, Path]:
        """Where each package is installed, of which a copy with other contents was imported."""
        found = {}
        for name, (place, files) in self._imported().items():
            other = _place(self.hidden(name))
            if other and _digest(other, files) != _digest(place, files):
                found[name] = other
        return found

    def _imported(self) -> dict[str, tuple[Path, list[str]]]:
        """Each new top-level name's folder or file, and its imported files relative to that."""
        files: dict[str, set[Path]] = {}
        for name, module in list(sys.modules.items()):
            top = name.partition(".")[0]
            if top in self._before or top.startswith("mlbench_"):
                continue
            file = _facts(module).get("__file__")
            if isinstance(file, str) and not _is_standard(file):
                files.setdefault(top, set()).add(Path(file))
        found = {}
        for top in sorted(files):
            spec = _facts(sys.modules.get(top)).get("__spec__")
            # A compiled module may enter itself under a second name.
            if getattr(spec, "name", None) == top and (place := _place(spec)):
                found[top] = place, sorted(os.path.relpath(file.resolve(), place) for file in files[top])
        return found


@functools.lru_cache(maxsize=None)
def importer() -> Importer:
    """This process's own."""
    return Importer()


def _facts(module: object) -> dict[str, Any]:
    """A module's names, read so that a lazy one does not load."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def in_site_packages(path: str) -> bool:
    return any(part in path for part in INSTALLED)


def _is_standard(path: str) -> bool:
    return path.startswith(STANDARD) and not in_site_packages(path)


def _place(spec: ModuleSpec | None) -> Path | None:
    """A package's folder or a module's file."""
    if spec is None:
        return None
    folders = spec.submodule_search_locations
    if spec.has_location and spec.origin:
        file = Path(spec.origin).resolve()
        return file if folders is None else file.parent
    return next((Path(folder).resolve() for folder in folders or ()), None)


def _related(local: ModuleSpec, installed: ModuleSpec, uses: Iterable[str]) -> bool:
    """Whether two things of one name are versions of one project. Many share a name such as `utils`."""
    if (local.submodule_search_locations is None) != (installed.submodule_search_locations is None):
        return False
    named = [use.split(".")[1:] for use in uses if use.startswith(f"{local.name}.")]
    needed = [parts for parts in named if _has(local, parts)]
    if needed and all(_has(installed, parts) for parts in needed):
        return True
    # An older version may lack what is asked of it. It must then fail, and not run the newer one's code.
    # It is known by the files that both have: at least half of the definitions of one are in both.
    ours, theirs = _place(local), _place(installed)
    assert ours and theirs
    files = [file.relative_to(ours) for file in sorted(ours.rglob("*.py"))] if ours.is_dir() else [Path()]
    common = [file for file in files if (theirs / file).is_file()][:MOST_READ]
    here, there = _definitions(ours, common), _definitions(theirs, common)
    return 2 * len(here & there) >= min(len(here), len(there)) > 0


def _has(spec: ModuleSpec, parts: list[str]) -> bool:
    """Whether the parts of a dotted name lead to a module, or to a name in one. Nothing is run."""
    package = _place(spec)
    for part in parts:
        inner = PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
        if inner is None:
            if not (spec.origin and package):
                return False
            others = package.rglob("*") if INDIRECT.search(_head(Path(spec.origin))) else ()
            return any(_may_define(str(file), part) for file in itertools.chain([spec.origin], others))
        spec = inner
    return True


def _may_define(file: str, name: str) -> bool:
    """A compiled module cannot be read, so it gets the benefit of the doubt."""
    return name in _names(file) if file.endswith(".py") else file.endswith(tuple(EXTENSION_SUFFIXES))


@functools.lru_cache(maxsize=None)
def _names(file: str) -> set[str]:
    try:
        table = symtable.symtable(Path(file).read_text("utf-8-sig", "replace"), file, "exec")
    except (OSError, SyntaxError, ValueError):
        return set()
    return {each.get_name() for each in table.get_symbols() if each.is_assigned() or each.is_imported()}


def _definitions(place: Path, files: list[Path]) -> set[tuple[Path, bytes]]:
    return {(file, name) for file in files for name in DEFINITION.findall(_head(place / file))}


def _head(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(MOST_HASHED) + b"\n%d" % os.fstat(stream.fileno()).st_size
    except OSError:
        return b""


def _digest(place: Path, files: list[str]) -> str:
    digest = hashlib.sha256()
    for name in files:
        digest.update(os.fsencode(name) + b"\0" + _head(place / name))
    return digest.hexdigest()
