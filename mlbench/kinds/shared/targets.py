"""How a benchmark names the user's code for each backend. Every spelling becomes "SOURCE:name" and args."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, TypedDict, cast

from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.errors import Invalid, mapping, only_known, unknown
from mlbench.kinds.shared import live
from mlbench.worker.user.loading import CALL, PARTIAL, POSITIONAL
from mlbench.worker.user.loading import is_nested as is_nested

FORMS = '"file.py:name" or "package.module:name"'
TARGET = "_target_"
# The keys that `hydra.utils.instantiate` reads itself. Arguments are plain values whatever `_convert_`.
HYDRAS = (TARGET, "_args_", "_partial_", "_recursive_", "_convert_")


class Entry(TypedDict):
    """One backend's code, with the arguments that it alone gets."""

    call: str
    args: dict[str, Any]


def entries(definition: Definition) -> dict[str, Entry]:
    """A resolved definition's target: see `per_backend`."""
    return cast(dict[str, Entry], definition.target)


def split(target: str) -> tuple[str, str]:
    """The file or module, and the name in it."""
    source, _, name = target.rpartition(":")
    return source, name


def is_file(source: str) -> bool:
    return source.endswith(".py")


def checked(target: Any, key: str) -> str:
    """Code that is named without arguments."""
    if isinstance(target, dict) and TARGET in target:
        for name in (name for name in target if name not in HYDRAS or name == "_args_"):
            raise Invalid(f"{key}.{name}", f"`{key}` takes no arguments of its own; give only `{TARGET}`")
        return checked(target[TARGET], f"{key}.{TARGET}")
    if live.is_live(target):
        if not live.is_held(target):
            raise Invalid(key, f"{target} {live.GONE}. Write {FORMS}")
        return target
    source, name = split(target.strip()) if isinstance(target, str) else ("", "")
    if not source and isinstance(target, str) and ":" not in target and not is_file(name):
        source, _, name = name.rpartition(".")
    if not (_is_dotted(name) and (is_file(source) or _is_dotted(source))):
        raise Invalid(key, f"expected {FORMS}, not {target!r}")
    return f"{source}:{name}"


def _is_dotted(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def without_folders(target: str) -> str:
    source, name = split(target)
    return f"{PurePath(source).name}:{name}"


def per_backend(written: Any, key: str, shared: dict[str, Any]) -> dict[str, Entry]:
    """The `call` and the own `args` of each backend, under its proper name. `shared` are everyone's args."""
    if isinstance(written, str) or (isinstance(written, dict) and written.keys() & {TARGET, "call"}):
        entry = _entry(written, key, shared)
        return {_backend_of(entry["call"], written, key): entry}
    if not isinstance(written, dict) or not written:
        raise Invalid(
            key, f'expected code for each backend, as in {{torch: "file.py:name"}}, not {written!r}'
        )
    found = {name: _entry(entry, at, shared) for name, at, entry in by_backend(written, key)}
    return dict(sorted(found.items()))


def _backend_of(call: str, written: Any, key: str) -> str:
    """Where no backend is named: the one whose framework the code is part of."""
    source = split(call)[0]
    for backend in [] if is_file(source) else backends.loadable():
        if "eager" in backend.compile and source.partition(".")[0] in backend.modules[:1]:
            return backend.name
    example = f'"{written}"' if isinstance(written, str) else f"{{{next(iter(written))}: ...}}"
    raise Invalid(key, f"say which backend it is for, as in `{key}: {{torch: {example}}}`")


def by_backend(written: dict[Any, Any], key: str) -> Iterator[tuple[str, str, Any]]:
    """Each backend's proper name, the key at which it was written, and its value."""
    found = set()
    for word, entry in written.items():
        name = backends.by_alias(str(word))
        if name is None:
            raise Invalid(f"{key}.{word}", unknown("backend", word, backends.registered()))
        if name in found:
            raise Invalid(f"{key}.{word}", f"{name} is given twice; to compare the two, use `variants`")
        found.add(name)
        yield name, f"{key}.{word}", entry


def _entry(written: Any, key: str, shared: dict[str, Any]) -> Entry:
    if not isinstance(written, dict):
        return {"call": checked(written, key), "args": {}}
    if TARGET in written:
        at, args = key, _instantiated(written, key)
        call, is_partial = args.pop(CALL), args.pop(PARTIAL, False)
        is_factory = key.partition(".")[0] == "factory"
        if is_factory and is_partial:
            problem = "a factory is called to make the model. To call this on the inputs, use `function`"
            raise Invalid(f"{key}._partial_", problem)
        if not is_factory and is_nested(args):
            raise Invalid(key, f"only a `factory` takes `_args_` or a nested `{TARGET}`; use plain arguments")
    else:
        only_known(written, (*Entry.__annotations__, TARGET), key)
        at, call = f"{key}.args", checked(written.get("call"), f"{key}.call")
        args = {} if written.get("args") is None else mapping(written["args"], at)
    for name in args:
        if name in shared:
            raise Invalid(f"{at}.{name}", "the benchmark's `args` has this too; give it in one place")
    return {"call": call, "args": args}


def _instantiated(node: dict[str, Any], key: str) -> dict[str, Any]:
    """A mapping with a `_target_`, in the form that the worker calls: see `loading.CALL`."""
    for name, wanted in (("_partial_", bool), ("_recursive_", bool), ("_args_", list)):
        if not isinstance(node.get(name, wanted()), wanted):
            expected = "true or false" if wanted is bool else "a list of positional arguments"
            raise Invalid(f"{key}.{name}", f"expected {expected}, not {node[name]!r}")
    args = {name: value for name, value in node.items() if name not in HYDRAS}
    args |= {POSITIONAL: node["_args_"]} if node.get("_args_") else {}
    if node.get("_recursive_", True):
        args = {
            name: _argument(value, f"{key}.{'_args_' if name == POSITIONAL else name}")
            for name, value in args.items()
        }
    args |= {PARTIAL: True} if node.get("_partial_") else {}
    return {CALL: checked(node[TARGET], f"{key}.{TARGET}"), **args}


def _argument(value: Any, key: str) -> Any:
    if isinstance(value, list):
        return [_argument(item, f"{key}.{index}") for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if TARGET not in value:
        return {name: _argument(item, f"{key}.{name}") for name, item in value.items()}
    found = _instantiated(value, key)
    if is_file(split(found[CALL])[0]) or live.is_live(found[CALL]):
        problem = f"a nested `{TARGET}` is a dotted name, as in models.Block for Block in ./models.py"
        raise Invalid(f"{key}.{TARGET}", problem)
    return found
