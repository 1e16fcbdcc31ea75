"""A workload: what all the contenders of a comparison must compute."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from mlbench.checking.references.source import Source
from mlbench.checking.truth import Peers
from mlbench.core import catalog
from mlbench.core.plan import Definition
from mlbench.errors import Invalid
from mlbench.kinds.registry import kind_of
from mlbench.planning.ids import workload_id
from mlbench.worker import Settings

# Definitions by the name of their variant. A benchmark without variants has one, under None.
Variants = Mapping[str | None, Definition]
# Gives a context for work on one variant, which may add to an Invalid where that variant was written.
Blame = Callable[[str | None], contextlib.AbstractContextManager[object]]


@dataclass(frozen=True)
class Workload:
    id: str
    benchmark: str
    variants: Variants
    # The workload's settings, with those that it does not use at their defaults.
    values: dict[str, Any]
    # The settings that change each variant (see `Kind.uses`), and those that change any or stand in a shape.
    uses: Mapping[str | None, frozenset[str]]
    used: frozenset[str]

    @functools.cached_property
    def standard(self) -> str | None:
        """The variant whose definition is `Comparison.standard`."""
        for name, definition in self.variants.items() if len(self.variants) > 1 else ():
            truth = kind_of(definition).truth(definition, Settings("", variant=name, **self.values))
            if not (isinstance(truth, Peers) or (definition.lossy and isinstance(truth, Source))):
                return name
        return None


def make_workload(
    benchmark: str,
    written: Variants,
    values: Mapping[str, Any] = {},
    mentioned: Collection[str] = (),
    blame: Blame = contextlib.nullcontext,
) -> Workload:
    """Have each variant's kind validate and complete it. Raises Invalid.

    `values` are workload settings, and `mentioned` the names that were substituted into the definitions.
    """
    values = {key: catalog.DEFAULTS[key] for key in catalog.WORKLOAD} | dict(values)
    settings = Settings("", **values)
    variants, uses = {}, {}

    def resolve(name: str | None, definition: Definition) -> None:
        with blame(name):
            kind = kind_of(definition)
            variants[name] = kind.resolve(definition, settings)
            uses[name] = frozenset(kind.uses(variants[name], settings))
            if "optimizer" in uses[name]:
                uses[name] |= {"learning_rate"}

    for name, definition in written.items():
        resolve(name, definition)
    for (name, ours), (other, theirs) in itertools.permutations(variants.items(), 2):
        with blame(name):
            if problem := kind_of(ours).clash(ours, theirs, settings):
                raise Invalid("", f"it cannot compete with {other!r}: {problem}")
    # What one kind has made of an input, as an embedding makes it indices, holds for the other variants too.
    completed = {
        key: variant.inputs[key]
        for variant in reversed(variants.values())
        for key, spec in next(iter(written.values())).inputs.items()
        if variant.inputs.get(key, spec) != spec
    }
    for name, definition in written.items():
        if any(variants[name].inputs.get(key) == definition.inputs[key] for key in completed):
            resolve(name, definition.model_copy(update={"inputs": definition.inputs | completed}))
    used = frozenset(key for key in mentioned if key in catalog.WORKLOAD).union(*uses.values())
    values = catalog.without_unused(values, used)
    return Workload(workload_id(benchmark, variants, values), benchmark, variants, values, uses, used)
