"""Deciding among contenders that have no reference, by which of them agree."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from fractions import Fraction

from mlbench.checking.verdict import Verdict

SAME_CODE = "only against the same code under other settings, which shows no mistake in that code"


def judge(
    labels: list[str], codes: Sequence[Hashable], agree: Callable[[int, int], Verdict]
) -> list[Verdict]:
    """A verdict for each of two or more contenders; `agree(i, j)` holds number i against number j.

    One passes if, with those that agree with it, it has more than half of the votes. Contenders that run
    the same one of `codes` share one vote, since they would share a mistake.
    """
    count = len(labels)
    pairs = {pair: agree(*pair) for pair in itertools.combinations(range(count), 2)}

    def between(i: int, j: int) -> Verdict:
        return pairs[min(i, j), max(i, j)]

    others = [[j for j in range(count) if j != i] for i in range(count)]
    allies = [[j for j in others[i] if not between(i, j).problem] for i in range(count)]
    votes = [Fraction(1, codes.count(code)) for code in codes]
    majority = [i for i in range(count) if 2 * sum(votes[j] for j in (i, *allies[i])) > sum(votes)]

    def verdict(i: int) -> Verdict:
        if i in majority:
            # An agreement that proves something goes before one that does not, then the farthest.
            agreements = (between(i, j) for j in allies[i])
            found = max(agreements, key=lambda v: (v.against != "none", v.error or 0.0))
            return replace(found, scope=found.scope or SAME_CODE) if len(set(codes)) == 1 else found
        rivals = [j for j in others[i] if j not in allies[i]]
        shown = next((j for j in rivals if j in majority), rivals[0])
        # The problem is worded from the side of the first of the pair.
        found = between(i, shown) if i < shown else agree(i, shown)
        found = found if found.problem else between(i, shown)
        undecided = "" if majority else ", and no majority says which is right"
        names = ", ".join(labels[j] for j in (shown, *(j for j in rivals if j != shown)))
        return replace(found, problem=f"it disagrees with {names}{undecided}: {found.problem}")

    return [verdict(i) for i in range(count)]
