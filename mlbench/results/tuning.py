"""What `tune` looks for, and what it found."""

from dataclasses import dataclass, field, replace
from math import log
from pathlib import Path

from mlbench.results import quality, times
from mlbench.results.records import Record
from mlbench.results.statistics import Estimate

# The reason in the record of a contender whose build or first call the budget cut short.
NOT_TRIED = "the budget left no time to try it"
HALVES = ("float16", "bfloat16")


@dataclass(frozen=True)
class Goal:
    # Otherwise it is the time of a call, and each batch size is a workload with a winner of its own.
    throughput: bool = False
    # Seconds and bytes.
    max_p99: float | None = None
    max_memory: float | None = None


@dataclass
class Answer:
    """For one workload, or for one over all its batch sizes."""

    experiment: str
    benchmark: str
    axes: dict[str, object]
    # The records of the search, the fastest first.
    searched: list[Record] = field(default_factory=list)
    # Those of the contenders that were then timed afresh. The winner and its ratio come from these.
    confirmed: list[Record] = field(default_factory=list)
    winner: Record | None = None
    ties: list[Record] = field(default_factory=list)
    # The fastest that gives up no precision, where the winner does.
    full_precision: Record | None = None
    # By case id: why one that has a time may not win.
    ruled_out: dict[str, str] = field(default_factory=dict)
    # Why there is no winner.
    problem: str | None = None
    # What the winner is handed over as: its preset's file, and a program that needs no mlbench.
    preset: Path | None = None
    snippet: str | None = None

    def baseline(self, record: Record) -> Record | None:
        """That of a confirmed record's own batch size."""
        return next((r for r in self.confirmed if r.is_baseline and r.workload == record.workload), None)


def relative(record: Record, rival: Record) -> Estimate:
    """Its time per item over the rival's. Of different batch sizes, only whole processes are paired."""
    if record.workload != rival.workload:
        record = record.model_copy(update={"interleaved": False})
    estimate = times.while_together(record, rival)
    shift = log(_batch(rival) / _batch(record))
    return replace(estimate, logs=tuple(each + shift for each in estimate.logs))


def _batch(record: Record) -> int:
    return record.settings.get("batch_size") or 1


def is_untried(record: Record) -> bool:
    """A build puts its own words before the reason."""
    return record.status == "timeout" and NOT_TRIED in (record.reason or "")


def is_full_precision(record: Record) -> bool:
    settings = record.settings
    reduced = settings.get("dtype") in HALVES or settings.get("autocast") or settings.get("tf32")
    return not (reduced or quality.lossy(record))
