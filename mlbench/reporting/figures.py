"""Figures as text, with no more digits than the noise allows. What is not known is a dash."""

import math
from collections.abc import Iterable

from mlbench.reporting.text import plain
from mlbench.results.records import Check, Percentile, Record
from mlbench.results.times import Time

Units = tuple[tuple[str, float], ...]

DASH = "–"
# It stands in place of a ratio whose two sides may do different work.
NOT_COMPARED = "not compared"
TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
PREFIXES = (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3), ("", 1.0))
BYTE_UNITS = (("TiB", 2.0**40), ("GiB", 2.0**30), ("MiB", 2.0**20), ("KiB", 2.0**10), ("B", 1.0))
# Intervals are symmetric in the logarithm, so beyond this share one "±" would misstate a side.
WIDEST_PLUS_MINUS = 0.3
# A bound beyond this is uninformative.
LARGEST_BOUND = 100.0
# An error in this range reads best as a percentage.
ERRORS_IN_PERCENT = (0.095, 100)
FEWEST_DIGITS = 2
MOST_DIGITS = 4
AGAINST = {
    "reference": "ref",
    "source": "source",
    "peers": "peers",
    "statistics": "stats",
    "none": "unchecked",
}


def decimals(value: float, margin: float | None = None, fewest: int = FEWEST_DIGITS) -> int:
    """How many decimals of `value` are significant: down to the first digit of half its margin."""
    if value == 0 or not math.isfinite(value):
        return 0
    leading = math.floor(math.log10(abs(value)))
    digits = fewest
    if margin is not None and math.isfinite(margin):
        digits = leading - math.floor(math.log10(margin / 2)) + 1 if margin > 0 else MOST_DIGITS
    return max(0, min(max(digits, fewest), MOST_DIGITS) - 1 - leading)


def number(value: float | None) -> str:
    """A figure that has no interval, such as a score."""
    if value is None:
        return DASH
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def percent(share: float | None) -> str:
    if share is None:
        return DASH
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def change(ratio: float | None) -> str:
    """A ratio as a signed percentage."""
    if ratio is None:
        return DASH
    return f"{ratio - 1:+.1%}" if abs(ratio - 1) < 1 else f"{ratio - 1:+.0%}"


def bound(ratio: float | None) -> str:
    """One end of a change's interval."""
    return f"over {LARGEST_BOUND:.0f}×" if ratio and ratio > LARGEST_BOUND else change(ratio)


def duration(seconds: float | None, fewest: int = 3) -> str:
    return DASH if seconds is None else " ".join(_scaled(seconds, TIME_UNITS, fewest))


def tick(value: float, units: Units) -> str:
    """A round figure on an axis, without trailing zeros."""
    unit, size = _unit(value, units)
    return f"{value / size:g} {unit}".rstrip()


def time(seconds: Time | None, kind: str = "") -> tuple[str, str]:
    """A time, and its interval if it has one."""
    if seconds is None:
        return DASH, ""
    # Micro-benchmarks are compared down a column, so those below a millisecond share a unit.
    units = TIME_UNITS[:-1] if kind == "micro" else TIME_UNITS
    if seconds.low is None or seconds.high is None or seconds.value <= 0:
        return " ".join(_scaled(seconds.value, units, FEWEST_DIGITS)), ""
    margin = max(seconds.high - seconds.value, seconds.value - seconds.low)
    text = " ".join(_scaled(seconds.value, units, FEWEST_DIGITS, margin))
    if margin / seconds.value <= WIDEST_PLUS_MINUS:
        return text, f"±{percent(max(margin / seconds.value, 0.001))}"
    _, size = _unit(seconds.value, units)
    return text, _span(seconds.low / size, seconds.high / size, decimals(seconds.value / size))


def percentile(seconds: Percentile | None) -> tuple[str, str]:
    """A percentile, and its interval if it has one. That is lopsided, so it never has a "±"."""
    if seconds is None or seconds.low is None or seconds.high is None:
        return duration(seconds.value if seconds else None, FEWEST_DIGITS), ""
    unit, size = _unit(seconds.value, TIME_UNITS)
    value, low, high = seconds.value / size, seconds.low / size, seconds.high / size
    places = decimals(value, (high - low) / 2)
    low = low if LARGEST_BOUND * low >= value else 0.0
    high = high if high <= LARGEST_BOUND * value else math.inf
    return f"{value:.{places}f} {unit}", _span(low, high, places)


def p99(record: Record) -> str:
    return percentile(record.latency.p99 if record.latency else None)[0]


def ratio(value: float, low: float | None, high: float | None) -> tuple[str, str]:
    """A ratio, and its interval if it has one."""
    if low is None or high is None:
        return f"{value:.{decimals(value)}f}×", ""
    # Near 1 it takes two decimals to tell on which side a ratio lies.
    places = decimals(value, (high - low) / 2, 3 if 1 <= value < 2 else FEWEST_DIGITS)
    if value >= 0.1:
        places = min(places, 3 if high - low < 0.01 else 2)
    return f"{value:.{places}f}×", _span(low, high, places)


def rate(per_second: float | None, what: str) -> str:
    if per_second is None:
        return DASH
    digits, prefix = _scaled(per_second, PREFIXES)
    return f"{digits} {prefix}{what}/s"


def items_unit(record: Record) -> str:
    return f"{plain(record.items_unit or 'items')}/s"


def items(record: Record) -> str:
    if record.items_per_second is None:
        return DASH
    return f"{''.join(_scaled(record.items_per_second, PREFIXES))} {items_unit(record)}"


def size(count: float | None) -> str:
    if count is None:
        return DASH
    digits, unit = _scaled(count, BYTE_UNITS)
    return f"{count:.0f} B" if unit == "B" else f"{digits} {unit}"


def held(count: int | None) -> str:
    """One side of `memory.Sizes`."""
    return "not reported" if count is None else size(count) if count else "about 0 B"


def throughput(record: Record, row: Iterable[Record] = ()) -> str:
    """In one unit for the whole `row`: the user's, else FLOP/s for operators and graphs, else items/s."""
    timed = [each for each in (record, *row) if each.ranked or each is record]
    by_flops = all(each.kind in ("op", "graph") and not each.items_unit for each in timed)
    have_flops = all(each.flops_per_second for each in timed)
    counts = [each.items_per_second is not None for each in timed]
    if not any(counts) or (have_flops and (by_flops or not all(counts))):
        return rate(record.flops_per_second or None, "FLOP")
    return items(record)


def metric(record: Record, key: str) -> str:
    """A language model's have units. The others are the user's."""
    value = record.metrics[key]
    if record.kind != "llm":
        return number(value)
    if key == "bandwidth":
        return rate(value, "B")
    return {"bandwidth_share": percent, "bytes_per_step": size}.get(key, duration)(value)


def check(done: Check) -> str:
    """What the outputs were compared with, and their error."""
    against, error = AGAINST[done.against], done.error
    if done.against == "none":
        return against
    if error is None:
        return f"{against} {DASH}"
    if error == 0:
        return f"{against} exact"
    if ERRORS_IN_PERCENT[0] <= error < ERRORS_IN_PERCENT[1]:
        return f"{against} {error:.0%} off"
    if not math.isfinite(error):
        return f"{against} far off"
    digit, power = f"{error:.0e}".split("e")
    return f"{against} {digit}e{int(power)}"


def _unit(value: float, units: Units) -> tuple[str, float]:
    return next((unit for unit in units if value >= unit[1] * 0.9995), units[-1])


def _scaled(value: float, units: Units, fewest: int = 3, margin: float | None = None) -> tuple[str, str]:
    unit, size = _unit(value, units)
    return f"{value / size:.{decimals(value / size, margin and margin / size, fewest)}f}", unit


def _span(low: float, high: float, places: int) -> str:
    """Rounded outwards, so that an interval that holds 1 never seems to exclude it."""
    low_places = places if low >= 10.0**-places else decimals(low)
    low = math.floor(round(low * 10**low_places, 6)) / 10**low_places
    if math.isfinite(high):
        high = math.ceil(round(high * 10**places, 6)) / 10**places
    return f"({low:.{low_places}f}–{high:.{places}f})"
