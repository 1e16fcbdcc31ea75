"""An experiment's axes, sorted by what they mean, and the points that they span."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from mlbench.config.experiment import Experiment
from mlbench.config.language.names import Scope, mentions
from mlbench.config.reading.nested import listed, merged, root, under
from mlbench.core import catalog
from mlbench.errors import Invalid, unknown
from mlbench.settings import RESERVED

CONTENDER_NAMES = frozenset(map(root, catalog.CONTENDER))
RUN_NAMES = frozenset(map(root, catalog.RUN))


class Matrix:
    def __init__(self, experiment: Experiment, mentioned: set[str]) -> None:
        """`mentioned` holds the names that any of the benchmarks refers to."""
        self.hydra = experiment.hydra
        self.axes = dict(sorted(experiment.axes.items(), key=lambda item: item[0].count(".")))
        self._mentions: dict[str, set[str]] = {}
        for key, axis in self.axes.items():
            self._mentions.setdefault(root(key), set()).update(mentions(axis.values))
        mentioned = mentioned.union(*self._mentions.values())
        self.own = [name for name in self._mentions if self._is_own(name, mentioned)]
        self._settle_names()
        self.workload_keys = [key for key in catalog.WORKLOAD if key not in self.own]
        self.contender_keys = self._keys(CONTENDER_NAMES.difference(self.own))
        self.run_keys = self._keys(RUN_NAMES.difference(self.own))
        self.args_keys = self._keys({"args"})
        for key in self.axes:
            is_setting = key in catalog.TYPES or key in catalog.PRESETS
            if not is_setting and root(key) not in (*self.own, "args", *catalog.MAPPINGS):
                raise Invalid(key, unknown("setting", key, catalog.TYPES))
        self._spread_lists()

    def _is_own(self, name: str, mentioned: set[str]) -> bool:
        if name not in catalog.NAMES:
            return name != "args"
        if name in RESERVED:
            return False
        axes = [self.axes[key] for key in self._keys([name]) if key == name or name not in catalog.GROUPS]
        # Nothing can refer to a setting that is not reserved, so a name that is referred to is the user's.
        typed = any(axis.place.file is None for axis in axes)
        sections = {axis.section for axis in axes}
        return "params" in sections or (name in mentioned and (typed or "matrix" in sections))

    def _settle_names(self) -> None:
        """A name is either the user's or a setting, and loses what was kept for the other."""
        for key, axis in list(self.axes.items()):
            if root(key) not in self.own:
                self.axes[key] = replace(axis, values=axis.as_text or axis.values)
            elif key in catalog.NAMES and axis.place.file and not axis.section:
                del self.axes[key]

    def _keys(self, names: Collection[str]) -> list[str]:
        return [key for key in self.axes if root(key) in names]

    def _spread_lists(self) -> None:
        """Make `matrix: {size: "${sizes}"}` an axis over the list that it names."""
        for key, axis in self.axes.items():
            names = mentions(axis.values)
            if axis.section == "params" or root(key) == "args" or len(axis.values) > 1 or not names:
                continue
            if isinstance(axis.values[0], str) and self.count(self.reach(names)) == 1:
                values = listed(self.constants().fill(axis.values[0], key))
                if not values:
                    raise Invalid(key, "this axis is empty; give it a value or delete it")
                if len(values) > 1:
                    self.axes[key] = replace(axis, values=tuple(values))

    def reach(self, names: Iterable[str]) -> set[str]:
        """`names`, and all the names that their values refer to."""
        found = set(names)
        while more := set().union(*(self._mentions.get(name, ()) for name in found)) - found:
            found |= more
        return found

    def of_settings(self) -> set[str]:
        """The names that apply to every benchmark: workload settings, `args` and what settings refer to."""
        referred = set().union(*(self._mentions[root(key)] for key in self.contender_keys))
        return self.reach([*self.workload_keys, "args", *referred])

    def _point_keys(self, names: Collection[str]) -> list[str]:
        return self._keys({*self.own, *catalog.WORKLOAD, "args"}.intersection(names))

    def count(self, names: Collection[str]) -> int:
        return math.prod(len(self.axes[key].values) for key in self._point_keys(names))

    def points(self, names: Collection[str]) -> Iterator[Scope]:
        """Every combination of the values of `names`. The other axes would only repeat the same cases."""
        keys = self._point_keys(names)
        for values in itertools.product(*(self.axes[key].values for key in keys)):
            yield self._scope(zip(keys, values, strict=True))

    def constants(self) -> Scope:
        """The names that have one value."""
        names = [name for name in (*self.own, *self.workload_keys) if self.count([name]) == 1]
        swept = [name for name in self.workload_keys if name not in names]
        return Scope(next(self.points(names)).written, [*self.own, *swept], self.hydra)

    def _scope(self, values: Iterable[tuple[str, Any]]) -> Scope:
        written: dict[str, Any] = {}
        for key, value in values:
            name, _, field = key.partition(".")
            if field and name != "args" and name in self.axes:
                whole = written[name]
                if not isinstance(whole, dict) or root(field) not in whole:
                    raise Invalid(key, unknown("field", field, whole if isinstance(whole, dict) else ()))
            written[name] = merged(written.get(name), under(field, value))
        return Scope(written, self.own, self.hydra)
