"""Pickling the caller's callables for its own workers, and saying why where that fails."""

import contextlib
import functools
import hashlib
import inspect
import linecache
import marshal
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any

import cloudpickle
import numpy as np

from mlbench.api.subjects import is_torchs
from mlbench.errors import ConfigError
from mlbench.kinds.shared.live import Held
from mlbench.worker import errors
from mlbench.worker.user import live
from mlbench.worker.user.loading import NOT_THEIRS

STRIDED = "an array that it holds is a view with gaps, and is timed as a contiguous copy"
COMPILED = (
    "holds a result of torch.compile, which cannot be sent to the worker processes. Pass what it was made "
    "from, with compile=['eager', 'jit'] and any compile_options"
)
CACHED = type(functools.cache(print))
# cloudpickle has one list, for the whole process, of the modules that go by value.
_pickling = threading.Lock()


class Pickler(cloudpickle.Pickler):
    """It notes what passes through it."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.modules: dict[str, None] = {}
        # The user's own.
        self.functions: list[FunctionType] = []
        self.caveats: dict[str, str] = {}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            # cloudpickle would leave out the name of its file, which errors and compilers need.
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, CACHED) and obj.__module__ == "__main__":
            # It would go by name, and a worker has another __main__.
            return live.cached, (obj.__wrapped__, obj.cache_parameters())
        if is_torchs(obj, "nn", "Module") and vars(obj).get("_compiled_call_impl"):
            # torch would pickle it as an eager one.
            raise ConfigError(COMPILED)
        if isinstance(obj, ModuleType):
            self.modules[obj.__name__] = None
        elif isinstance(obj, np.ufunc):
            self.modules[pickle.whichmodule(obj, obj.__name__)] = None  # type: ignore[attr-defined]
        elif isinstance(obj, type) or inspect.isroutine(obj):
            self.modules[str(getattr(obj, "__module__", None))] = None
        elif isinstance(obj, np.ndarray) and not obj.flags.forc:
            self.caveats["strided"] = STRIDED
        if isinstance(obj, FunctionType):
            # A decorator gives it the `__module__` of what it wraps.
            self.modules[str(obj.__globals__.get("__name__"))] = None
        if isinstance(obj, FunctionType) and _is_theirs(obj.__code__.co_filename):
            self.functions.append(obj)
        return super().reducer_override(obj)


def send(label: str, callables: Mapping[str, Callable[..., Any]], file: Path) -> dict[str, Held]:
    """Write callables that may share state into one file. They are given, and returned, by their roles."""
    own = {name: module for name, module in list(sys.modules.items()) if _is_own(name, module)}
    # pytest rewrites the modules of tests as it imports them, and a worker may not even find them.
    by_name = {name: each for name, each in own.items() if type(each.__loader__) is SourceFileLoader}
    with _by_value([own[name] for name in own.keys() - by_name.keys()]), open(file, "w+b") as stream:
        pickler = Pickler(stream)
        try:
            pickler.dump(dict(callables))
        except (MemoryError, OSError):
            raise
        except Exception as error:
            if isinstance(error, ConfigError) or "torch._dynamo.eval_frame" in pickler.modules:
                raise ConfigError(f"{label} {COMPILED}") from error
            raise ConfigError(_refusal(label, callables, error)) from error
        stream.seek(0)
        checksum = hashlib.file_digest(stream, "sha256").hexdigest()
    written = {each.__code__.co_filename: each.__globals__ for each in pickler.functions}
    caller = live.Caller(
        [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)],
        {name: linecache.getlines(name, scope) for name, scope in written.items()},
        {name: live.outline(module) for name, module in by_name.items()},
    )
    file.with_suffix(live.CALLER).write_bytes(pickle.dumps(caller))
    digests = "".join(live.digest(each.__code__) for each in pickler.functions)
    origin = {"path": next(iter(written), ""), "sha256": hashlib.sha256(digests.encode()).hexdigest()}
    files = [*written, *(str(module.__file__) for module in by_name.values())]
    modules = tuple(_reached(pickler.modules, by_name))

    def held(role: str) -> Held:
        name = label if role in ("call", label) else f"the {role} of {label}"
        facts: dict[str, Any] = {"origin": {label: origin} if written else {}, "caveats": pickler.caveats}
        code = live.Live(str(file), role, {}, os.getcwd(), files, label=name, **facts)
        return Held(code, tuple(pickler.modules), modules, checksum)

    return {role: held(role) for role in callables}


def _reached(names: Mapping[str, None], own: Mapping[str, ModuleType]) -> dict[str, None]:
    """These modules, and those that the user's own among them have imported at their top."""
    found, pending = dict(names), list(names)
    while pending:
        for value in list(vars(own[name]).values()) if (name := pending.pop()) in own else ():
            is_named = issubclass(type(value), type) or inspect.isroutine(value)
            other = value.__name__ if isinstance(value, ModuleType) else is_named and value.__module__
            if isinstance(other, str) and other not in found:
                found[other] = None
                pending.append(other)
    return {name: None for name in found if name in sys.modules}


def _is_theirs(file: str) -> bool:
    return not (file.startswith("<frozen ") or any(part in file for part in NOT_THEIRS))


def _is_own(name: str, module: object) -> bool:
    """Whether it is the user's, and neither installed nor the script itself."""
    facts = vars(module) if type(module) is ModuleType else {}
    file = facts.get("__file__")
    is_imported = facts.get("__name__") == name != "__main__"
    return is_imported and isinstance(file, str) and file.endswith(".py") and _is_theirs(file)


@contextlib.contextmanager
def _by_value(modules: list[ModuleType]) -> Iterator[None]:
    with _pickling, contextlib.ExitStack() as stack:
        already = cloudpickle.list_registry_pickle_by_value()
        for module in modules:
            if module.__name__ not in already:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _refusal(label: str, callables: Mapping[str, Any], error: Exception) -> str:
    trail, seen = [], set()
    parts = [part for each in callables.values() for part in _parts(each)]
    while bad := next(((k, v) for k, v in parts if id(v) not in seen and not _pickles(v)), None):
        trail.append(bad[0])
        seen.add(id(bad[1]))
        parts = _parts(bad[1])
    where = f" It is reached through `{'.'.join(trail)}`." if trail else ""
    return (
        f"{label} cannot be sent to the worker processes ({errors.summary(error)}).{where} Make that object "
        "inside the function, or at the top of a module that workers can import"
    )


def _parts(value: Any) -> list[tuple[str, Any]]:
    """The variables that a function uses, or an object's attributes."""
    if isinstance(value, functools.partial):
        return [("func", value.func), ("args", value.args), *value.keywords.items()]
    if inspect.ismethod(value):
        return [("self", value.__self__)]
    if isinstance(value, FunctionType):
        with contextlib.suppress(ValueError):
            variables = inspect.getclosurevars(value)
            return [*variables.nonlocals.items(), *variables.globals.items()]
    return list(getattr(value, "__dict__", {}).items())


def _pickles(value: Any) -> bool:
    try:
        with open(os.devnull, "wb") as nowhere:
            cloudpickle.dump(value, nowhere)
    except Exception:
        return False
    return True
