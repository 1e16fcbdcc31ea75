"""Which contenders are lossy, and how a quality or its budget got worse."""

from collections.abc import Iterator

from mlbench.results.records import Quality, Record

# The limits of a budget that a figure must stay above. It must stay below the others.
FLOORS = ("cosine", "top1", "at_least")
# A loss is clear where the distance from exact grew by this factor and by the figure's own margin. Another
# processor's kernels move a quantised model's figures a little, and one row of a few moves top1 a lot.
CLEAR_FACTOR = 1.5
CLEAR_MARGINS = {"cosine": 1e-4, "relative_error": 0.01, "top1": 0.05, "kl": 0.01}
# The user's own measure has no exact value, so it goes by a share of the old one.
CLEAR_METRIC_SHARE = 0.02


def budget(record: Record) -> dict[str, float | str]:
    return record.quality.budget if record.quality else {}


def lossy(record: Record) -> bool:
    """Whether it may stray beyond a tolerance. Half precision has a quality too, but may not."""
    return bool(budget(record)) or record.settings.get("quantize", "none") != "none"


def losses(old: Quality, new: Quality) -> Iterator[str]:
    """The names of the figures that are clearly worse."""
    for name, margin in CLEAR_MARGINS.items():
        before, after = getattr(old, name), getattr(new, name)
        if before is None or after is None:
            continue
        if name in FLOORS:
            before, after = 1 - before, 1 - after
        if after > max(before * CLEAR_FACTOR, before + margin):
            yield name
    if old.metric is None or new.metric is None or old.budget.get("metric") != new.budget.get("metric"):
        return
    if old.metric - new.metric > CLEAR_METRIC_SHARE * abs(old.metric):
        yield "metric"


def loosened(old: Quality, new: Quality) -> Iterator[str]:
    """The keys of the old budget that the new one eases, drops, or fills with another measure."""
    for key, before in old.budget.items():
        after = new.budget.get(key)
        if after is None or isinstance(before, str) or isinstance(after, str):
            if after != before:
                yield key
        elif after < before if key in FLOORS else after > before:
            yield key
