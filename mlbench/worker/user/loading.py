"""Importing the user's code, which happens in workers only."""

from __future__ import annotations

import difflib
import functools
import importlib
import importlib.util
import os
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator

from mlbench.worker import Failure, Program, Unavailable, errors
from mlbench.worker.graph import tuples
from mlbench.worker.user import checkout
from mlbench.worker.user.imports import INSTALLED, importer

# Parts of paths. An environment may lie in the working directory too, and so may mlbench itself.
NOT_THEIRS = (*INSTALLED, os.path.dirname(os.__file__), errors.OURS, f"{os.sep}mlbench_")
# How a factory's arguments hold Hydra's `_args_`, and a nested `_target_` with its `_partial_`. These are no
# identifiers, so they cannot be mistaken for what a user passes. Ids hold them.
POSITIONAL, CALL, PARTIAL = "(args)", "(call)", "(partial)"


@dataclass(frozen=True)
class Code:
    # The path of a file, or the dotted name of a module.
    source: str
    name: str
    args: dict[str, Any]
    # The working directory, or its copy in an archive.
    home: str
    # The user's own files that it imports, which the archive holds. Empty for an installed library.
    files: list[str]
    # The dotted names that those files take from other packages.
    uses: list[str] = field(default_factory=list)
    # Whether an installed version of a package comes before the working directory's.
    prefers_installed: bool = False
    # What messages call it, where the user did not write its name.
    label: str | None = None
    # With `rev`: the top of the user's working tree, and that of the commit's copy unless it is `.`.
    working_tree: str | None = None
    checkout: str | None = None
    # It is one of many versions, so one that does not import is `unavailable` and no `error`.
    may_not_import: bool = False

    def __str__(self) -> str:
        return self.label or f"{os.path.basename(self.source)}:{self.name}"

    def bound(self) -> Callable[..., Any]:
        """The function with its arguments. Without any, it is the function itself."""
        function = self.load()
        # YAML has no tuples, and libraries want them for axes and shapes.
        args = self.args if self.files else tuples(self.args)
        if is_nested(args):
            # Nested objects are made in the call, once the seed and the framework's settings are applied.
            return lambda: self._called(function, self.args)
        return functools.partial(function, **args) if args else function

    def _called(self, function: Callable[..., Any], args: dict[str, Any]) -> Any:
        named = {name: self._made(value) for name, value in args.items() if name not in (CALL, PARTIAL)}
        positional = named.pop(POSITIONAL, ())
        bound = functools.partial(function, *positional, **named)
        return bound if args.get(PARTIAL) else bound()

    def _made(self, value: Any) -> Any:
        if isinstance(value, dict) and CALL in value:
            source, _, name = value[CALL].rpartition(":")
            return self._called(replace(self, source=source, name=name, label=None).load(), value)
        if isinstance(value, dict):
            return {name: self._made(item) for name, item in value.items()}
        if isinstance(value, list):
            items = [self._made(item) for item in value]
            return items if self.files or any(nested(value)) else tuple(items)
        return value

    def load(self) -> Callable[..., Any]:
        try:
            return self._load()
        except Exception as error:
            if not self.may_not_import or isinstance(error, (Unavailable, MemoryError)):
                raise
            raise Unavailable(f"it does not import: {errors.failure(error)}") from error

    def _load(self) -> Callable[..., Any]:
        found: Any = self._module()
        for part in self.name.split("."):
            if not hasattr(found, part):
                public = [name for name in dir(found) if not name.startswith("_")]
                nearest = difflib.get_close_matches(part, public, n=1)
                hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
                raise Failure(f"{os.path.basename(self.source)} has no {self.name!r}.{hint}")
            found = getattr(found, part)
        if not callable(found):
            raise Failure(
                f"{self} is of the type {type(found).__name__}, which cannot be called; "
                "name a function or a class"
            )
        return found

    def describe(self, program: Program) -> None:
        """After its first calls: say what it has imported."""
        if not self.checkout and (lacking := self.unarchived()):
            program.notes.append(
                f"the archive lacks {lacking[0]}, which your code imported as it ran; "
                "keep that file for a replay"
            )
        for value in self.args.values():
            if isinstance(value, str) and os.path.isfile(value):
                program.notes.append(f"the archive lacks {value}, which `args` names; keep it for a replay")
        program.imports = importer().brought_in()
        if not self.working_tree and (hidden := importer().shadowed()):
            program.caveats["shadowed"] = (
                "; ".join(
                    f"{name} was imported from {program.imports[name]['path']}, "
                    f"which hides a different copy that is installed at {place}"
                    for name, place in hidden.items()
                )
                + ". To time the installed copy, run mlbench from another folder"
            )

    def unarchived(self) -> list[str]:
        """The files under the working directory that have been imported, though the archive lacks them."""
        home, known = Path(self.home).resolve(), {Path(file).resolve() for file in self.files}
        modules = (module for module in list(sys.modules.values()) if type(module) is ModuleType)
        names = (vars(module).get("__file__") for module in modules)
        found = {Path(name).resolve() for name in names if name and not any(x in name for x in NOT_THEIRS)}
        lacking = (file for file in found - known if home in file.parents and file.is_file())
        return sorted(file.relative_to(home).as_posix() for file in lacking)

    def _module(self) -> Any:
        # The files may be inside an archive, which must not gain a __pycache__.
        sys.dont_write_bytecode = True
        if self.working_tree and self.checkout:
            checkout.enter(self.working_tree, self.checkout, self.home)
        importer().uses.update(self.uses)
        importer().search_first(self.home)
        if self.prefers_installed:
            importer().prefer_installed()
        try:
            if not self.source.endswith(".py"):
                importer().uses.add(f"{self.source}.{self.name}")
                return _import_dotted(self.source)
            file = Path(self.source)
            if not file.is_file():
                raise Failure(f"there is no file {file}")
            name = self._installed_as(file)
            return importlib.import_module(name) if name and self.prefers_installed else _import_file(file)
        except SyntaxError as error:
            where = f"{os.path.basename(error.filename or self.source)}:{error.lineno}"
            line = (error.text or "").strip()
            raise Failure(f"{type(error).__name__}: {error.msg} (at {where}: {line})") from error
        except ModuleNotFoundError as error:
            advice = f"Install it for {sys.executable}, or put it in the working directory"
            if self.may_not_import:
                advice = "If it is a package that this version needs, add it to `install`"
            package = (error.name or "").partition(".")[0]
            if self.prefers_installed and package and importer().hidden(package):
                advice = (
                    f"Where interpreters are compared, {sys.executable} runs its own installed {package}, "
                    "and not the working directory's"
                )
            raise Unavailable(f"{errors.summary(error)}{errors.users_line(error)}. {advice}") from error

    def _installed_as(self, file: Path) -> str | None:
        """The file's dotted name, if it belongs to something of which another version is installed."""
        root, name = import_root(file)
        importer().search_first(str(root))
        names = [name]
        # A namespace package has no __init__.py, so only the installed copy shows that a folder is one.
        if Path(self.home) in root.parents:
            longer = ".".join((*root.relative_to(self.home).parts, name))
            if importer().is_installed(f"{longer}.{self.name}"):
                names.append(longer)
        importer().uses.update(f"{each}.{self.name}" for each in names)
        return next((each for each in names if importer().hidden(each.partition(".")[0])), None)


def nested(value: Any) -> Iterator[str]:
    """The code that is named inside a factory's arguments."""
    if isinstance(value, dict):
        yield from [value[CALL]] if CALL in value else []
        value = list(value.values())
    for item in value if isinstance(value, (list, tuple)) else ():
        yield from nested(item)


def is_nested(args: dict[str, Any]) -> bool:
    """Whether they are more than plain keyword arguments."""
    return POSITIONAL in args or any(nested(args))


def _import_dotted(name: str) -> Any:
    """A module, or something in one: in Hydra's `models.Net.build` nothing says where the module ends."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        parent, _, last = name.rpartition(".")
        if (
            parent
            and f"{name}.".startswith(f"{error.name}.")
            and hasattr(owner := _import_dotted(parent), last)
        ):
            return getattr(owner, last)
        raise


def import_root(file: Path) -> tuple[Path, str]:
    """The folder from which a file is imported, above any package that it is in, and its dotted name."""
    folder, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (folder / "__init__.py").is_file() and (name := Path(os.path.abspath(folder)).name).isidentifier():
        parts.insert(0, name)
        folder = Path(os.path.normpath(folder / ".."))
    return folder, ".".join(parts)


def _import_file(file: Path) -> ModuleType:
    root, name = import_root(file)
    importer().search_first(str(file.parent))
    importer().search_first(str(root))
    package = name.rpartition(".")[0]
    if package and _file_of(importlib.import_module(package)) != (file.parent / "__init__.py").resolve():
        name = ""
    other_name = f"users_{file.stem}"
    for known in filter(None, map(sys.modules.get, (name, other_name))):
        if _file_of(known) == file.resolve():
            return known
    if not name or name in sys.modules:
        # A file called random.py, say, must not replace the module that already has that name.
        name = other_name
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _file_of(module: ModuleType) -> Path:
    return Path(getattr(module, "__file__", None) or "").resolve()
