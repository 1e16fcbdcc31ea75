"""Measuring, once per engine, the cost of an empty call and the device's peak rates."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mlbench.core import backends
from mlbench.core.plan import Case, Comparison, Definition, Input
from mlbench.engine.host import machine
from mlbench.engine.run import Run
from mlbench.kinds.llm import STEP_BYTES
from mlbench.kinds.registry import kind_of
from mlbench.planning.comparisons import make_comparison
from mlbench.planning.contenders import Contender, Interpreter
from mlbench.planning.workloads import Workload, make_workload
from mlbench.results import statistics
from mlbench.results.records import Record, Roof
from mlbench.settings import Measure, Options
from mlbench.worker import Settings

# No backend's empty call takes nearly this long, so slower cases need no overhead measurement.
SLOWER_THAN_OVERHEAD = 0.002
# A case is flagged when the empty call is this share of its time.
MOSTLY_OVERHEAD = 0.5

BRIEF = Measure(seconds=0.03, processes=1, warmup_seconds=0.05)
THOROUGH = Measure(seconds=0.5, processes=1, min_slices=5)
# Square matrices large enough for a matrix product to reach its peak.
PEAK_SIDE = {"cpu": 1536, "cuda": 8192}
# On a CPU, a framework's convolution may be much nearer the peak than its product, which another library
# computes. With this stride no kernel saves arithmetic by Winograd's method.
PEAK_CONVOLUTION = {"x": (2, 128, 67, 67), "w": (256, 128, 5, 5)}
PEAK_STRIDE = 2
# For the rate of reading: a matrix with rows of this length, and this many times the last-level cache.
ROW, BEYOND_CACHE = 4096, 8
# The settings of a case that its calibration shares.
KEPT = ("backend", "device", "threads", "python", "onednn", "env")


class Calibration:
    def __init__(self, measure: Callable[[Comparison], list[Record]]) -> None:
        self._measure = measure
        self._known: dict[tuple[object, ...], statistics.Samples] = {}

    def apply(self, run: Run, comparison: Comparison) -> None:
        if run.failure or run.whole_run:
            return
        self._overhead(run)
        if STEP_BYTES in run.first.inspection.metrics:
            run.bandwidth = self._bandwidth(run.case.settings)
        if comparison.profile:
            run.roof = self._roof(run.case, comparison)

    def _overhead(self, run: Run) -> None:
        case = run.case
        call = statistics.seconds(run.samples).value * run.first.batches_per_call
        if call > SLOWER_THAN_OVERHEAD or kind_of(case.definition).times_overhead:
            return
        mode = "grad" if case.settings.mode in ("grad", "train") else "infer"
        empty = operator_workload("relu", {"x": (1,)}, mode)
        samples = self._time(case, empty, BRIEF, compile=case.settings.compile)
        if samples and statistics.seconds(samples).value > MOSTLY_OVERHEAD * call:
            run.notes["overhead"] = (
                "at least half of this time is what any call costs in this backend, even on one value. To "
                "time the computation itself, use larger inputs"
            )

    def _bandwidth(self, settings: Settings) -> float | None:
        """Decoding only reads, as a matrix times a vector does. A runtime need not have that operator."""
        on_cpu = settings.device == "cpu"
        reader = Settings("numpy" if on_cpu else "torch", device=settings.device, threads=settings.threads)
        rows = BEYOND_CACHE * machine.cache_bytes(settings.device) // (4 * ROW)
        product = operator_workload("matmul", {"x": (rows, ROW), "y": (ROW, 1)})
        like = Case(id="", definition=product.variants[None], settings=reader, contender={})
        return self._peak([like], [(product, 4 * rows * ROW)])

    def _roof(self, case: Case, comparison: Comparison) -> Roof | None:
        """The best that any contender on the same device, threads and dtype reaches."""

        def hardware(settings: Settings) -> tuple[object, ...]:
            return settings.device, settings.threads, settings.dtype, settings.tf32

        settings = case.settings
        side = PEAK_SIDE.get(settings.device.partition(":")[0])
        if side is None:
            return None
        size = {"float64": 8, "float32": 4}.get(settings.dtype, 2)
        count = 2 * machine.cache_bytes(settings.device) // size
        arithmetic = [operator_workload("matmul", {"x": (side, side), "y": (side, side)})]
        if settings.device == "cpu":
            arithmetic.append(operator_workload("conv2d", PEAK_CONVOLUTION, stride=PEAK_STRIDE))
        traffic = (
            (operator_workload("reduce_sum", {"x": (2 * count // 1024, 1024)}), 2 * count * size),
            (operator_workload("elementwise_add", {"x": (count,), "y": (count,)}), 3 * count * size),
        )
        rivals = [rival for rival in comparison.cases if hardware(rival.settings) == hardware(settings)]
        flops = self._peak(rivals, [(each, _flops(each, settings)) for each in arithmetic])
        moved = self._peak(rivals, traffic)
        return Roof(flops_per_second=flops, bytes_per_second=moved) if flops and moved else None

    def _peak(self, rivals: Sequence[Case], probes: Sequence[tuple[Workload, int]]) -> float | None:
        """The best rate of work. Another `compile` may bring another library, several times as fast."""
        rates = []
        for rival, (workload, work) in itertools.product(rivals, probes):
            settings = rival.settings
            backend = backends.backend(settings.backend)
            best: dict[str, Any] = {"dtype": settings.dtype, "tf32": settings.tf32}
            if "weights" in backend.applied_settings:
                best["weights"] = "constant"
            for compile in dict.fromkeys((backend.compile[0], settings.compile)):
                if samples := self._time(rival, workload, THOROUGH, compile=compile, **best):
                    rates.append(work / min(samples[0]))
        return max(rates, default=None)

    def _time(self, like: Case, workload: Workload, measure: Measure, **chosen: Any) -> statistics.Samples:
        """Samples of a workload on the backend, interpreter and device of `like`. Empty if it fails."""
        kept = {key: getattr(like.settings, key) for key in KEPT}
        interpreter = Interpreter(like.interpreter, like.interpreter) if like.interpreter else None
        contender = Contender(kept | chosen, interpreter, like.settings.env_set)
        alone = make_comparison(workload, [contender], Options(measure=measure))
        key = (alone.cases[0].id, contender.env_set)
        if key not in self._known:
            self._known[key] = self._measure(alone)[0].samples
        return self._known[key]


def _flops(workload: Workload, settings: Settings) -> int:
    definition = workload.variants[None]
    return kind_of(definition).work(definition, Settings(settings.backend)).flops or 0


def operator_workload(
    op: str, shapes: Mapping[str, tuple[int, ...]], mode: str = "infer", **args: Any
) -> Workload:
    inputs = {name: Input(shape=shape) for name, shape in shapes.items()}
    written = Definition(kind="op", target=op, inputs=inputs, args=args)
    return make_workload(f"calibration: {op}", {None: written}, {"mode": mode})
