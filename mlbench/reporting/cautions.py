"""The gate's warnings that name cases: what changed between two sides and is not gated."""

from collections.abc import Iterator

from mlbench.reporting import figures, names, provenance, qualities
from mlbench.reporting.text import listed, plain
from mlbench.results import quality, ranking, times
from mlbench.results.gate import Gate, Judgement
from mlbench.results.records import Record

# A change that is not gated is remarked on beyond these, which noise does not reach.
LARGE_SHARE = 0.25
LARGE_BYTES = 16 << 20
COMMIT_DIGITS = 12
STRENGTH = {"reference": 2, "source": 2, "statistics": 1, "peers": 1, "none": 0}
NOTES = {
    "fragile": "it is wrong on harder inputs",
    "weak": "wrong code could pass its check too",
    "stalls": "it pauses, so both times are means",
}
# In records without `output_tolerance`, `tolerance` is that of the outputs or the gradients, whichever came
# nearer to failing. These are the ones that those releases gave to gradients.
OLD_GRADIENT_TOLERANCES = (1e-6, 1e-4, 5e-3, 1e-2, 3e-2, 6e-2, 0.15, 0.35)

# What is said of all the cases that it applies to, and this case's own figures.
Caution = tuple[str, str]


def warnings(gate: Gate) -> list[str]:
    """All of the gate's warnings, each said once."""
    cases: dict[str, list[str]] = {}
    labels = names.labels([judgement.pair.record for judgement in gate.judgements])
    for label, judgement in zip(labels, gate.judgements, strict=True):
        for text, own in about(judgement, gate):
            cases.setdefault(text, []).append(f"{label} ({own})" if own else label)
    return [*gate.warnings, *(plain(f"{text}: {listed(named, '; ')}.") for text, named in cases.items())]


def about(judgement: Judgement, gate: Gate) -> Iterator[Caution]:
    old, new = judgement.pair
    if old and new:
        yield from _subject(old, new)
    # A mismatch counts, since loosening its check is the easiest way to have it `fixed`.
    if not (old and new and old.status in ("ok", "mismatch") and new.status == "ok"):
        return
    yield from _checks(old, new)
    yield from _quality(old, new)
    if gate.key and judgement.pair.timed and not ranking.compared(old, new):
        yield "The two sides' results were not compared, so they may do different work", ""
    yield from ((text, "") for text in provenance.cautions(old, new, gate.key))
    sizes = judgement.memory
    if "memory" not in gate.metrics and sizes and (moved := sizes.moved(LARGE_SHARE, LARGE_BYTES)):
        text = "Memory rose, which only --metric memory gates" if moved > 0 else "Memory fell"
        yield text, " to ".join(map(figures.held, sizes))
    if "time" not in gate.metrics and _slower(judgement, gate.threshold):
        both = (figures.time(times.shown(a, b), a.kind)[0] for a, b in ((old, new), (new, old)))
        yield "The new side is slower, which only --metric time gates", " to ".join(both)
    if "p99" not in gate.metrics and judgement.p99 and (judgement.p99.low or 0) > 1 + LARGE_SHARE:
        yield "p99 rose, which only --metric p99 gates", " to ".join(map(figures.p99, (old, new)))
    if "p99" in gate.metrics and any("latency_load" in record.notes for record in (old, new)):
        yield "Other programs or the hypervisor may have caused a side's p99", ""


def _slower(judgement: Judgement, threshold: float) -> bool:
    if judgement.low is not None:
        return judgement.low > 1 + threshold
    return (judgement.ratio or 0) > 1 + max(threshold, LARGE_SHARE)


def _subject(old: Record, new: Record) -> Iterator[Caution]:
    """What may differ under one id. It is said of failed cases too, since it may be why they failed."""
    before, after = (str(side.details.get("revision") or "") for side in (old, new))
    if before and after and before != after:
        yield "The hub model's revision changed", f"{before[:COMMIT_DIGITS]} to {after[:COMMIT_DIGITS]}"
    # Older archives could not name a unit.
    counted = all(side.items_per_second and "items_unit" in side.model_fields_set for side in (old, new))
    if counted and figures.items_unit(old) != figures.items_unit(new):
        yield "The unit of throughput changed", " to ".join(map(figures.items_unit, (old, new)))


def _quality(old: Record, new: Record) -> Iterator[Caution]:
    methods = {(quality.lossy(side), side.settings.get("quantize", "none")) for side in (old, new)}
    if len(methods) > 1:
        both = ", then ".join(map(qualities.marked, (old, new)))
        yield "The two sides are not equally lossy, so a change of time may be paid for in quality", both
    if not (old.quality and new.quality):
        return
    before, after = qualities.texts(old), qualities.texts(new)
    if worse := [
        name for name in quality.losses(old.quality, new.quality) if name in before and name in after
    ]:
        yield "Quality fell", ", ".join(f"{qualities.LABELS[n]} {before[n]} to {after[n]}" for n in worse)
    # A side without a budget is held to a tolerance, which is stricter than any.
    if new.quality.budget and (keys := list(quality.loosened(old.quality, new.quality))):
        limits = [(key, old.quality.budget[key], new.quality.budget.get(key, "none")) for key in keys]
        yield "The quality budget was lowered", ", ".join(f"{key} {a} to {b}" for key, a, b in limits)


def _checks(old: Record, new: Record) -> Iterator[Caution]:
    before, after = _tolerances(old, new)
    if before is not None and after is not None and after > before:
        yield "The tolerance was raised", f"{before:g} to {after:g}"
    if STRENGTH[new.check.against] < STRENGTH[old.check.against]:
        yield "The check is weaker", f"against {old.check.against}, then {new.check.against}"
    for note, meaning in NOTES.items():
        if note in new.notes and note not in old.notes:
            yield f"Only the new side has the note {note} ({meaning})", ""


def _tolerances(old: Record, new: Record) -> tuple[float | None, float | None]:
    """The most that the old tolerance for outputs can have been, and the least that the new one can be."""
    before, after = old.check, new.check
    # A budget takes the place of a tolerance, and has warnings of its own.
    if quality.budget(old) or quality.budget(new):
        return None, None
    if before.output_tolerance is not None and after.output_tolerance is not None:
        return before.output_tolerance, after.output_tolerance
    # A check of statistics derives its tolerance from the data, and one of integers has none.
    if "statistics" in (before.against, after.against) or not (before.tolerance and after.tolerance):
        return None, None
    most = max(before.tolerance, before.output_tolerance or 0)
    if after.output_tolerance is not None:
        return most, min(after.tolerance, after.output_tolerance)
    differentiated = new.settings.get("mode") in ("grad", "train")
    return most, None if differentiated and after.tolerance in OLD_GRADIENT_TOLERANCES else after.tolerance
