"""Records and archives made of simulated samples."""

import hashlib
import json
from pathlib import Path

import numpy as np

from mlbench.results import latency, statistics
from mlbench.results.archive import Archive
from mlbench.results.records import Record

ENVIRONMENT = {"cpu": {"model": "Simulated CPU", "cores": 2, "usable": 2}, "gpus": [], "python": "3.11.2"}


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def samples(rng, seconds, noise=0.01, processes=5, slices=3):
    """`noise` is the spread between processes."""
    levels = seconds * np.exp(rng.normal(0, noise, (processes, 1)))
    drawn = levels * np.exp(rng.normal(0, noise / 10, (processes, slices)))
    return tuple(map(tuple, drawn.tolist()))


def record(benchmark="conv", contender="tf", samples=(), axes=None, **fields):
    contender = {"backend": contender} if isinstance(contender, str) else contender
    if samples:
        estimate = statistics.seconds(samples)
        low, high = estimate.interval()
        fields.setdefault("seconds", {"median": estimate.value, "low": low, "high": high})
        fields.setdefault("check", {"against": "reference", "error": 3e-7, "tolerance": 1e-4})
    defaults = {
        "id": digest(benchmark, axes, contender),
        "workload": digest(benchmark, axes),
        "experiment": "sweep",
        "kind": "op",
        "status": "ok",
        "settings": {"mode": "infer", "dtype": "float32", "threads": 2, **contender},
    }
    named = {"benchmark": benchmark, "backend": contender["backend"], "contender": contender}
    return Record(**(defaults | named | fields), axes=axes or {}, samples=samples)


def comparison(rng, benchmark, times, noise=0.01, processes=5, slices=3, **fields):
    """`times` pairs each contender with its true time, the baseline first."""
    records = []
    for contender, seconds in times.items() if isinstance(times, dict) else times:
        drawn = samples(rng, seconds, noise, processes, slices)
        own = {"is_baseline": not records}
        if records:
            estimate = statistics.ratio(drawn, records[0].samples)
            low, high = estimate.interval()
            own["ratio"] = {"baseline": records[0].id, "value": estimate.value, "low": low, "high": high}
        records.append(record(benchmark, contender, drawn, **own, **fields))
    return records


def history(rng, factors, key="rev", benchmark="conv", backend="torch", noise=0.01, **more):
    """A range of commits or releases, each taking its factor times 10 ms. The oldest is the baseline."""
    labels = [digest(i)[:7] if key == "rev" else f"2.{i}.0" for i in range(len(factors))]
    lineup = [{"backend": backend, key: each if key == "rev" else f"numpy@{each}"} for each in labels]
    records = comparison(rng, benchmark, zip(lineup, np.multiply(factors, 0.01), strict=True), noise, **more)
    for index, label in enumerate(labels):
        own = {"commit": {"hash": label * 5, "subject": f"Change number {index}", "date": "2026-01-01"}}
        if key == "install":
            own = {"installed": {"packages": {"numpy": label, "six": "1.0"}, "named": ["numpy"]}}
        position = {"key": key, "index": index, "label": label}
        records[index] = changed(records[index], position=position, series=digest(benchmark, backend), **own)
    return records


def stalling(original, factor):
    """The same slices, with pauses between them that make the whole take `factor` times as long."""
    means = [factor * float(np.mean(process)) for process in original.samples]
    seconds = original.seconds.model_dump() | {"mean": float(np.mean(means))}
    return changed(original, means=means, seconds=seconds, notes={"stalls": "It pauses."})


def with_latency(original, calls):
    """`calls` has a row of seconds for each process."""
    return changed(original, latency=latency.summarise(np.asarray(calls).tolist()).model_dump())


def changed(original, **fields):
    return Record.model_validate(original.model_dump() | fields)


def failed(original, status, reason):
    return changed(original, status=status, reason=reason, seconds=None, ratio=None, samples=(), check={})


def archive(records, environment=ENVIRONMENT, cases=None, problems=()):
    manifest = {"format": 1, "cases": cases or len(records)}
    return Archive(Path("simulated"), manifest, environment, tuple(records), problems)


def save(folder, records, environment=ENVIRONMENT, cases=None):
    folder.mkdir(parents=True)
    (folder / "manifest.json").write_text(json.dumps({"format": 1, "cases": cases or len(records)}))
    (folder / "environment.json").write_text(json.dumps(environment))
    (folder / "results.jsonl").write_text("".join(r.model_dump_json() + "\n" for r in records))
    return str(folder)


def lossy(original, cosine, budget=None, **figures):
    budget = {"cosine": 0.95} if budget is None else budget
    tolerance = 1 - budget["cosine"] if "cosine" in budget else None
    check = {"against": "source", "error": cosine and 1 - cosine, "tolerance": tolerance}
    return changed(original, check=check, quality={"cosine": cosine, "budget": budget, **figures})


def quantised():
    """Two models on three backends, with and without int8. torch has none, and one case is over budget."""
    rng = np.random.default_rng(0)
    lineup = [
        {"backend": b, "quantize": q} for b in ("torch", "onnxruntime", "openvino") for q in ("none", "int8")
    ]
    records = []
    for name, unit, items, size, milliseconds, cosines, logits in [
        ("minilm", "tokens", 128, 90e6, (51, 1, 37, 26, 33, 19), (0.9812, 0.99962), {}),
        (
            "resnet50",
            "images",
            1,
            102e6,
            (147, 1, 74, 52, 107, 60),
            (0.9914, 0.62),
            {"top1": 0.996, "kl": 0.012},
        ),
    ]:
        true = [(contender, each / 1000) for contender, each in zip(lineup, milliseconds, strict=True)]
        shared = {
            "kind": "model",
            "check": {"against": "source", "error": 2e-6, "tolerance": 1e-4},
            "items_unit": unit,
            "details": {"revision": digest(name) + digest(unit) + "0" * 8},
        }
        row = [
            changed(r, items_per_second=items / r.seconds.median, flops_per_second=3e9 / r.seconds.median)
            for r in comparison(rng, name, true, **shared)
        ]
        row[1] = changed(failed(row[1], "unsupported", "torch does not apply quantize=int8."), details={})
        for place, cosine in zip((3, 5), cosines, strict=True):
            row[place - 1] = changed(row[place - 1], artifact={"bytes": size, "load_seconds": 0.31})
            artifact = {
                "bytes": size // 4,
                "load_seconds": 0.12,
                "method": "static int8",
                "build_seconds": 14,
            }
            error = (2 - 2 * cosine) ** 0.5
            row[place] = lossy(changed(row[place], artifact=artifact), cosine, relative_error=error, **logits)
        records += row
    over = failed(records[-1], "mismatch", "Its cosine is 0.62, and the budget is 0.95.")
    return [*records[:-1], lossy(over, 0.62, top1=0.25)]


def eventful():
    """A sweep with something of everything that a record can hold."""
    rng = np.random.default_rng(0)
    records = []
    for benchmark, scale in ("conv3x3", 1), ("depthwise", 0.04):
        for batch in 1, 8, 64:
            base = 1.5e-3 * batch * scale
            flops = int(2.3e8 * batch * scale)
            for each in comparison(
                rng,
                benchmark,
                {"tf": base, "jax": base * (0.7 + batch / 100), "torch": base * 1.01},
                axes={"batch_size": batch, "stage": {"size": 56, "channels": 64}},
                inputs={"x": {"shape": [batch, 64, 56, 56], "dtype": "float32"}},
                flops=flops,
                bytes=1_600_000 * batch,
                roof={"flops_per_second": 2.5e11, "bytes_per_second": 3e10},
            ):
                records.append(changed(each, flops_per_second=flops / each.seconds.median))
    profile = {"trace": "traces/a.json", "steps": 3, "operators": {"Conv2D": 1e-3, "Relu": 2.5e-4}}
    records[0] = changed(records[0], profile=profile | {"scopes": {"block1": 9e-4}})
    records[1] = changed(records[1], notes={"drift": "The time drifted by 12% during the run."})
    records[3] = changed(records[3], metrics={"accuracy": 0.9731, "epochs": 7, "seconds_to_target": None})
    records[4] = changed(records[4], details={"shards": ["cpu:0", "cpu:1"]})
    wrong = {"against": "reference", "error": 0.4, "tolerance": 1e-4}
    records[8] = changed(records[8], status="mismatch", reason="out.0 is off by 0.4", check=wrong, ratio=None)
    records[11] = changed(records[11], unranked="It changes its inputs.", ratio=None)
    records[14] = failed(records[14], "timeout", "It took over 600 s. Raise `timeout`.")
    records[17] = failed(records[17], "unsupported", "torch has no such kernel.")
    return records


def decoding():
    """A language model at three depths, in float32 and quantised."""
    rng, records = np.random.default_rng(0), []
    for depth in (64, 256, 1024):
        step = 0.02 + depth * 1e-5
        lineup = [({"backend": "openvino", "quantize": q}, step / n) for q, n in (("none", 1), ("int4", 2))]
        axes = {"phase": "decode", "prompt_tokens": depth}
        exact, rounded = comparison(rng, "chat", lineup, kind="llm", axes=axes, items_unit="tokens")
        exact = changed(exact, quality={"cosine": 1.0, "kl": 1e-12, "top1": 1.0})
        rounded = lossy(rounded, 0.97, {"kl": 0.6}, kl=0.23, top1=0.75)
        records += [changed(each, items_per_second=1 / each.seconds.median) for each in (exact, rounded)]
    return records


def crowded():
    """Long names and nine contenders, with latency. The baseline fails once, and so does a rival."""
    rng, records = np.random.default_rng(0), []
    lineup = [
        {"backend": backend, "compile": "jit", "compile_options": {"mode": mode}}
        for backend in ("torch", "onnxruntime", "openvino")
        for mode in ("default", "reduce-overhead", "max-autotune-no-cudagraphs")
    ]
    for size in 16, 160, 1000:
        true = [(each, size * 1e-5 * rng.lognormal(0, 0.7)) for each in lineup]
        axes = {"size": size, "sequence_length_of_the_prompt": 4096, "batch_size": 8}
        row = comparison(rng, "grouped_query_attention_with_rotary_embeddings", true, noise=0.08, axes=axes)
        records += [with_latency(r, r.seconds.median * rng.lognormal(0, 0.3, (5, 300))) for r in row]
    records[10] = failed(changed(records[10], latency=None), "oom", "It ran out of memory.")
    records[18] = failed(changed(records[18], latency=None), "crash", "It exited with status 139.")
    return [*records[:19], *(changed(each, ratio=None) for each in records[19:])]
