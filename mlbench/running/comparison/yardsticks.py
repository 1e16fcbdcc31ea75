"""Small measurements, made once per sweep, that put a case's time in proportion."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from mlbench import backends
from mlbench.cases import Case, Comparison, Definition, Input, Measure
from mlbench.kinds import kind
from mlbench.results import statistics
from mlbench.results.records import Record, Roof
from mlbench.running.comparison.contender import Contender
from mlbench.running.host import machine
from mlbench.worker import Settings

# No backend's empty call is near this long, so a slower case need not be held against it.
SLOWER_THAN_OVERHEAD = 0.002
# A case is flagged when the empty call is this share of its time.
MOSTLY_OVERHEAD = 0.5

BRIEF = Measure(seconds=0.03, processes=1, warmup_seconds=0.05)
THOROUGH = Measure(seconds=0.5, processes=1, min_slices=5)
# Square matrices large enough for a matrix product to reach its peak.
PEAK_SIDE = {"cpu": 1536, "cuda": 8192}


class Yardsticks:
    def __init__(self, run: Callable[[Comparison], list[Record]]) -> None:
        self._run = run
        self._known: dict[tuple[Settings, str], statistics.Samples] = {}

    def apply(self, contender: Contender, comparison: Comparison) -> None:
        if contender.failure or contender.whole_run:
            return
        self._overhead(contender)
        if comparison.profile:
            contender.facts["roof"] = self._roof(contender.case, comparison)

    def _overhead(self, contender: Contender) -> None:
        case = contender.case
        call = statistics.seconds(contender.samples).value * contender.facts["batches_per_call"]
        if call > SLOWER_THAN_OVERHEAD or kind(case.definition.kind).times_overhead:
            return
        mode = "grad" if case.settings.mode in ("grad", "train") else "infer"
        samples = self._time(case, "relu", {"x": (1,)}, BRIEF, compile=case.settings.compile, mode=mode)
        if samples and statistics.seconds(samples).value > MOSTLY_OVERHEAD * call:
            contender.notes["overhead"] = (
                "at least half of this time is the cost of any call in this backend, not of the work"
            )

    def _roof(self, case: Case, comparison: Comparison) -> Roof | None:
        """The best that any contender on the same device, threads and dtype reaches."""

        def hardware(settings: Settings) -> tuple[object, ...]:
            return settings.device, settings.threads, settings.dtype, settings.tf32

        side = PEAK_SIDE.get(case.settings.device.partition(":")[0])
        if side is None:
            return None
        size = {"float64": 8, "float32": 4}.get(case.settings.dtype, 2)
        count = 2 * machine.cache_bytes(case.settings.device) // size
        rates: dict[str, list[float]] = {"matmul": [], "reduce_sum": [], "elementwise_add": []}
        for rival in comparison.cases:
            if hardware(rival.settings) == hardware(case.settings):
                for op, inputs, work in (
                    ("matmul", {"x": (side, side), "y": (side, side)}, 2 * side**3),
                    ("reduce_sum", {"x": (2 * count // 1024, 1024)}, 2 * count * size),
                    ("elementwise_add", {"x": (count,), "y": (count,)}, 3 * count * size),
                ):
                    same: dict[str, Any] = {"dtype": case.settings.dtype, "tf32": case.settings.tf32}
                    if samples := self._time(rival, op, inputs, THOROUGH, **same):
                        rates[op].append(work / min(samples[0]))
        flops = max(rates["matmul"], default=math.nan)
        traffic = max(rates["reduce_sum"] + rates["elementwise_add"], default=math.nan)
        return None if math.isnan(flops + traffic) else Roof(flops_per_second=flops, bytes_per_second=traffic)

    def _time(
        self, like: Case, op: str, shapes: Mapping[str, tuple[int, ...]], measure: Measure, **chosen: Any
    ) -> statistics.Samples:
        """Samples of one operator on the backend, interpreter and device of `like`. Empty if it fails."""
        its = like.settings
        auto = backends.backend(its.backend).compile[0]
        kept: dict[str, Any] = {
            "device": its.device,
            "threads": its.threads,
            "python": its.python,
            "onednn": its.onednn,
        }
        settings = replace(Settings(its.backend), **{"compile": auto, **kept, **chosen})
        if (settings, op) not in self._known:
            alone = operator_comparison(op, shapes, [settings], measure, like.interpreter)
            self._known[settings, op] = self._run(alone)[0].samples
        return self._known[settings, op]


def operator_comparison(
    op: str,
    shapes: Mapping[str, tuple[int, ...]],
    contenders: list[Settings],
    measure: Measure,
    interpreter: str | None = None,
) -> Comparison:
    """A comparison of our own, which no experiment asked for."""
    written = Definition(
        kind="op", target=op, inputs={name: Input(shape=shape) for name, shape in shapes.items()}
    )
    cases = tuple(
        Case(
            id=f"yardstick{number}",
            definition=kind("op").resolve(written, settings),
            settings=settings,
            contender={"backend": settings.backend},
            interpreter=interpreter,
        )
        for number, settings in enumerate(contenders)
    )
    return Comparison(
        workload=op, experiment="", benchmark=op, axes={}, cases=cases, baseline=cases[0].id, measure=measure
    )
