"""mlbench's time over that of a loop written by hand, the two taking turns in processes of their own."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bench import by_hand
from bench.common import Row, experiment
from bench.contenders import prepared, staged
from mlbench.cases import Comparison
from mlbench.results import statistics
from mlbench.running.comparison.contender import Contender
from mlbench.running.comparison.turns import take_turns
from mlbench.running.workers.processes import Worker
from mlbench.worker.measuring import timing
from mlbench.worker.process import system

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


class ByHand(Contender):
    """It borrows a process and the turn-taking. Its set-up, its calls and its loop are its own."""

    order: dict[str, Any]

    def begin(self) -> None:
        self.worker = Worker(self.staged.server(), self.log, self.patience)
        self.worker.send("call", function="bench.native:prepare_by_hand", payload=self.order)

    def await_prepared(self) -> None:
        self.worker.answer()
        self.worker.suspend()
        self.facts["batches_per_call"] = 1

    def turn(self, do: str, **request: Any) -> Any:
        if do == "warm_up":
            return {
                "seconds": timing.warm_up(lambda n: self.turn("time", lead_in=0, slices=[n])[0], **request),
                "wait_seconds": 0,
            }
        if do == "time":
            return super().turn("call", function="bench.native:slice_by_hand", payload=request)
        return {"faults_per_second": 0}


def prepare_by_hand(order: dict[str, Any]) -> None:
    # In the allocator's state that workers have, or else whatever set-up happened to free would decide.
    system.settle_allocator()
    by_hand.prepare(order)


def slice_by_hand(request: dict[str, Any]) -> list[float]:
    system.move_to_first_cpu()
    if request["lead_in"]:
        by_hand.seconds(request["lead_in"])
    return [by_hand.seconds(calls) for calls in request["slices"]]


def rows() -> Iterator[Row]:
    matmul, everyone = experiment("matmul", MATMUL), f"{TRAINERS},numpy,onnxruntime"
    for size in (2, 512):
        yield _row(f"matmul {size}x{size}", [matmul, everyone, f"size={size}"], [size], processes=12)
    yield _row("`eager_overhead`'s 2x2 matmul, over `timeit`", MICRO, [], processes=20)
    yield _row("a ResNet-18 training step", [experiment("resnet18", RESNET), TRAINERS], [], processes=8)


def _row(what: str, overrides: list[str], arguments: list[int], processes: int) -> Row:
    ratios, theirs, holds = [], [], True
    with staged(*overrides) as contenders:
        for comparison, ours in contenders:
            hand = _against(comparison, ours, arguments, processes)
            estimate = statistics.ratio(ours.samples, hand.samples)
            ratio = estimate.value
            seconds = statistics.seconds(hand.samples).value
            holds &= abs(ratio - 1) <= max(0.03, NEGLIGIBLE_SECONDS / seconds)
            ratios.append(f"{ours.case.settings.backend} {ratio:.3f} ±{estimate.margin():.1%}")
            theirs.append(f"{seconds * 1e6:.3g} µs" if seconds < 1e-3 else f"{seconds * 1e3:.3g} ms")
    return Row(
        f"time over a hand-written loop: {what}", ", ".join(ratios), ", ".join(theirs), "3% or 50 ns", holds
    )


def _against(comparison: Comparison, ours: Contender, arguments: list[int], processes: int) -> Contender:
    settings = ours.staged.trial.settings
    hand = ByHand(**vars(replace(ours, facts={}, samples=[])))
    hand.order = {
        "backend": settings.backend,
        "threads": settings.threads,
        "workload": comparison.benchmark,
        "arguments": arguments,
    }
    for _ in range(processes):
        with prepared(ours), prepared(hand):
            take_turns([ours, hand], comparison, random.Random())
    return hand
