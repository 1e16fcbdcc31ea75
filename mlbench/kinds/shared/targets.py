"""How a benchmark names the user's code: "file.py:name" or "package.module:name", for each backend."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, TypedDict, cast

from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.errors import Invalid, mapping, only_known, unknown
from mlbench.kinds.shared import live

FORMS = '"file.py:name" or "package.module:name"'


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
    if live.is_live(target):
        if not live.is_held(target):
            raise Invalid(key, f"{target} {live.GONE}. Write {FORMS}")
        return target
    source, name = split(target.strip()) if isinstance(target, str) else ("", "")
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
    if not isinstance(written, dict) or not written:
        example = written if isinstance(written, str) else "file.py:name"
        raise Invalid(key, f'say which backend it is for, as in {{torch: "{example}"}}, not {written!r}')
    found = {name: _entry(entry, at, shared) for name, at, entry in by_backend(written, key)}
    return dict(sorted(found.items()))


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
    only_known(written, Entry.__annotations__, key)
    args = {} if written.get("args") is None else mapping(written["args"], f"{key}.args")
    for name in args:
        if name in shared:
            raise Invalid(f"{key}.args.{name}", "is in the benchmark's `args` too; give it in one place")
    return {"call": checked(written.get("call"), f"{key}.call"), "args": args}
