"""A case's quality as text. It is rounded down, so that nothing seems exact or within budget that is not."""

import math

from mlbench.reporting import figures, names
from mlbench.results import quality
from mlbench.results.records import Record

LOSSY = "lossy"
# By field of `Quality`. The first that a case has stands for it beside its time.
LABELS = {"cosine": "cos", "metric": "metric", "top1": "top-1", "relative_error": "rel. error", "kl": "KL"}
# The same for a language model, which has the others only where its budget limits them.
OF_LANGUAGE_MODELS = ("kl", "top1", "metric")
FEWEST_DECIMALS = 3
MOST_DECIMALS = 6


def cosine(value: float) -> str:
    """With decimals down to the first that is not a nine."""
    if value >= 1:
        return "1"
    value = min(value, 1 - 10**-MOST_DECIMALS)
    places = max(math.ceil(round(-math.log10(1 - value), 6)), FEWEST_DECIMALS)
    return f"{_down(value, places):.{places}f}"


def texts(record: Record) -> dict[str, str]:
    """The figures that it has, by field."""
    formats = {"cosine": cosine, "top1": _share, "metric": figures.number}
    limited = (name for name in LABELS if name in quality.budget(record))
    shown = (*OF_LANGUAGE_MODELS, *limited) if record.kind == "llm" else LABELS
    values = {name: getattr(record.quality, name, None) for name in shown}
    return {
        name: formats.get(name, "{:.2g}".format)(value)
        for name, value in values.items()
        if value is not None and math.isfinite(value)
    }


def brief(record: Record) -> str:
    """Its leading figure, such as `cos 0.991`, or else its check."""
    found = texts(record)
    # An exact check fails by its error, which a cosine near 1 would hide.
    by_error = record.status == "mismatch" or record.kind == "llm"
    if not found or (by_error and not quality.budget(record)):
        return figures.check(record.check)
    name = next(iter(found))
    return f"{LABELS[name]} {found[name]}"


def marked(record: Record) -> str:
    return f"{LOSSY} {brief(record)}" if quality.lossy(record) else brief(record)


def budget(record: Record) -> str:
    """As the benchmark's `quality` has it."""
    return ", ".join(names.words(quality.budget(record)))


def _share(value: float) -> str:
    return f"{_down(100 * value, 1):g}%"


def _down(value: float, places: int) -> float:
    # The inner rounding undoes binary fractions, in which 0.991 is a little less than itself.
    return math.floor(round(value * 10**places, 9)) / 10**places
