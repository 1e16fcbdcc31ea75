"""One entry of `benchmarks`: its keys, its variants, and its definitions at a point of the matrix."""

import contextlib
import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from mlbench.config.language import claims, inputs
from mlbench.config.language.names import Scope, mentions
from mlbench.config.reading.nested import merged
from mlbench.core import catalog
from mlbench.core.plan import Definition
from mlbench.errors import Invalid, mapping, unknown
from mlbench.kinds import registry

COMMON_KEYS = ("inputs", "args", *claims.KEYS)


@dataclass(frozen=True)
class Variant:
    """A variant as it was written. A benchmark without variants counts as one variant, named None."""

    name: str | None
    kind: str
    # Its keys, those that it inherits included, and the dotted key at which each was written.
    written: dict[str, Any]
    keys: dict[str, str]
    key: str

    @contextlib.contextmanager
    def located(self) -> Iterator[None]:
        """Turn a kind's complaint about a key of the definition into one about a key of the file."""
        try:
            yield
        except Invalid as invalid:
            first = invalid.key.partition(".")[0].partition("[")[0]
            key = self.keys.get(first, f"{self.key}.{first}") + invalid.key.removeprefix(first)
            raise Invalid(key.rstrip("."), invalid.problem) from invalid

    def definition(self, scope: Scope, swept: dict[str, Any]) -> tuple[Definition, list[str]]:
        """The definition with its names substituted, and which of the `swept` arguments it took."""
        values = {key: scope.fill(value, self.keys[key]) for key, value in self.overridden(swept).items()}
        with self.located():
            args = mapping(values.get("args", {}), "args")
            written = Definition(
                kind=self.kind,
                target=values[self.kind],
                args=args,
                options={key: values[key] for key in registry.options(self.kind) if key in values},
                lossy=self.name is not None and self.keys.get("quality") == f"{self.key}.quality",
                **claims.parse(values),
            )
            if "inputs" in values:
                least = 0 if registry.by_key()[self.kind][0].takes_empty_inputs else 1
                parsed = inputs.parse(values["inputs"], "inputs", least)
                written = written.model_copy(update={"inputs": parsed})
            taken = [name for name in swept if name in args or registry.kind_of(written).takes(written, name)]
        if taken:
            written = written.model_copy(update={"args": merged(args, {name: swept[name] for name in taken})})
        return written, taken

    def has_argument(self, name: str) -> bool:
        args, kinds = self.written.get("args"), registry.by_key()[self.kind]
        return (isinstance(args, dict) and name in args) or any(name in kind.arguments for kind in kinds)

    def overridden(self, swept: dict[str, Any]) -> dict[str, Any]:
        """What is written, less the values of the arguments that `args.<name>=` replaces."""
        args = self.written.get("args")
        if not swept or not isinstance(args, dict):
            return self.written
        gone = {name: None for name in swept if name in args and not isinstance(swept[name], dict)}
        return {**self.written, "args": args | gone}


@dataclass(frozen=True)
class Benchmark:
    name: str
    variants: tuple[Variant, ...]

    @functools.cached_property
    def mentions(self) -> set[str]:
        return mentions([variant.written for variant in self.variants])

    def variant(self, name: str | None) -> Variant:
        return next(variant for variant in self.variants if variant.name == name)

    def mentions_under(self, swept: dict[str, Any]) -> set[str]:
        """The names that it still refers to once `args.<name>=` has replaced some arguments."""
        return mentions([variant.overridden(swept) for variant in self.variants]) if swept else self.mentions


def parse(name: str, written: Any) -> Benchmark:
    key = f"benchmarks.{name}"
    shared = _entry(written, key)
    if "inputs" in shared:
        shared["inputs"] = inputs.with_references(shared["inputs"])
    if "variants" not in written:
        variants = [_variant(None, {}, key, shared, key)]
    else:
        entries = shared.pop("variants", None)
        if not isinstance(entries, dict) or not entries:
            raise Invalid(
                f"{key}.variants", "expected a definition for each name, as in {mine: {op: matmul}}"
            )
        variants = []
        for label, entry in entries.items():
            inner = f"{key}.variants.{label}"
            own = _entry({} if entry is None else entry, inner)
            if "inputs" in own:
                raise Invalid(f"{inner}.inputs", "variants share their inputs; move them up to the benchmark")
            variants.append(_variant(label, shared, key, own, inner))
        options = [option for variant in variants for option in registry.options(variant.kind)]
        _only_known(shared, [*registry.by_key(), *COMMON_KEYS, *options], key)
    return Benchmark(name, tuple(variants))


def _entry(written: Any, key: str) -> dict[str, Any]:
    if not isinstance(written, dict):
        raise Invalid(key, f"expected keys such as `op` and `inputs`, indented under it, not {written!r}")
    return {name: value for name, value in written.items() if value is not None}


def _variant(name: str | None, shared: dict[str, Any], outer: str, own: dict[str, Any], key: str) -> Variant:
    found = [each for each in own if each in registry.by_key()] or [
        each for each in shared if each in registry.by_key()
    ]
    if len(found) > 1:
        raise Invalid(key, f"it has both `{found[0]}` and `{found[1]}`. To compare them, use `variants`")
    if not found:
        _only_known(own, [*registry.by_key(), *COMMON_KEYS, "variants"], key)
        raise Invalid(key, f"it needs one of these keys to say what to run: {', '.join(registry.by_key())}")
    allowed = [found[0], *COMMON_KEYS, *registry.options(found[0])]
    _only_known(own, allowed if name else [*allowed, "variants"], key)
    inherited = {each: value for each, value in shared.items() if each in allowed}
    written = inherited | own
    if "args" in inherited and "args" in own:
        written["args"] = merged(inherited["args"], own["args"])
    keys = {each: f"{key if each in own else outer}.{each}" for each in written}
    return Variant(name, found[0], written, keys, key)


def _only_known(entry: dict[str, Any], allowed: Collection[str], key: str) -> None:
    for name in entry:
        if name in allowed:
            continue
        if name in catalog.NAMES:
            raise Invalid(
                f"{key}.{name}", "this is a setting; put it at the top of the file or in the matrix"
            )
        if name == "name":
            raise Invalid(f"{key}.name", "a benchmark or a variant is named by the key above it; delete this")
        raise Invalid(f"{key}.{name}", unknown("key", name, allowed))
