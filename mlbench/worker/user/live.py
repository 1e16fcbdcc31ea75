"""Callables that `mlbench.benchmark` has pickled for its own workers. Nothing else is ever unpickled."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import linecache
import pickle
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Callable, NamedTuple

from mlbench.worker import Failure, Program, errors
from mlbench.worker.user.imports import importer
from mlbench.worker.user.loading import Code

# Here, so that a server imports it once for all its workers. Another interpreter needs none.
with contextlib.suppress(ImportError):
    import cloudpickle  # noqa: F401

# The suffix of the file of a `Caller`, which lies beside that of the callables.
CALLER = ".caller"
# The longest text that counts as a module's setting.
LONGEST_VALUE = 80


class Outline(NamedTuple):
    """What tells two imports of a module apart: a hash of each function, and its plain values."""

    functions: dict[str, str]
    values: dict[str, str]


class Caller(NamedTuple):
    """What a worker must know of the calling process before it unpickles the callables."""

    path: list[str]
    # The text of the files and notebook cells whose functions travel by value.
    lines: dict[str, list[str]]
    # The user's own modules, which travel by name.
    modules: dict[str, Outline]


@dataclass(frozen=True)
class Live(Code):
    """`source` is the file of the pickled callables, and `name` the role of this one."""

    # It stands for a factory or a set-up function that returns the callable.
    is_made: bool = False
    # For `Record.imports` and `Record.notes`.
    origin: dict[str, dict[str, str]] = field(default_factory=dict)
    caveats: dict[str, str] = field(default_factory=dict)

    def _load(self) -> Callable[..., Any]:
        try:
            found = _unpickled(self.source)[1][self.name]
        except MemoryError:
            raise
        except Exception as error:
            raise Failure(
                f"{self} cannot be rebuilt in a worker: {errors.failure(error)}. Pass a plain function, or "
                "define what it uses in a module that can be imported"
            ) from error
        if self.is_made:
            return lambda **args: functools.partial(found, **args) if args else found
        return found

    def describe(self, program: Program) -> None:
        program.imports = {**importer().brought_in(), **self.origin}
        program.caveats.update(self.caveats)
        changed = []
        for name, theirs in _unpickled(self.source)[0].modules.items():
            if name not in sys.modules:
                continue
            ours = outline(sys.modules[name])
            for key, digest in theirs.functions.items():
                if key not in ours.functions:
                    changed.append(f"{name}.{key} is a function in the caller but not there")
                elif ours.functions[key] != digest:
                    raise Failure(
                        f"{name}.{key} is not the same in a worker, which imports {name} afresh. If its file "
                        "was edited, reload the module; if it was patched, pass the new function itself"
                    )
            changed += [
                (f"{name}.{key} is {ours.values.get(key, 'something else')} there and {value} in the caller")
                for key, value in theirs.values.items()
                if ours.values.get(key) != value
            ]
        if changed:
            program.caveats["reimported"] = (
                f"workers import your modules afresh, so {'; '.join(changed[:3])}. If your code needs such "
                "a value, pass it as an argument"
            )


@functools.lru_cache(maxsize=None)
def _unpickled(file: str) -> tuple[Caller, dict[str, Callable[..., Any]]]:
    """Once in a process, so that a callable and its reset share their state."""
    caller = pickle.loads(Path(file).with_suffix(CALLER).read_bytes())
    # It must see the modules that were there before the user's.
    importer()
    sys.dont_write_bytecode = True
    sys.path[:] = dict.fromkeys([*caller.path, *sys.path])
    for name, lines in caller.lines.items():
        linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
    errors.SENT_FILES.update(caller.lines)
    with open(file, "rb") as stream:
        return caller, pickle.load(stream)


def cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)


def outline(module: ModuleType) -> Outline:
    found = Outline({}, {})
    for name, value in list(vars(module).items()):
        if type(value) is FunctionType:
            found.functions[name] = digest(value.__code__)
        elif issubclass(type(value), type) and value.__module__ == module.__name__:
            for key, member in vars(value).items():
                # Libraries add methods to classes as they go, so only those from its own file count.
                if type(member) is FunctionType and member.__globals__ is vars(module):
                    found.functions[f"{name}.{key}"] = digest(member.__code__)
        elif type(value) in (bool, int, float, str) and not name.startswith("_"):
            found.values[name] = repr(value)[:LONGEST_VALUE]
    return found


def digest(code: CodeType) -> str:
    """Of what it does, and not of where it was written."""

    def text(constant: object) -> str:
        if isinstance(constant, CodeType):
            return digest(constant)
        # The order of a set differs from process to process.
        return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)

    parts = (code.co_code, code.co_names, list(map(text, code.co_consts)))
    return hashlib.sha256(repr(parts).encode()).hexdigest()
