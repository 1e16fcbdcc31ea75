"""Hub models: each runtime's time beside a hand-written loop, and one comparison beside optimum-benchmark."""

import math
import os
import statistics as plain
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from bench import native, release
from bench.common import PEERS, Row
from bench.contenders import staged
from mlbench.results import statistics

PROCESSES, REPEATS = 12, 8
CONTENDERS = (
    ["backend=torch,inductor"],
    ["backend=onnxruntime,openvino", "quantize=none,int8"],
)
COMPARISON = ("+experiment=hub_models", "only=minilm", "backend=torch,onnxruntime")
# It needs an older transformers, and so an environment of its own.
PEER = ("optimum-benchmark==0.6.0", "optimum==2.1.0", "optimum-onnx[onnxruntime]==0.1.0")


def rows() -> Iterator[Row]:
    os.environ |= {"MLBENCH_CACHE": str(Path("cache").absolute())}
    yield from _beside_optimum()
    release.python(False, "-m", "bench.by_hand.hub_models")
    for model in ("minilm", "resnet50"):
        for contenders in CONTENDERS:
            yield from _beside_loops(model, contenders)


def _beside_loops(model: str, overrides: list[str]) -> Iterator[Row]:
    with staged("+experiment=hub_models", f"only={model}", "measure.min_slices=20", *overrides) as contenders:
        for comparison, ours in contenders:
            settings = ours.case.settings
            arguments = [model, settings.compile, str(Path(f"{model}.{settings.quantize}").absolute())]
            hand = native.against(
                comparison.model_copy(update={"benchmark": "hub"}), ours, arguments, PROCESSES
            )
            ratio = statistics.ratio(ours.samples, hand.samples)
            name = f"{settings.backend} {settings.compile}, quantize={settings.quantize}"
            yield Row(
                f"time over a hand-written loop: {model} on {name}",
                f"{ratio.value:.3f} ±{ratio.margin():.1%}",
                f"{statistics.seconds(hand.samples).value * 1e3:.3g} ms",
                "3%",
                abs(ratio.value - 1) <= 0.03,
            )


def _beside_optimum() -> Iterator[Row]:
    subprocess.run([sys.executable, "-m", "venv", "peer"], check=True)
    torch = "torch==" + version("torch").partition("+")[0]
    subprocess.run(["peer/bin/pip", "install", "--quiet", torch, *PEER], check=True, stdout=subprocess.PIPE)

    def ours() -> tuple[float, float]:
        sweep = release.sweep(False, *COMPARISON)
        return sweep.wall_seconds, sweep.records[1].ratio.value

    def theirs() -> tuple[float, float]:
        start = time.perf_counter()
        command = ["peer/bin/python", PEERS / "optimum_runner.py"]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return time.perf_counter() - start, float(printed.split()[-1])

    # Only our first run exports the model. The peer does so every time.
    runs = [(ours(), theirs()) for _ in range(REPEATS)]
    walls, ratios = ([[run[side][figure] for run in runs] for side in (0, 1)] for figure in (0, 1))
    what = f"MiniLM on torch and onnxruntime, {REPEATS} times"
    wall, peer_wall = map(plain.median, walls)
    first = f"{wall:.1f} s; {walls[0][0]:.1f} s with the export"
    yield Row(
        f"{what}: wall time", first, f"optimum-benchmark: {peer_wall:.1f} s", "no more", wall <= peer_wall
    )
    spreads = [plain.stdev(map(math.log, each)) for each in ratios]
    texts = [
        f"{spread:.1%} around {plain.median(each):.2f}" for spread, each in zip(spreads, ratios, strict=True)
    ]
    yield Row(
        f"{what}: standard deviation of the ratio",
        texts[0],
        f"optimum-benchmark: {texts[1]}",
        "no more",
        spreads[0] <= spreads[1],
    )
