"""`tune` in a third of the time that a sweep of the same contenders takes, beside that sweep's best."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import mlbench
from bench.common import Row, experiment
from mlbench.core.plan import Comparison
from mlbench.engine.engine import Engine
from mlbench.engine.workers.pool import Pool
from mlbench.results import ranking

TRIES, NEEDED, NEAR = 10, 9, 0.03
# One grid cannot tell contenders 3% apart, so its best few and the winners are timed together for longer.
BEST_FEW, PROCESSES = 3, 40

BLOCKED = """
import numpy as np


def distances(x, y, rows):
    found = np.empty((len(x), len(y)), x.dtype)
    squares = (y * y).sum(1)
    for start in range(0, len(x), rows):
        block = x[start : start + rows]
        part = (block * block).sum(1)[:, None] - 2 * block @ y.T + squares
        found[start : start + rows] = np.sqrt(np.maximum(part, 0))
    return found
"""
ROWS = (2, 4, 8, 16, 32, 48, 64, 96, 128, 256, 512, 1024)
KERNEL = """
matrix:
  threads: [2, 1]
benchmarks:
  distances:
    inputs: {x: [1024, 64], y: [1024, 64]}
    variants:
""" + "".join(
    f"      rows_{rows}: {{function: {{numpy: {{call: 'blocked.py:distances', args: {{rows: {rows}}}}}}}}}\n"
    for rows in ROWS
)
NETWORK = """
batch_size: 1
matrix:
  backend: [torch, jax, tf, onnxruntime, openvino]
  compile: [eager, graph, jit]
  threads: [2, 1]
  layout: [nchw, nhwc]
  exclude:
    - {backend: [torch, jax], compile: graph}
    - {backend: torch, compile: jit}
    - {backend: tf, compile: [eager, graph], layout: nchw}
    - {backend: [onnxruntime, openvino], compile: [eager, jit]}
    - {backend: [onnxruntime, openvino], layout: nhwc}
benchmarks:
  resnet18: {model: resnet, args: {size: 18, image_size: 96}}
"""


def rows() -> Iterator[Row]:
    Path("blocked.py").write_text(BLOCKED)
    yield _row("a NumPy kernel's block size and threads", experiment("kernel", KERNEL))
    yield _row("ResNet-18's framework, compiler, threads and layout", experiment("network", NETWORK))


def _row(what: str, override: str) -> Row:
    out = override.partition("=")[2]
    grid_seconds, _ = _mlbench(override, f"out={out}")
    grid = mlbench.load(out)
    timed = ranking.by_time(grid.records)
    ids = {json.dumps(each.contender): each.id for each in timed}
    tuned = [
        _mlbench("tune", override, f"--budget={grid_seconds / 3}", "--format=json") for _ in range(TRIES)
    ]
    found = [json.loads(printed)["workloads"][0] for _, printed in tuned]
    winners = [ids.get(json.dumps(each["winner"])) for each in found]
    untried = max(len(each["not_tried"]) for each in found)
    behind = _behind(grid.plan.comparisons[0], [*(each.id for each in timed[:BEST_FEW]), *winners])
    losses = [behind[winner] for winner in winners if winner]
    hits, longest = sum(loss <= NEAR for loss in losses), max(seconds for seconds, _ in tuned)
    return Row(
        f"`tune` over {len(timed)} contenders: {what}",
        f"within {NEAR:.0%} of the best in {hits} of {TRIES}, at worst {max(losses, default=0):.1%} behind, "
        f"no answer in {TRIES - len(losses)}, up to {untried} not tried; "
        f"{statistics.median(seconds for seconds, _ in tuned):.0f} s, "
        f"at most {longest / grid_seconds:.2f} of the grid's time",
        f"the full grid: {grid_seconds:.0f} s, its own pick {behind[timed[0].id]:.1%} behind",
        f"{NEEDED} of {TRIES}, in a third of the time",
        hits >= NEEDED and longest <= grid_seconds / 3,
    )


def _behind(grid: Comparison, ids: Sequence[str | None]) -> dict[str, float]:
    """How much slower each is than the best of them."""
    cases = tuple(case for case in grid.cases if case.id in ids)
    measure = replace(grid.measure, processes=PROCESSES, seconds=PROCESSES / 5)
    with Pool(Path("logs")) as pool:
        longer = grid.model_copy(update={"cases": cases, "baseline": cases[0].id, "measure": measure})
        records = Engine(pool).run(longer, calibrate=False)
    ratios = {each.id: each.ratio.value if each.ratio else 1.0 for each in records}
    return {case: ratio / min(ratios.values()) - 1 for case, ratio in ratios.items()}


def _mlbench(*words: str) -> tuple[float, str]:
    """The seconds of the whole command, and what it printed."""
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "mlbench", *words], capture_output=True, text=True)
    if done.returncode > 1:
        raise RuntimeError(done.stderr)
    return time.monotonic() - start, done.stdout
