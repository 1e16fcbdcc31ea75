"""A benchmark at one point of the matrix: resolved by its kind, identified and sized."""

import hashlib
import itertools
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mlbench import kinds
from mlbench.cases import Definition
from mlbench.errors import Invalid
from mlbench.planning.expanding.benchmarks import Benchmark, Variant
from mlbench.planning.language import settings
from mlbench.planning.language.names import Scope
from mlbench.worker import Settings

# 64 bits: a clash among a million ids has odds of 1 in 30 million.
ID_DIGITS = 16


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:ID_DIGITS]


def changed(values: dict[str, Any]) -> dict[str, Any]:
    """The settings that are not at their default, so that a new setting leaves old ids alone."""
    return {key: value for key, value in values.items() if value != settings.PLAIN[key]}


@dataclass(frozen=True)
class Resolved:
    variant: Variant
    definition: Definition
    # Which of `settings.IF_USED` change it.
    uses: frozenset[str]

    def identity(self) -> Any:
        definition = self.definition
        # A list, because the order of inputs is the order of operands.
        inputs = [[name, spec.model_dump(exclude_defaults=True)] for name, spec in definition.inputs.items()]
        target = kinds.kind(definition.kind).identity(definition)
        return [self.variant.name, definition.kind, target, inputs, definition.args]

    def check_files(self) -> None:
        with self.variant.blamed():
            for name in kinds.kind(self.definition.kind).files(self.definition):
                if not Path(name).exists():
                    problem = f"there is no file {name}. A relative path starts at {Path.cwd()}"
                    raise Invalid(self.definition.kind, problem)


@dataclass(frozen=True)
class Workload:
    id: str
    variants: tuple[Resolved, ...]
    # The workload's settings, with those that it does not use at their defaults.
    values: dict[str, Any]
    uses: frozenset[str]
    _sizes: dict[tuple[str | None, str], tuple[int | None, int]] = field(default_factory=dict)

    @property
    def standard(self) -> Resolved | None:
        """See `Comparison.standard`."""
        able = (
            each for each in self.variants if kinds.kind(each.variant.kind).has_reference(each.definition)
        )
        return next(able, None) if len(self.variants) > 1 else None

    def definitions(self) -> dict[str | None, Definition]:
        return {each.variant.name: each.definition for each in self.variants}

    def size(self, resolved: Resolved, dtype: Any) -> tuple[int | None, int]:
        """A case's FLOPs, where they are known, and its bytes."""
        key = resolved.variant.name, dtype
        if key not in self._sizes:
            definition = resolved.definition
            with resolved.variant.blamed():
                work = kinds.kind(definition.kind).work(definition, Settings("", dtype=dtype, **self.values))
            specs = definition.inputs.values()
            inputs = sum(math.prod(spec.shape) * _item_size(spec.dtype or dtype) for spec in specs)
            self._sizes[key] = work.flops, max(work.memory or 0, inputs)
        return self._sizes[key]


def _item_size(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


class Resolver:
    """Resolves one benchmark, once for each distinct way in which it comes out."""

    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self._known: dict[str, Workload] = {}

    def workload(self, scope: Scope, swept: dict[str, Any], names: set[str]) -> tuple[Workload, set[str]]:
        """The workload, and which of the `swept` arguments it took. It refers to `names`."""
        values = {key: scope.value(key) for key in settings.WORKLOAD}
        written, takes = [], []
        # Every variant, selected or not, so that the workload's id does not depend on the selection.
        for variant in self.benchmark.variants:
            definition, arguments = variant.definition(scope, swept)
            written.append(definition)
            takes.append(arguments)
        _check_alike(self.benchmark.variants, takes)
        key = repr((values, [vars(definition) for definition in written], sorted(names)))
        if key not in self._known:
            self._known[key] = self._resolve(written, values, names)
        return self._known[key], set().union(*takes)

    def _resolve(self, written: list[Definition], values: dict[str, Any], names: set[str]) -> Workload:
        plain = Settings("", **values)
        pairs = list(zip(self.benchmark.variants, written, strict=True))
        variants = [_resolved(variant, definition, plain) for variant, definition in pairs]
        if len(variants) > 1:
            variants = _as_rivals(variants, written, plain)
        uses = frozenset(names.intersection(settings.WORKLOAD)).union(*(each.uses for each in variants))
        values = values | {key: settings.PLAIN[key] for key in values if is_idle(key, uses)}
        identities = sorted((each.identity() for each in variants), key=lambda identity: identity[0] or "")
        return Workload(
            digest([self.benchmark.name, identities, changed(values)]), tuple(variants), values, uses
        )


def _check_alike(variants: tuple[Variant, ...], takes: list[list[str]]) -> None:
    """An operator's argument changes the mathematics, so it must reach every variant."""
    needed = {
        name for each, names in zip(variants, takes, strict=True) if each.kind == "op" for name in names
    }
    for variant, names in zip(variants, takes, strict=True):
        for name in sorted(needed.difference(names)):
            problem = f"args.{name} would change the operator and not this variant. Give it that argument too"
            raise Invalid(variant.key, f'{problem}, or use a name of your own, as in "${{{name}}}"')


def _resolved(variant: Variant, written: Definition, plain: Settings) -> Resolved:
    kind = kinds.kind(variant.kind)
    with variant.blamed():
        definition = kind.resolve(written, plain)
        return Resolved(variant, definition, frozenset(kind.uses(definition, plain)))


def _as_rivals(variants: list[Resolved], written: list[Definition], plain: Settings) -> list[Resolved]:
    """Variants that can do the same work on the same inputs. Raises Invalid.

    What one kind has made of an input, as an embedding makes it indices, holds for the others too.
    """
    for ours, theirs in itertools.permutations(variants, 2):
        if problem := kinds.kind(ours.definition.kind).clash(ours.definition, theirs.definition, plain):
            raise Invalid(ours.variant.key, f"it cannot compete with {theirs.variant.name!r}: {problem}")
    completed = {
        name: each.definition.inputs[name]
        for each in reversed(variants)
        for name, spec in written[0].inputs.items()
        if each.definition.inputs.get(name, spec) != spec
    }
    rivals = []
    for each, definition in zip(variants, written, strict=True):
        if any(each.definition.inputs.get(name) == definition.inputs[name] for name in completed):
            inputs = definition.inputs | completed
            each = _resolved(each.variant, definition.model_copy(update={"inputs": inputs}), plain)
        rivals.append(each)
    return rivals


def is_idle(key: str, uses: frozenset[str]) -> bool:
    return key in settings.IF_USED and key not in uses
