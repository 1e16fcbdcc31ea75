"""Turning what was learnt about a comparison's contenders into records."""

import math
import socket
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from mlbench.checking.judge import output_tolerance
from mlbench.core.plan import Definition
from mlbench.engine import artifacts, latency, load_notes, provenance
from mlbench.engine.host import environment, machine
from mlbench.engine.replicates import Replicates
from mlbench.engine.run import Run
from mlbench.kinds import common
from mlbench.kinds.llm import STEP_BYTES
from mlbench.kinds.registry import kind_of
from mlbench.results import statistics
from mlbench.results.records import Check, Ratio, Record, Seconds, Shape

# Without a `measure.precision`, a ratio's interval is remarked on when it is wider than this each way.
TOO_NOISY = 0.1


def records(replicates: Replicates, series: Mapping[str, str]) -> list[Record]:
    """`series` is by case id."""
    comparison = replicates.comparison
    baseline = next((each for each in replicates.runs if each.case.id == comparison.baseline), None)
    made = []
    for run in replicates.runs:
        fields, definition = _description(run), run.case.definition
        fields |= {"series": series[run.case.id], **provenance.fields(run, replicates.runs)}
        if run.failure:
            fields |= {"status": run.failure.status, "reason": str(run.failure)}
            if crossed := run.first.inspection.caveats.get("crossed"):
                fields["reason"] += f". Note that {crossed}"
        else:
            fields |= _figures(run, fields["flops"], comparison.standard or comparison.cases[0].definition)
            if comparison.latency:
                fields["latency"] = latency.conclude(run, comparison)
            if baseline and baseline is not run and _ranked(baseline) and _ranked(run):
                fields["ratio"] = _ratio(run, baseline, replicates)
            probes = replicates.probe_seconds[: len(run.samples)]
            fields |= {"status": "ok", "probe_seconds": probes, "notes": run.notes}
        made.append(
            Record(
                **fields,
                **comparison.model_dump(include={"workload", "experiment", "benchmark", "axes"}),
                details=kind_of(definition).details(definition) | run.first.inspection.details | run.details,
                is_baseline=run is baseline,
                interleaved=replicates.interleaved,
            )
        )
    return made


def _ranked(run: Run) -> bool:
    return run.failure is None and not run.first.inspection.unranked


def _description(run: Run) -> dict[str, Any]:
    """What every record has, however its case ended."""
    case, inspection, workspace = run.case, run.first.inspection, run.workspace
    definition = case.definition
    work = common.work(definition, case.settings)
    verdict = asdict(run.verdict) if run.verdict else {}
    return {
        "id": case.id,
        "kind": definition.kind,
        "backend": case.settings.backend,
        "contender": case.contender,
        "inputs": {
            name: Shape(shape=spec.shape, dtype=spec.dtype or case.settings.dtype)
            for name, spec in definition.inputs.items()
        },
        "args": definition.args,
        "versions": run.started.versions,
        "imports": inspection.imports,
        "settings": (workspace or case).settings.to_json() | (inspection.settings or run.started.settings),
        "check": Check(
            **{key: value for key, value in verdict.items() if key in Check.model_fields},
            output_tolerance=output_tolerance(case),
        ),
        "quality": verdict.get("quality"),
        "artifact": artifacts.described(run),
        "flops": work.flops,
        "bytes": work.bytes,
        "metrics": inspection.metrics,
        "checksums": {name: array.checksum for name, array in workspace.arrays.items()} if workspace else {},
        "node": socket.gethostname(),
        "hardware": environment.hardware(case.settings.device),
        "cpus": machine.default_threads(),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _figures(run: Run, flops: int | None, counted: Definition) -> dict[str, Any]:
    """Items are those of the definition `counted`, so that all variants count alike."""
    case, first, inspection = run.case, run.first, run.first.inspection
    items = common.work(counted, case.settings).items
    time = run.median
    low, high = time.interval()
    run.notes |= {f"backend_{number}": note for number, note in enumerate(inspection.notes, 1)}
    run.notes |= inspection.caveats
    if drift := statistics.drift(run.samples):
        advice = (
            "If it is still warming up, raise `measure.warmup_seconds`"
            if drift < 1
            else "Look for something that grows with each call"
        )
        run.notes["drift"] = (
            f"calls kept getting {'faster' if drift < 1 else 'slower'} while they were timed, so the time "
            f"depends on how long the code has run. {advice}"
        )
    if busy := load_notes.busy(run.readings):
        run.notes["busy"] = busy
    if not inspection.peak_memory_bytes:
        unreported = inspection.peak_memory_bytes is None
        run.details["peak_memory"] = (
            "not reported on this system or device" if unreported else "too small to see"
        )
    return {
        "seconds": Seconds(median=time.value, low=low, high=high, mean=statistics.mean(run.means).value),
        "items_per_second": items / run.seconds.value if items else None,
        "items_unit": counted.items_unit,
        "metrics": _metrics(run),
        "flops_per_second": flops / run.seconds.value if flops else None,
        "means": run.means,
        "samples": run.samples,
        "steal": [each.steal for each in run.readings],
        "load": [each.load for each in run.readings],
        "timed_seconds": sum(run.timed_seconds),
        "device_seconds": run.device_seconds / first.batches_per_call if run.device_seconds else None,
        "energy_joules": run.energy_joules / first.batches_per_call if run.energy_joules else None,
        "first_call_seconds": first.first_call_seconds,
        "peak_memory_bytes": inspection.peak_memory_bytes or None,
        "memory_growth_bytes": run.memory_growth_bytes or None,
        "calls_per_slice": run.calls_per_slice,
        "unranked": inspection.unranked,
        "profile": run.profile,
        "roof": run.roof,
    }


def _metrics(run: Run) -> dict[str, float | None]:
    case, seconds = run.case, run.seconds.value
    found = {**kind_of(case.definition).metrics(case.settings, seconds), **run.first.inspection.metrics}
    if run.bandwidth and (read := found.get(STEP_BYTES)):
        found |= {"bandwidth": run.bandwidth, "bandwidth_share": read / seconds / run.bandwidth}
    return found


def _ratio(run: Run, baseline: Run, replicates: Replicates) -> Ratio:
    estimate = replicates.ratio(run, baseline)
    measure = replicates.comparison.measure
    wanted = measure.precision or TOO_NOISY
    if (estimate.margin() or 0) > math.log1p(wanted):
        paused = "stalls" in run.notes or "stalls" in baseline.notes
        longer = "`measure.max_processes`" if measure.precision else "measure=thorough"
        run.notes["noisy"] = (
            f"the {'mean times' if paused else 'timings'} were too noisy to measure this ratio within "
            f"{wanted * 100:g}%. If you need that, time for longer with {longer}, or look for the cause "
            "with `mlbench doctor`"
        )
    if moved := load_notes.moved(estimate, statistics.of_pair(run.disturbances, baseline.disturbances)):
        run.notes["load"] = moved
    low, high = estimate.interval()
    groups = [each.verdict and each.verdict.group for each in (run, baseline)]
    checked = groups[0] is not None and groups[0] == groups[1]
    return Ratio(baseline=baseline.case.id, value=estimate.value, low=low, high=high, checked=checked)
