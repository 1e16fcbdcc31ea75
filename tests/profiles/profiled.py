"""Profiling one case in a real worker, and holding its trace to the format."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path

import pytest

from mlbench import backends
from mlbench.cases import Case
from mlbench.kinds import kind
from mlbench.results.records import Profile
from mlbench.running.comparison.staging import Stage
from mlbench.running.workers.processes import Worker
from mlbench.worker import Settings
from mlbench.worker.profiling.events import STEP
from tests import harness


def profiled(written, backend, **chosen):
    """The profile and its trace's events. Whatever the case, both tables must add up to the step."""
    pool = harness.pool()
    folder = Path(tempfile.mkdtemp(dir=pool.scratch))
    settings = Settings(backend, **{"compile": backends.backend(backend).compile[0], **chosen})
    resolved = kind(written.kind).resolve(written, settings)
    case = Case(id="case", definition=resolved, settings=settings, contender={"backend": backend})
    staged = Stage(pool, folder, Path, harness.TIMEOUT).add(case)
    trace, log = folder / "trace.json", folder / "log"
    worker = Worker(staged.server(), log, harness.TIMEOUT)
    try:
        plugin = backends.registered()[backend].value
        worker.ask("start", backend=plugin, job=asdict(staged.job), cpus=staged.cpus)
        profile = Profile(trace=str(trace), **worker.ask("profile", trace=str(trace)))
    except Exception:
        print(log.read_text()[-5000:])
        raise
    finally:
        worker.close()
    events = valid_trace(trace)
    marks = [event["dur"] / 1e6 for event in events if event["name"] == STEP]
    assert profile.steps == len(marks) * settings.batches_per_step
    for table in profile.operators, profile.scopes:
        assert sum(table.values()) == pytest.approx(sum(marks) / profile.steps)
    assert "mlbench_scope" not in trace.read_text() + profile.model_dump_json()
    return profile, events


def valid_trace(path):
    """The complete events of a Chrome trace, which must be well formed and nest on every track."""
    entries = json.loads(Path(path).read_text(), parse_constant=pytest.fail)["traceEvents"]
    named = {entry["tid"] for entry in entries if entry["ph"] == "M" and entry["name"] == "thread_name"}
    events = [entry for entry in entries if entry["ph"] != "M"]
    tracks = {}
    for event in events:
        assert event["ph"] == "X" and isinstance(event["name"], str) and isinstance(event["args"], dict)
        assert type(event["pid"]) is type(event["tid"]) is int and event["tid"] in named
        assert event["ts"] >= 0 and event["dur"] >= 0
        start = round(event["ts"] * 1000)
        end = start + round(event["dur"] * 1000)
        ends = tracks.setdefault(event["tid"], [])
        while ends and ends[-1] <= start:
            ends.pop()
        assert not ends or end <= ends[-1], event
        ends.append(end)
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    return events
