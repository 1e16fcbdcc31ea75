"""How often the gate blames identical contenders for a bad neighbour."""

from collections.abc import Iterator
from dataclasses import replace

import mlbench
from bench.common import PEERS, Row, experiment, hog
from bench.ratios import BESIDE_HOG, EXPERIMENT
from mlbench.results import gate


def rows() -> Iterator[Row]:
    name = experiment("alarms", EXPERIMENT.format(work=PEERS / "work.py", second="usual"))
    with hog():
        archive = mlbench.run([name, "backend=torch", f"seed=range({BESIDE_HOG})"])
    stalls = slower = either = 0
    for seed in range(BESIDE_HOG):
        # Gated alone, since the intervals of many cases together are wider.
        pair = tuple(record for record in archive.records if record.settings["seed"] == seed)
        (judgement,) = gate.within(replace(archive, manifest={}, records=pair), "variant").judged
        paused, blamed = any("stalls" in record.notes for record in pair), judgement.verdict == "slower"
        stalls, slower, either = stalls + paused, slower + blamed, either + (paused or blamed)
    yield Row(
        f"`stalls` or `slower` for identical contenders beside a bursty hog, of {BESIDE_HOG}",
        f"{either} ({stalls} `stalls`, {slower} `slower`)",
        "",
        "at most 1",
        either <= 1,
    )
