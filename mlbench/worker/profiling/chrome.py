"""Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

import heapq
import json
from typing import Any, Callable, Hashable, Iterator

from mlbench.worker.profiling.attribution import Step
from mlbench.worker.profiling.events import Event, in_order

# About 10 MB for each case in an archive.
MOST_EVENTS = 50_000


def read_trace(path: str, zero: int = 0) -> list[tuple[Event, str, dict[str, Any]]]:
    """A trace's complete events in order, each with its category and arguments. Times count from `zero`."""
    with open(path, encoding="utf-8", errors="replace") as file:
        trace = json.load(file)
    found = []
    for entry in trace["traceEvents"] if isinstance(trace, dict) else trace:
        if entry.get("ph") == "X":
            start = zero + round(entry["ts"] * 1000)
            event = Event(entry["name"], f"thread {entry['tid']}", start, start + round(entry["dur"] * 1000))
            found.append((event, entry.get("cat", ""), entry.get("args", {})))
    return sorted(found, key=lambda entry: in_order(entry[0]))


def fitting(steps: list[Step]) -> list[Step]:
    """As many of the steps as a trace has room for, and at least one."""
    total = 0
    for count, step in enumerate(steps):
        total += len(step.events)
        if total > MOST_EVENTS:
            return steps[: max(count, 1)]
    return steps


def write(path: str, steps: list[Step], readable: Callable[[str], str]) -> None:
    """If one step has more than MOST_EVENTS events, only the longest are written."""
    events = [event for step in steps for event in step.events]
    kept = heapq.nlargest(MOST_EVENTS, events, key=lambda event: event.end - event.start)
    cut = f": the {len(kept)} longest of {len(events)} events" if len(kept) < len(events) else ""
    entries = [_naming("process_name", 0, f"mlbench{cut}")]
    tracks: dict[tuple[Hashable, int], int] = {}
    for event, lane in _in_lanes([step.mark for step in steps] + kept):
        if (event.thread, lane) not in tracks:
            tracks[event.thread, lane] = len(tracks) + 1
            name = f"{event.thread} (overlapping)" if lane else f"{event.thread}"
            entries.append(_naming("thread_name", len(tracks), name))
        facts = {"operator": event.operator, "scope": event.scope}
        entries.append(
            {
                "ph": "X",
                "name": readable(event.name),
                "pid": 1,
                "tid": tracks[event.thread, lane],
                "ts": (event.start - steps[0].mark.start) / 1000,
                "dur": (event.end - event.start) / 1000,
                "args": {key: value for key, value in facts.items() if value},
            }
        )
    with open(path, "w", encoding="utf-8") as file:
        file.write(json.dumps({"displayTimeUnit": "ns", "traceEvents": entries}, separators=(",", ":")))


def _naming(what: str, track: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "name": what, "pid": 1, "tid": track, "args": {"name": name}}


def _in_lanes(events: list[Event]) -> Iterator[tuple[Event, int]]:
    """Perfetto drops events that overlap on one track without nesting, so those get extra tracks."""
    threads: dict[Hashable, list[list[int]]] = {}
    for event in sorted(events, key=in_order):
        lanes = threads.setdefault(event.thread, [])
        for ends in lanes:
            while ends and ends[-1] <= event.start:
                ends.pop()
        lane = next((i for i, ends in enumerate(lanes) if not ends or event.end <= ends[-1]), len(lanes))
        if lane == len(lanes):
            lanes.append([])
        lanes[lane].append(event.end)
        yield event, lane
