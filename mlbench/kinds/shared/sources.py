"""What the user's code imports, found by reading it and never by running it."""

import ast
import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlbench.core.workspace import Workspace
from mlbench.kinds.shared import live, targets
from mlbench.worker.user.loading import Code, import_root, nested

INSTALLED = Path(__file__).parents[3]


@dataclass(frozen=True)
class Import:
    module: str
    # How many packages up a relative import starts.
    level: int
    # It stands at the top level, so importing the file always runs it.
    always: bool


@dataclass(frozen=True)
class Parsed:
    imports: tuple[Import, ...] = ()
    # What it imports by absolute names, and the attributes that it reads of that.
    uses: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Sources:
    files: tuple[Path, ...]
    # The modules outside those files that loading the target is sure to import.
    libraries: tuple[str, ...]


def scan(source: str | Path, home: Path) -> Sources:
    """From a file, or from a module's dotted name. `home` is the working directory."""
    if isinstance(source, str) and source.startswith("mlbench."):
        # mlbench's own modules are not archived, but the libraries that they import can be preloaded.
        shipped = (found for file in _module_files(source, INSTALLED) for found in _parsed(file).imports)
        return Sources((), tuple(found.module for found in shipped if found.always))
    if isinstance(source, Path):
        root, name = import_root(source)
        roots = [root, source.parent, home]
        pending = [source, *(_module_files(name, root) if "." in name else ())]
    else:
        roots, pending = [home], _module_files(source, home)
        if not pending:
            return Sources((), (source,))
    certain = dict.fromkeys(pending, True)
    libraries: dict[str, None] = {}
    while pending:
        file = pending.pop()
        for found in _parsed(file).imports:
            bases = [Path(os.path.normpath(file.joinpath(*[".."] * found.level)))] if found.level else roots
            local = next(filter(None, (_module_files(found.module, base) for base in bases)), [])
            always = found.always and certain[file]
            if always and not local and not found.level:
                libraries[found.module] = None
            for each in local:
                if each not in certain or always > certain[each]:
                    certain[each] = always
                    pending.append(each)
    return Sources(tuple(certain), tuple(libraries))


def local_files(target: str) -> list[str]:
    """The named file as it was written, and the other files that it needs."""
    if live.is_live(target):
        return []
    source = targets.split(target)[0]
    if not targets.is_file(source):
        return [file.as_posix() for file in scan(source, Path()).files]
    return [source, *(file.as_posix() for file in scan(Path(source), Path()).files[1:])]


def uses(files: Iterable[Path]) -> list[str]:
    """The dotted names that the files take from packages other than their own, such as `package.core.f`."""
    found: set[str] = set()
    for file in files:
        own = import_root(file)[1].partition(".")[0]
        found.update(name for name in _parsed(file).uses if name.partition(".")[0] != own)
    return sorted(found)


def _module_files(module: str, folder: Path) -> list[Path]:
    """The files under `folder` that importing the module runs. Its last parts may be names in a module."""
    files = []
    for part in module.split("."):
        folder = folder / part
        package, plain = folder / "__init__.py", folder.parent / f"{part}.py"
        if package.is_file():
            files.append(package)
        elif plain.is_file():
            return [*files, plain]
    return files


def _parsed(file: Path) -> Parsed:
    try:
        status = file.stat()
        return _read(file.absolute(), status.st_mtime_ns, status.st_size)
    except (OSError, SyntaxError, ValueError):
        # Planning reports a missing file. A syntax error is left to the worker, whose Python may be newer.
        return Parsed()


@functools.lru_cache(maxsize=4096)
def _read(file: Path, *version: int) -> Parsed:
    tree = ast.parse(file.read_bytes())
    nodes = list(ast.walk(tree))
    imports = tuple(found for node in nodes for found in _of_node(node, node in tree.body))
    named = [found.module for found in imports if not found.level]
    return Parsed(imports, frozenset([*named, *_attributes(nodes)]))


def _attributes(nodes: list[ast.AST]) -> Iterator[str]:
    """`package.core.f` for `c.f` after `import package.core as c`."""
    meanings = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                meanings[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom) and not node.level:
            meanings |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    for node in nodes:
        parts: list[str] = []
        while isinstance(node, ast.Attribute):
            parts, node = [node.attr, *parts], node.value
        if parts and isinstance(node, ast.Name) and node.id in meanings:
            yield ".".join([meanings[node.id], *parts])


def _of_node(node: ast.AST, always: bool) -> Iterator[Import]:
    if isinstance(node, ast.Import):
        yield from (Import(alias.name, 0, always) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield Import(".".join(filter(None, (node.module, alias.name))), node.level, always)


def located(target: str, args: dict[str, Any], workspace: Workspace) -> Code:
    if live.is_live(target):
        return replace(live.held(target).code, args=args)
    source, name = targets.split(target)
    source = str(workspace.code(source).absolute()) if targets.is_file(source) else source
    named = [target, *nested(args)]
    files = list(
        dict.fromkeys(file.absolute() for each in named for file in of_target(each, workspace).files)
    )
    home, checkout = workspace.code(".").absolute(), workspace.checkout
    code = Code(source, name, args, str(home), list(map(str, files)), uses(files))
    if checkout is None:
        return code
    if targets.is_file(source) and (dotted := import_root(Path(source))[1]).split(".")[0] in checkout.modules:
        code = replace(code, source=dotted, label=str(code))
    return replace(code, working_tree=checkout.repository, checkout=checkout.root)


def in_working_tree(target: str, args: dict[str, Any], workspace: Workspace) -> Code:
    """For a reference or a metric, which must be the same for every commit."""
    return located(target, args, replace(workspace, checkout=None))


def imported(target: str) -> tuple[set[str], set[str]]:
    """The top-level modules of others that its files always import, and those that they may."""
    source = targets.split(target)[0]
    found = scan(Path(source) if targets.is_file(source) else source, Path())
    own = {part for file in found.files for part in (import_root(file)[1].split(".")[0], file.parts[0])}
    always, maybe = ({name.split(".")[0] for name in names} for names in (found.libraries, uses(found.files)))
    return always - own, maybe - own


def of_target(target: str, workspace: Workspace) -> Sources:
    if live.is_live(target):
        return Sources((), live.held(target).modules)
    source = targets.split(target)[0]
    return scan(workspace.code(source) if targets.is_file(source) else source, workspace.code("."))


def mentions(target: str, package: str, workspace: Workspace) -> bool:
    """Whether the target comes from the package, or imports it anywhere."""
    found = of_target(target, workspace)
    return any(package in name.split(".") for name in (*found.libraries, *uses(found.files)))
