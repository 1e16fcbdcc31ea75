"""Whether taking turns biases a time: a slice just after a rival's turn, over one in a long run alone."""

import math
import random
from collections.abc import Iterator

from bench.common import Row, experiment
from bench.contenders import prepared, staged
from mlbench.engine import turns
from mlbench.results import statistics
from mlbench.worker.process.session import Session

EXPERIMENT = """
benchmarks:
  matmul 64x64: {op: matmul, inputs: {x: [64, 64], y: [64, 64]}}
  add of 2 MB tensors, which fit in the cache: {op: elementwise_add, inputs: {x: [512, 1024], y: [512, 1024]}}
  conv 3x3: {op: conv2d, inputs: {x: [1, 64, 56, 56], w: [64, 64, 3, 3]}, args: {padding: same}}
"""
# Its turn empties every cache.
RIVAL = "benchmarks: {rival: {op: relu, inputs: {x: [6000, 1024]}}}"
PROCESSES, ROUNDS = 5, 30
ALONE_SECONDS = 0.03


def rows() -> Iterator[Row]:
    with staged(experiment("rival", RIVAL), "backend=numpy") as rivals:
        (_, rival), found = next(rivals), {}
        with prepared(rival), staged(experiment("ours", EXPERIMENT), "backend=tf,jax,torch") as contenders:
            for comparison, contender in contenders:
                after, alone = [], []
                for _ in range(PROCESSES):
                    with prepared(contender):
                        turns.take_turns(
                            [contender], comparison.model_copy(update={"steps": 1}), random.Random()
                        )
                        (plan,) = turns.schedule(
                            [(contender.call_seconds, contender.wait_seconds)], comparison
                        )
                        long = math.ceil(ALONE_SECONDS / contender.call_seconds)
                        after.append([]), alone.append([])
                        for _ in range(ROUNDS):
                            rival.turn(Session.time, 0, [1])
                            after[-1].append(
                                contender.turn(Session.time, plan.lead_in, plan.calls[:1])[0].seconds
                            )
                            alone[-1].append(contender.turn(Session.time, long, plan.calls[:1])[0].seconds)
                ratio = statistics.ratio(after, alone)
                found.setdefault(comparison.benchmark, {})[contender.case.settings.backend] = ratio
    for benchmark, ratios in found.items():
        yield Row(
            f"a turn after a rival has emptied the caches: {benchmark}",
            ", ".join(
                f"{backend} {ratio.value:.3f} ±{ratio.margin():.1%}" for backend, ratio in ratios.items()
            ),
            "the same process running alone 1",
            "within 3%",
            all(abs(ratio.value - 1) <= 0.03 for ratio in ratios.values()),
        )
