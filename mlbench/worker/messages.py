"""What a worker answers. Each class comes from the method of `Session` that its docstring names."""

from __future__ import annotations

import itertools
import os
import re
import tempfile
from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

import numpy as np

# The name of the benchmark's own input values, beside the other sets that a case is checked on.
STATED = "stated"


def for_users(text: str) -> str:
    """With the array `out.0` as "output 0", and its value `out.0[3, 7]` as "output 0 at [3, 7]"."""
    return re.sub(r"(?<![\w./])out\.(\d+)(\[)?", lambda m: f"output {m[1]}{' at [' if m[2] else ''}", text)


def save_arrays(arrays: Mapping[str, np.ndarray], folder: str) -> dict[str, str]:
    """Arrays travel as .npy files. This gives the path of each."""
    folder = tempfile.mkdtemp(dir=folder)
    paths = {name: os.path.join(folder, f"{number}.npy") for number, name in enumerate(arrays)}
    for name, path in paths.items():
        np.save(path, arrays[name], allow_pickle=False)
    return paths


def load_arrays(paths: Mapping[str, str]) -> dict[str, np.ndarray]:
    """They are mapped and not read, so each holds a file open."""
    return {name: np.load(path, mmap_mode="r") for name, path in paths.items()}


@dataclass(frozen=True)
class Started:
    """`start`."""

    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PeerGroup:
    """Which other contenders must give the same results, where there is no reference."""

    # Those with an equal key. None where no other can, as with random results.
    key: str | None = ""
    # What agreement within the group leaves unchecked.
    scope: str | None = None
    # Why it is unchecked if it has no peer, where its kind cannot know that before running it.
    unchecked: str | None = None
    # It runs as its author wrote it, with no weights of mlbench's choosing, so other variants must agree.
    as_written: bool = True

    def must_agree(self, other: PeerGroup) -> bool:
        """As variants, or as a model and what is made from it."""
        return None not in (self.key, other.key) and (
            self.key == other.key or (self.as_written and other.as_written)
        )


@dataclass(frozen=True)
class Inspection:
    """What the first process of a case adds to `Prepared`. The fields of `Program` say more."""

    # The .npy file of each array to check.
    evidence: dict[str, str] = field(default_factory=dict)
    peers: PeerGroup = PeerGroup()
    settings: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unranked: str | None = None
    caveats: dict[str, str] = field(default_factory=dict)
    imports: dict[str, dict[str, str]] = field(default_factory=dict)
    output_names: list[str] = field(default_factory=list)
    load_seconds: float | None = None
    # Whether later calls can be checked; whether each of those needs a reset first; and whether two calls
    # in a row gave results that differ in any bit.
    rechecked: bool = False
    resets: bool = False
    varies: bool = False
    # The host memory that one more such process would take, in bytes.
    footprint: int = 0
    peak_memory_bytes: int | None = None


@dataclass(frozen=True)
class Prepared:
    """`prepare`."""

    seconds: float = 0.0
    first_call_seconds: float | None = None
    batches_per_call: int = 1
    inspection: Inspection = field(default_factory=Inspection)


@dataclass(frozen=True)
class WarmedUp:
    """`warm_up`."""

    call_seconds: float
    # Of the synchronisation that ends a slice, or each call where there is a `Program.before_call`.
    wait_seconds: float
    calls: int = 0
    # See `Slice.untimed`.
    untimed: float = 0.0


@dataclass(frozen=True)
class LeadIn:
    """The untimed calls at the start of a turn. They begin with up to two steps of `step` calls each."""

    calls: int = 0
    step: int = 1

    @property
    def brief(self) -> LeadIn:
        """One step, which is enough where no other contender has run in between."""
        return LeadIn(min(self.calls, self.step), self.step)

    def parts(self, calls_per_slice: int) -> list[int]:
        """The steps, and the rest in parts of a slice's length, so that a pause shows as in a slice."""
        sizes = itertools.chain([self.step] * 2, itertools.repeat(max(calls_per_slice, self.step)))
        parts, left = [], self.calls
        while left > 0:
            parts.append(min(left, next(sizes)))
            left -= parts[-1]
        return parts


@dataclass(frozen=True)
class Slice:
    """`time` gives a list of them."""

    seconds: float
    calls: int
    # The untimed calls just before it, as the seconds and the calls of each of `LeadIn.parts`.
    lead_in: Sequence[tuple[float, int]] = ()
    # The most of both that is due to other programs and the hypervisor.
    interference: float = 0.0
    # The mean seconds of one `Program.before_call`. Whatever is sized by a call's cost must add them.
    untimed: float = 0.0


@dataclass(frozen=True)
class SingleCalls:
    """`single_calls`."""

    # Of each call, with its wait.
    seconds: list[float]
    # What the same stopwatch shows for a call that does nothing.
    clock_seconds: float = 0.0
    # The most of them all that is due to other programs and the hypervisor.
    interference: float = 0.0


@dataclass(frozen=True)
class Finished:
    """`finish`."""

    # In the median slice.
    faults_per_second: float = 0.0
    # In the first process: the host memory gained since the warm-up began, in bytes.
    growth: int | None = None


@dataclass(frozen=True)
class Deviation:
    """`repeat`, for each set of values: the later results that were furthest from the checked ones."""

    results: dict[str, str]
    distance: float
    # How many calls differed in any bit, of how many, and whether all of those gave one result.
    count: int = 1
    checked: int = 1
    alike: bool = True


@dataclass(frozen=True)
class Profiled:
    """`profile`: the mean seconds per batch, over so many steps."""

    steps: int
    operators: dict[str, float]
    scopes: dict[str, float]
    # By scope and then operator, over the steps.
    quartiles: dict[str, dict[str, list[float]]]
    # The share of its threads' time in which they waited for a CPU.
    waiting: float | None
    # See `Profiler.fused`.
    fused: dict[str, list[str]]
