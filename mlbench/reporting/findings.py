"""What an archive says besides its times: failures, caveats, latency, profiles and the roofline."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from mlbench.kinds.llm import STEP_BYTES
from mlbench.reporting import figures
from mlbench.reporting.text import counted, plain
from mlbench.results import times
from mlbench.results.archive import Archive
from mlbench.results.latency import SHARES
from mlbench.results.records import Latency, Record

# A number by itself, and not the 16 of float16. Messages that differ only in these are alike.
FIGURE = re.compile(r"(?<![\w.])\d[\d.,]*(e[-+]?\d+)?")
HASH = re.compile(r"[0-9a-f]{7,}")
LINE = re.compile(r"\.py:\d+")
MOST_CASES_NAMED = 3
# Processors and GPUs can do several FLOP for each byte that they move, so less than this waits for memory.
FEW_FLOPS_PER_BYTE = 1

NamedCases = list[tuple[str, Record]]


@dataclass
class Finding:
    """One message and the cases that it is about."""

    heading: str
    # The first case's message. `varies` is set if the others differ from it in their numbers.
    message: str
    cases: NamedCases = field(default_factory=list)
    varies: bool = False

    @property
    def lines(self) -> list[str]:
        lines = [plain(line).rstrip() for line in self.message.splitlines()]
        return [line for line in lines if line] or ["No reason was recorded."]

    @property
    def where(self) -> str:
        named = [name for name, _ in self.cases[:MOST_CASES_NAMED]]
        if self.varies:
            named[0] += " (whose figures are shown)"
        more = len(self.cases) - len(named)
        return "; ".join(named) + (f"; and {more:,} more" if more else "")


@dataclass(frozen=True)
class Bound:
    """A case against the roofline: the time that its arithmetic or its memory traffic alone would take."""

    share: float
    limit: str


def failures(cases: NamedCases) -> list[Finding]:
    """Cases that are not `ok`, the merely unsupported last."""
    found = _alike((r.status, r.reason or "", (name, r)) for name, r in cases if r.status != "ok")
    return sorted(found, key=lambda finding: finding.heading == "unsupported")


def caveats(record: Record) -> dict[str, str]:
    """What a reader of this case's figures should know, by a short name."""
    found = {"unranked": record.unranked} if record.unranked else {}
    if record.check.scope:
        found["check"] = record.check.scope
    return found | record.notes


def label(key: str) -> str:
    """A note's key, without the number that a record appends where it has several of one kind."""
    return re.sub(r"_\d+$", "", key)


def notes(cases: NamedCases) -> list[Finding]:
    """Notes, grouped by text."""
    return _alike((label(key), text, case) for case in cases for key, text in caveats(case[1]).items())


def problems(archive: Archive) -> list[str]:
    found = [plain(problem) for problem in archive.problems]
    if archive.missing:
        planned = counted(archive.manifest["cases"], "planned case")
        found.append(f"No record for {archive.missing:,} of {planned}. `mlbench resume` runs the rest.")
    return found


def tally(records: Iterable[Record]) -> str:
    statuses = Counter(record.status for record in records)
    parts = [f"{amount:,} {status}" for status, amount in statuses.most_common()]
    return f"{counted(statuses.total(), 'case')}: {', '.join(parts)}" if parts else "No records"


def latency(found: Latency) -> dict[str, str]:
    """The cells of a table's row, by heading."""
    cells = {name: " ".join(figures.percentile(getattr(found, name))).rstrip() for name in SHARES}
    return cells | {"max": figures.duration(found.max), "calls": f"{found.calls:,}"}


def bound(record: Record) -> Bound | None:
    roof, seconds = record.roof, times.shown(record)
    if not (record.ranked and roof and seconds and seconds.value > 0) or record.flops is None:
        return None
    if not record.bytes or min(roof.flops_per_second, roof.bytes_per_second) <= 0:
        return None
    arithmetic = record.flops / roof.flops_per_second
    traffic = record.bytes / roof.bytes_per_second
    return Bound(max(arithmetic, traffic) / seconds.value, "compute" if arithmetic >= traffic else "memory")


def bandwidth(record: Record) -> float | None:
    """Bytes a second, where memory is the bound: by its roof, or without one by its FLOP per byte."""
    seconds = times.shown(record)
    if not (record.ranked and seconds and seconds.value > 0):
        return None
    if record.kind == "llm" and (read := record.metrics.get(STEP_BYTES)):
        return read / seconds.value
    if not record.bytes or record.flops is None:
        return None
    if found := bound(record):
        is_bound = found.limit == "memory"
    else:
        is_bound = record.flops < FEW_FLOPS_PER_BYTE * record.bytes and "overhead" not in record.notes
    return record.bytes / seconds.value if is_bound else None


def largest(seconds: Mapping[str, float], most: int) -> list[tuple[str, float]]:
    ordered = sorted(seconds.items(), key=lambda entry: -entry[1])
    return [(plain(name), amount) for name, amount in ordered[:most]]


def _alike(entries: Iterable[tuple[str, str, tuple[str, Record]]]) -> list[Finding]:
    groups: dict[tuple[str, str], Finding] = {}
    for heading, message, case in entries:
        finding = groups.setdefault((heading, _pattern(message, case[1])), Finding(plain(heading), message))
        finding.cases.append(case)
        finding.varies |= message != finding.message
    return list(groups.values())


def _pattern(message: str, record: Record) -> str:
    """Errors at two lines are two errors, but along a range one failure moves, and names other commits."""
    if record.position:
        return FIGURE.sub("#", HASH.sub("#", message))
    return FIGURE.sub("#", message) + "".join(LINE.findall(message))
