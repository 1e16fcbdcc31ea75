"""mlbench's times on a GPU beside those of `triton.testing.do_bench`, on the same call in one process."""

import itertools
import random
import statistics
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from bench.common import Row
from bench.contenders import staged
from mlbench import backends
from mlbench.cases import Comparison
from mlbench.running.comparison.contender import Contender
from mlbench.running.comparison.turns import take_turns
from mlbench.running.workers.processes import Worker

ROUNDS, MILLISECONDS = 3, 30
SETTINGS = ("device=cuda", f"measure.seconds={MILLISECONDS / 1000}", "measure.processes=1")
# At their own batch sizes, the last two would leave a large GPU idle.
EXPERIMENTS = (("ops",), ("transformer_ops", "batch_size=128"), ("resnet", "batch_size=128"))
# Smaller inputs take longer to rotate than all the rest, for a time that is the launch's anyway.
LEAST_COLD_BYTES = 1 << 20
# Cases under this many of do_bench's microseconds are reported apart.
SHORT = 100
TARGET = 0.03


@dataclass(frozen=True)
class Times:
    """In microseconds."""

    benchmark: str
    backend: str
    dtype: str
    cache: str
    wall: float
    device: float | None
    peer: float


def rows() -> Iterator[Row]:
    found = []
    for name, *overrides in EXPERIMENTS:
        contenders = ("backend=torch,jax", "dtype=float32,bfloat16")
        for times in measured(f"+experiment={name}", *contenders, *overrides):
            print(name, *asdict(times).values(), file=sys.stderr)
            found.append(times)
    return summary(found)


def summary(found: list[Times]) -> Iterator[Row]:
    for cache, short, backend in itertools.product(("warm", "cold"), (False, True), ("torch", "jax")):
        group = [t for t in found if (t.cache, t.peer < SHORT, t.backend) == (cache, short, backend)]
        for figure in ("device", "wall"):
            pairs = [(getattr(t, figure), t.peer) for t in group if getattr(t, figure)]
            if not pairs:
                continue
            close = sum(abs(ours / peer - 1) <= TARGET for ours, peer in pairs)
            ratio = statistics.median(ours / peer for ours, peer in pairs)
            apart = statistics.median(ours - peer for ours, peer in pairs)
            yield Row(
                f"{backend}, {cache}, {'under' if short else 'from'} {SHORT} µs: {figure} time",
                f"median {ratio:.3f} of the peer's ({apart:+.1f} µs); {close} of {len(group)} hold",
                "do_bench",
                f"within {TARGET:.0%}",
                close == len(group),
            )


def measured(*overrides: str) -> Iterator[Times]:
    """Starting CUDA takes longer than timing a case, so the cases of a backend and dtype share a process."""
    workers: dict[tuple[str, str], Worker] = {}
    with staged(*overrides, *SETTINGS) as contenders:
        for comparison, contender in contenders:
            settings, ready = contender.case.settings, contender.staged
            if (key := (settings.backend, settings.dtype)) not in workers:
                workers[key] = Worker(ready.server(), contender.log, comparison.timeout)
                workers[key].ask("call", function="bench.peers.triton_timer:install", payload=MILLISECONDS)
            contender.worker = workers[key]
            plugin = backends.registered()[settings.backend].value
            contender.turn("start", backend=plugin, job=asdict(ready.job), cpus=ready.cpus)
            contender.facts |= contender.turn("prepare", evidence=None, whole_run=False)
            yield _times(comparison, contender, "warm")
            if ready.input_bytes >= LEAST_COLD_BYTES:
                contender.turn("rotate", copies=contender.copies())
                yield _times(comparison, contender, "cold")


def _times(comparison: Comparison, contender: Contender, cache: str) -> Times:
    walls, peers = [], []
    for _ in range(ROUNDS):
        contender.samples.clear()
        take_turns([contender], comparison, random.Random())
        if contender.failure:
            raise contender.failure
        walls.append(statistics.median(contender.samples[0]))
        peers.append(contender.turn("do_bench", cold=cache == "cold"))
    device = contender.turn("device_seconds", calls=contender.facts["calls_per_slice"])
    seconds = (statistics.median(walls), device, statistics.median(peers))
    settings = contender.case.settings
    microseconds = (value and round(value * 1e6, 2) for value in seconds)
    return Times(comparison.benchmark, settings.backend, settings.dtype, cache, *microseconds)
