"""A benchmark at one point of the matrix, as a workload that is within the limits."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mlbench.config.expanding.benchmarks import Benchmark, Variant
from mlbench.config.language.names import Scope
from mlbench.core import catalog
from mlbench.errors import Invalid
from mlbench.kinds import common
from mlbench.planning.contenders import Contender
from mlbench.planning.workloads import Workload, make_workload
from mlbench.settings import Options, Settings


class Workloads:
    """Those of one benchmark. Points of the matrix that give the same definitions share one."""

    def __init__(self, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self._known: dict[str, Workload] = {}

    def at(self, scope: Scope, swept: dict[str, Any], names: set[str]) -> tuple[Workload, set[str]]:
        """The workload, and which of the `swept` arguments it took. It refers to `names`."""
        benchmark = self.benchmark
        values = {key: scope.value(key) for key in catalog.WORKLOAD if key not in scope.own}
        written, takes = {}, []
        # Every variant, selected or not, so that the workload's id does not depend on the selection.
        for variant in benchmark.variants:
            written[variant.name], arguments = variant.definition(scope, swept)
            takes.append(arguments)
        _check_alike(benchmark.variants, takes)
        key = repr((values, [vars(definition) for definition in written.values()], sorted(names)))
        if key not in self._known:
            self._known[key] = make_workload(
                benchmark.name, written, values, names, lambda name: benchmark.variant(name).located()
            )
        return self._known[key], set().union(*takes)

    def admits(self, workload: Workload, contenders: Iterable[Contender], options: Options) -> bool:
        """False if `max_flops` leaves it out. Raises Invalid if it is too large, or a file is missing."""
        cases = dict.fromkeys((contender.variant, contender.values["dtype"]) for contender in contenders)
        sizes = [(name, *self._size(workload, name, dtype)) for name, dtype in cases]
        if options.max_flops and any((flops or 0) > options.max_flops for _, flops, _ in sizes):
            return False
        for name, _, size in sizes:
            if size > options.max_bytes:
                problem = (
                    f"its tensors take {size >> 30:,} GiB ({size:,} bytes), over the limit of "
                    f"{options.max_bytes:,.0f} bytes per case. Make them smaller, or raise max_bytes"
                )
                raise Invalid(self.benchmark.variant(name).key, problem)
        standard = [workload.standard] if cases and workload.standard is not None else []
        for name in dict.fromkeys([*(name for name, _ in cases), *standard]):
            self._check_files(workload, name)
        return True

    def _size(self, workload: Workload, name: str | None, dtype: Any) -> tuple[int | None, int]:
        """A case's FLOPs, where they are known, and its bytes."""
        definition = workload.variants[name]
        with self.benchmark.variant(name).located():
            work = common.work(definition, Settings("", dtype=dtype, **workload.values))
        inputs = sum(
            math.prod(spec.shape) * _item_size(spec.dtype or dtype) for spec in definition.inputs.values()
        )
        return work.flops, max(work.memory or 0, inputs)

    def _check_files(self, workload: Workload, name: str | None) -> None:
        definition = workload.variants[name]
        with self.benchmark.variant(name).located():
            for file in common.files(definition):
                if not Path(file).exists():
                    raise Invalid(
                        definition.kind, f"there is no file {file}. A relative path starts at {Path.cwd()}"
                    )


def _item_size(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


def _check_alike(variants: tuple[Variant, ...], takes: list[list[str]]) -> None:
    """An operator's argument changes the mathematics, so it must reach every variant."""
    needed = {
        name for each, names in zip(variants, takes, strict=True) if each.kind == "op" for name in names
    }
    for variant, names in zip(variants, takes, strict=True):
        for name in sorted(needed.difference(names)):
            problem = f"args.{name} would change the operator and not this variant. Give it that argument too"
            raise Invalid(variant.key, f'{problem}, or use a name of your own, as in "${{{name}}}"')
