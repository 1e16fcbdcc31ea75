"""Percentiles of single calls, over all of a case's processes, with intervals across those processes."""

import math
from collections.abc import Sequence

import numpy as np

from mlbench.results.records import Latency, Percentile, Ranked, Record

SHARES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
# With so many calls, two or more lie above the percentile with 99% confidence. It is MLPerf's rule.
CALLS_NEEDED = {"p50": 11, "p90": 64, "p99": 662}
# A process's calls are thinned out to this many, or to fewer if the rest lie this close to the lines between.
MOST_KEPT, CLOSE_ENOUGH = 64, 0.001
DIGITS = 6
# A lower bound is sought among this many ranks, which lie closest together near the estimate.
LIMITS_TRIED = 200
# No clock shows less, and a time must have a logarithm.
SHORTEST = 1e-9
# The standard deviation of normal values is this times their median absolute deviation.
MAD_SCALE = 1.4826

# The logarithms of each process's seconds, in ascending order.
Logs = Sequence[np.ndarray]


def summarise(processes: Sequence[Sequence[float]], shortest: float = 0.0) -> Latency:
    """Percentiles of `shortest` seconds or less are left out."""
    kept = tuple(map(thin, processes))
    calls, logs = sum(map(len, processes)), restore(kept)
    found = {}
    for name, share in SHARES.items():
        log = estimate(logs, share)
        if calls >= CALLS_NEEDED[name] and log > math.log(max(shortest, SHORTEST)):
            low, high = map(_seconds, bounds(logs, share, 0.95)) if len(logs) > 1 else (None, None)
            found[name] = Percentile(value=math.exp(log), low=low, high=high)
    return Latency(calls=calls, max=max(each.seconds[-1] for each in kept), processes=kept, **found)


def _seconds(log: float) -> float:
    """Two processes that differ widely give bounds beyond any float."""
    return max(math.exp(min(log, -math.log(SHORTEST))), SHORTEST)


def thin(seconds: Sequence[float]) -> Ranked:
    """Keep the calls that the others are best interpolated from, which includes both sides of any gap."""
    ordered = np.sort(np.maximum(seconds, SHORTEST))
    logs, places = np.log(ordered), np.arange(len(ordered))
    kept = sorted({0, len(ordered) - 1})
    while len(kept) < MOST_KEPT:
        errors = np.abs(np.interp(places, kept, logs[kept]) - logs)
        if errors.max() <= CLOSE_ENOUGH:
            break
        kept = sorted([*kept, int(errors.argmax())])
    return Ranked(
        ranks=tuple(place + 1 for place in kept),
        seconds=tuple(float(f"{each:.{DIGITS}g}") for each in ordered[kept]),
    )


def restore(processes: Sequence[Ranked]) -> Logs:
    return [
        np.interp(np.arange(1, each.ranks[-1] + 1), each.ranks, np.log(each.seconds)) for each in processes
    ]


def behind_p99(record: Record) -> Sequence[Ranked]:
    """The calls that the gate judges by. There are none where the record has no p99."""
    return record.latency.processes if record.latency and record.latency.p99 else ()


def estimate(logs: Logs, share: float) -> float:
    return _quantile(np.concatenate(logs), share)


def bounds(logs: Logs, share: float, confidence: float) -> tuple[float, float]:
    """The interval of a percentile's logarithm, from two or more processes.

    It is read off the calls' ranks. Ranks cannot reach beyond the processes that were seen, and a high
    percentile often belongs to a slower one, so it also allows for the spread between processes.
    """
    from scipy.special import betaincinv, ndtri, stdtrit

    level, pooled = (1 + confidence) / 2, np.sort(np.concatenate(logs))
    student = float(stdtrit(len(logs) - 1, level))
    # Korn and Graubard's allowance for a variance that comes from few processes.
    discount = float(ndtri(level) / student) ** 2
    centre = _quantile(pooled, share)
    # One process has few calls beyond a high percentile, and may lack them by luck: hence a robust spread.
    own = np.array([_quantile(each, share) for each in logs])
    medians = np.array([_quantile(each, 0.5) for each in logs])
    spread = max(MAD_SCALE * float(np.median(np.abs(own - np.median(own)))), float(medians.std(ddof=1)))
    margin = student * spread / math.sqrt(len(logs))
    low = min(_lowest(logs, pooled, share, level, discount), centre - margin)
    # At a very high confidence, even the slowest of independent calls is no bound.
    if share ** len(pooled) > 1 - level:
        return low, math.inf
    # Woodruff's method: bound the share of calls below the estimate, and read off that rank.
    calls = discount * float(_shares_above(logs, np.array([centre]))[1][0])
    high = _quantile(pooled, betaincinv(calls * share + 1, calls * (1 - share), level))
    high = high + margin if share**calls > 1 - level else max(high, centre + margin)
    return low, high + _slower_processes(logs, medians, share, level)


def _quantile(values: np.ndarray, share: float) -> float:
    """Always one of the values, and never a point in the gap between fast and slow calls."""
    # As np.quantile's "inverted_cdf", which takes ten times as long on one process's calls.
    index = max(0, math.ceil(len(values) * share - 1))
    return float(np.partition(values, index)[index])


def _shares_above(logs: Logs, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of calls above each limit, and how many independent calls would fix it as well."""
    sizes = np.array([len(each) for each in logs])
    above = np.array([len(each) - np.searchsorted(each, limits, side="right") for each in logs])
    calls = sizes.sum()
    shares = above.sum(axis=0) / calls
    variances = len(logs) * np.var(above - np.outer(sizes, shares), axis=0, ddof=1)
    independent = calls * shares * (1 - shares)
    inflation = np.divide(variances, independent, out=np.ones(len(limits)), where=independent > 0)
    return shares, calls / np.maximum(inflation, 1)


def _lowest(logs: Logs, pooled: np.ndarray, share: float, level: float, discount: float) -> float:
    """The next call above the highest time that clearly too many calls exceed.

    Each time is tested by itself, as processes may agree on how many calls are slow and differ on how slow.
    """
    from scipy.special import betainc

    rank = math.ceil(share * len(pooled))
    limits = np.unique(pooled[rank - np.geomspace(1, rank, LIMITS_TRIED).round().astype(int)])
    shares, calls = _shares_above(logs, limits)
    calls = calls * discount
    chance = betainc(np.maximum(calls * shares, np.finfo(float).tiny), calls * (1 - shares) + 1, 1 - share)
    passed = limits[chance < 1 - level]
    return float(pooled[np.searchsorted(pooled, passed[-1], side="right") if len(passed) else 0])


def _slower_processes(logs: Logs, medians: np.ndarray, share: float, level: float) -> float:
    """What processes slower than any seen may add: a normal tolerance bound on the processes' medians.

    It counts as far as the percentile is due to the spread between processes, and not to that within them.
    """
    from scipy.special import nctdtrit, ndtri

    between, normal, root = float(medians.std(ddof=1)), float(ndtri(share)), math.sqrt(len(logs))
    if not (between and normal):
        return 0.0
    within = estimate([each - median for each, median in zip(logs, medians, strict=True)], share) / normal
    bound = medians.mean() + between * nctdtrit(len(logs) - 1, normal * root, level) / root
    return max(0.0, float(bound - _quantile(medians, share))) * between / math.hypot(between, within)
