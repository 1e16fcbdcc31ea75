"""Turning what was learnt about a comparison's contenders into records."""

import math
import socket
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from mlbench.cases import Definition
from mlbench.kinds import kind
from mlbench.results import statistics
from mlbench.results.records import Check, Ratio, Record, Seconds, Shape
from mlbench.running.comparison.contender import Contender
from mlbench.running.comparison.replicates import Replicates
from mlbench.running.host import environment, machine

# Without a `measure.precision`, a ratio's interval is remarked on when it is wider than this each way.
TOO_NOISY = 0.1


def records(replicates: Replicates) -> list[Record]:
    comparison = replicates.comparison
    baseline = next((c for c in replicates.contenders if c.case.id == comparison.baseline), None)
    made = []
    for contender in replicates.contenders:
        fields = _description(contender)
        if contender.failure:
            fields |= {"status": contender.failure.status, "reason": str(contender.failure)}
        else:
            fields |= _figures(
                contender, fields["flops"], comparison.standard or comparison.cases[0].definition
            )
            if baseline and baseline is not contender and _ranked(baseline) and _ranked(contender):
                fields["ratio"] = _ratio(contender, baseline, replicates)
            fields |= {"status": "ok", "probe_seconds": replicates.probe_seconds, "notes": contender.notes}
        made.append(
            Record(
                **fields,
                **comparison.model_dump(include={"workload", "experiment", "benchmark", "axes"}),
                is_baseline=contender is baseline,
                interleaved=replicates.interleaved,
            )
        )
    return made


def _ranked(contender: Contender) -> bool:
    return contender.failure is None and not contender.facts["unranked"]


def _description(contender: Contender) -> dict[str, Any]:
    """What every record has, however its case ended."""
    case, facts, staged = contender.case, contender.facts, contender.staged
    definition = case.definition
    work = kind(definition.kind).work(definition, case.settings)
    verdict = asdict(contender.verdict) if contender.verdict else {}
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
        "versions": facts.get("versions", {}),
        "settings": asdict(staged.trial.settings if staged else case.settings) | facts.get("settings", {}),
        "check": Check(**{key: value for key, value in verdict.items() if key != "problem"}),
        "flops": work.flops,
        "bytes": work.bytes,
        "details": facts.get("details", {}),
        "metrics": facts.get("metrics", {}),
        "checksums": staged.checksums if staged else {},
        "node": socket.gethostname(),
        "hardware": environment.hardware(case.settings.device),
        "cpus": machine.default_threads(),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _figures(contender: Contender, flops: int | None, counted: Definition) -> dict[str, Any]:
    """Items are those of the definition `counted`, so that all variants count alike."""
    case, facts = contender.case, contender.facts
    items = kind(counted.kind).work(counted, case.settings).items
    time = statistics.seconds(contender.samples)
    low, high = time.interval()
    contender.notes |= {f"backend_{number}": note for number, note in enumerate(facts["notes"], 1)}
    if drift := statistics.drift(contender.samples):
        contender.notes["drift"] = (
            f"calls kept getting {'faster' if drift < 1 else 'slower'} while they were timed, "
            "so the time depends on how long the code has run"
        )
    if facts["peak_memory_bytes"] is None:
        facts["details"]["peak_memory"] = "too small to see, or not reported on this system or device"
    per_batch = {
        key: facts[key] / facts["batches_per_call"]
        for key in ("device_seconds", "energy_joules")
        if facts.get(key)
    }
    kept = ("first_call_seconds", "peak_memory_bytes", "calls_per_slice", "unranked", "profile", "roof")
    return {
        "seconds": Seconds(median=time.value, low=low, high=high),
        "items_per_second": items / time.value if items else None,
        "flops_per_second": flops / time.value if flops else None,
        "samples": contender.samples,
        **per_batch,
        **{key: facts.get(key) for key in kept},
    }


def _ratio(contender: Contender, baseline: Contender, replicates: Replicates) -> Ratio:
    estimate = statistics.ratio(contender.samples, baseline.samples, replicates.interleaved)
    wanted = replicates.comparison.measure.precision or TOO_NOISY
    if (estimate.margin() or 0) > math.log1p(wanted):
        contender.notes["noisy"] = (
            f"the machine was too noisy to fix this ratio within {wanted * 100:g}%; "
            "give it more processes, or see `mlbench doctor`"
        )
    low, high = estimate.interval()
    return Ratio(baseline=baseline.case.id, value=estimate.value, low=low, high=high)
