"""mlbench's time over that of a loop written by hand, the two taking turns in processes of their own."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bench import by_hand, release
from bench.common import Row, experiment
from bench.contenders import prepared, staged
from mlbench.core.plan import Comparison
from mlbench.engine.run import Run
from mlbench.engine.turns import take_turns
from mlbench.results import statistics
from mlbench.worker.measuring import timing
from mlbench.worker.messages import Finished, LeadIn, Prepared, WarmedUp
from mlbench.worker.process.session import Session

MATMUL = """
params: {size: 2}
benchmarks:
  matmul: {op: matmul, inputs: {x: [size, size], y: [size, size]}}
"""
RESNET = f"""
mode: train
batch_size: {by_hand.BATCH}
measure: {{min_slices: 10}}
benchmarks:
  resnet18: {{model: resnet, args: {{size: 18, image_size: {by_hand.IMAGE}}}}}
"""
MICRO = ["+experiment=eager_overhead", "only=matmul_2x2", "variant=function", "backend=torch"]
TRAINERS = "backend=tf,jax,torch,paddle"
NEGLIGIBLE_SECONDS = 50e-9


class ByHand(Run):
    """It borrows a process and the turn-taking. Its set-up, its calls and its loop are its own."""

    order: dict[str, Any]

    def begin(self) -> Callable[[], None]:
        self.worker = self.pool.worker(self.case, self.job, self.seconds_left)
        self.worker.ask(Session.call, "bench.in_worker:prepare_by_hand", self.order)
        return self.worker.suspend

    def turn(self, method: Any, *request: Any) -> Any:
        if method is Session.warm_up:
            window, limit, settled = request
            made = []

            def timed(calls: int) -> float:
                made.append(calls)
                return self.turn(Session.time, LeadIn(), [calls])[0].seconds

            return WarmedUp(timing.warm_up(timed, window, limit, settled=settled), 0, sum(made))
        if method is Session.time:
            return super().turn(Session.call, "bench.in_worker:turn_by_hand", request[:2])
        return Finished()


def rows() -> Iterator[Row]:
    matmul, everyone = experiment("matmul", MATMUL), f"{TRAINERS},numpy,onnxruntime,openvino"
    for request in (
        *((f"matmul {size}x{size}", [matmul, everyone, f"size={size}"], [size], 12) for size in (2, 512)),
        ("`eager_overhead`'s 2x2 matmul, over `timeit`", MICRO, [], 20),
        ("a ResNet-18 training step", [experiment("resnet18", RESNET), TRAINERS], [], 8),
    ):
        # The release measures itself with its own copy of this file, and has no openvino.
        known = repr(request).replace(",openvino", "")
        theirs = release.python(True, "-c", f"from bench.native import _row; print(_row(*{known}).ours)")
        row = _row(*request)
        yield replace(row, peer=f"{row.peer}; {release.RELEASE}: {theirs.strip()}")


def _row(what: str, overrides: list[str], arguments: list[int], processes: int) -> Row:
    ratios, theirs, holds = [], [], True
    with staged(*overrides) as contenders:
        for comparison, ours in contenders:
            hand = against(comparison, ours, arguments, processes)
            estimate = statistics.ratio(ours.samples, hand.samples)
            ratio = estimate.value
            seconds = statistics.seconds(hand.samples).value
            holds &= abs(ratio - 1) <= max(0.03, NEGLIGIBLE_SECONDS / seconds)
            ratios.append(f"{ours.case.settings.backend} {ratio:.3f} ±{estimate.margin():.1%}")
            theirs.append(f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:.3g} ms")
    return Row(
        f"time over a hand-written loop: {what}", ", ".join(ratios), ", ".join(theirs), "3% or 50 ns", holds
    )


def against(comparison: Comparison, ours: Run, arguments: list[Any], processes: int) -> Run:
    settings = ours.job.settings
    hand = ByHand(**vars(replace(ours, first=Prepared(), samples=[], slices=[], losses=[])))
    hand.order = {
        "backend": settings.backend,
        "threads": settings.threads,
        "workload": comparison.benchmark,
        "arguments": arguments,
    }
    seconds = comparison.measure.seconds / comparison.measure.planned_processes
    for _ in range(processes):
        with prepared(ours), prepared(hand):
            hand.first = Prepared(batches_per_call=ours.first.batches_per_call)
            take_turns([ours, hand], comparison, random.Random(), seconds)
    return hand
