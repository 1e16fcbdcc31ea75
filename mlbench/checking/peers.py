"""Judging contenders that have no reference by majority vote."""

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from mlbench.checking import closeness, randomness, training
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.worker import Optimizer

SAME_CODE = (
    "there is no reference, so it was checked only against other settings or commits of the same code, and "
    "a mistake that they share would pass. Add another backend, or a function's `reference`"
)


@dataclass(frozen=True)
class Peer:
    label: str
    # Those with the same code share one vote, since they would share a mistake.
    code: Hashable
    # Its own tolerance for outputs.
    tolerance: float = 0.0


def agree(
    found: Evidence, expected: Evidence, optimizer: Optimizer, dtypes: Sequence[str], tolerance: float | None
) -> Verdict:
    """Compare one contender's evidence with a peer's: as statistics, as a training step or value by value."""
    if randomness.is_random(found) or randomness.is_random(expected):
        for side, dtype, whose in zip((found, expected), dtypes, ("", "its peer is wrong: "), strict=True):
            if problem := training.follows(side, optimizer, dtype, tolerance=tolerance).problem:
                return Verdict("statistics", problem=whose + problem)
        return randomness.agree(found, expected, dtypes, tolerance)
    if any(name.startswith("update.") for name in found):
        return training.agree(found, expected, optimizer, dtypes, tolerance)
    return closeness.between_peers(found, expected, dtypes, tolerance)


def judge(peers: Sequence[Peer], agree: Callable[[int, int], Verdict]) -> list[Verdict]:
    """A verdict for each of two or more contenders; `agree(i, j)` compares number i with number j.

    A peer with a looser tolerance would miss a small error, so it votes only if no other peer can.
    """
    agree = functools.cache(agree)

    def verdict(i: int) -> Verdict:
        fine = [j for j, peer in enumerate(peers) if peer.tolerance <= peers[i].tolerance]
        codes = {peers[j].code for j in fine}
        if len(fine) > 1:
            found = _vote(i, fine, peers, agree)
            if found.problem or len(codes) > 1:
                return found
            if all(peer.code in codes for peer in peers):
                return replace(found, scope=found.scope or SAME_CODE)
        return _vote(i, range(len(peers)), peers, agree)

    return [verdict(i) for i in range(len(peers))]


def _vote(
    judged: int, voters: Sequence[int], peers: Sequence[Peer], agree: Callable[[int, int], Verdict]
) -> Verdict:
    """A contender passes if it and those that agree with it have more than half of the votes."""

    def between(i: int, j: int) -> Verdict:
        return agree(min(i, j), max(i, j))

    sharing = Counter(peers[i].code for i in voters)
    votes = {i: Fraction(1, sharing[peers[i].code]) for i in voters}
    allies = {i: [j for j in voters if j != i and not between(i, j).problem] for i in voters}
    majority = [i for i in voters if 2 * sum(votes[j] for j in (i, *allies[i])) > len(sharing)]
    if judged in majority:
        # Report a conclusive agreement if there is one, and of those the largest error.
        agreements = (between(judged, j) for j in allies[judged])
        return max(agreements, key=lambda v: (v.against != "none", v.error or 0.0))
    rivals = [j for j in voters if j != judged and j not in allies[judged]]
    shown = next((j for j in rivals if j in majority), rivals[0])
    # The problem is worded from the side of the first of the pair.
    found = agree(judged, shown)
    found = found if found.problem else between(judged, shown)
    undecided = (
        ""
        if majority
        else ", and no majority says which is right (a reference or one more contender would decide)"
    )
    names = ", ".join(peers[j].label for j in (shown, *(j for j in rivals if j != shown)))
    return replace(found, problem=f"it disagrees with {names}{undecided}: {found.problem}")
