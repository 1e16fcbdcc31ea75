"""Checking a comparison's contenders: against a reference if any variant has one, else each other."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from mlbench.checking import peers
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.kinds import kind
from mlbench.running.contender import Contender, running
from mlbench.worker.outcomes import Mismatch


def judge(contenders: list[Contender]) -> None:
    """Give each contender that is still running its verdict, and fail those that are wrong."""
    oracles: dict[tuple[str, float | None], Oracle | None] = {}
    groups: defaultdict[str, list[Contender]] = defaultdict(list)
    for contender in running(contenders):
        case = contender.case
        with contender.attempt():
            key = (case.settings.dtype, case.definition.tolerance)
            if key not in oracles:
                oracles[key] = _oracle(c for c in (contender, *contenders) if c.case.settings.dtype == key[0])
            if oracle := oracles[key]:
                contender.verdict = oracle(evidence(contender))
            else:
                groups[kind(case.definition.kind).peer_group(case)].append(contender)
    for group in groups.values():
        _among_peers(group)
    for contender in contenders:
        if contender.verdict and contender.verdict.problem:
            contender.fail(Mismatch(contender.verdict.problem))


def evidence(contender: Contender) -> Evidence:
    return {name: np.load(path, mmap_mode="r") for name, path in contender.facts["evidence"].items()}


def _oracle(candidates: Iterable[Contender]) -> Oracle | None:
    asked = []
    for candidate in candidates:
        definition = candidate.case.definition
        if candidate.staged and definition not in asked:
            asked.append(definition)
            if oracle := kind(definition.kind).oracle(candidate.staged.trial):
                return oracle
    return None


def _among_peers(group: list[Contender]) -> None:
    def agree(one: int, other: int) -> Verdict:
        case, peer = group[one].case, group[other].case
        return kind(case.definition.kind).agree(case, evidence(group[one]), peer, evidence(group[other]))

    first = group[0]
    with first.attempt():
        if len(group) == 1:
            verdicts = [Verdict("none", scope=kind(first.case.definition.kind).unchecked(first.case))]
        else:
            verdicts = peers.judge([" ".join(map(str, c.case.contender.values())) for c in group], agree)
        for contender, verdict in zip(group, verdicts, strict=True):
            contender.verdict = verdict
    if first.failure:
        for contender in group:
            contender.fail(first.failure)
