"""Checking a comparison's contenders: against a reference if any variant has one, else each other."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mlbench.cases import Case
from mlbench.checking import peers
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.kinds import kind
from mlbench.kinds.base import Entrant
from mlbench.running.comparison.contender import Contender, running
from mlbench.worker.outcomes import Mismatch


def judge(contenders: list[Contender]) -> None:
    """Give each contender that is still running its verdict, and fail those that are wrong."""
    oracles: dict[tuple[object, ...], Oracle | None] = {}
    groups: defaultdict[str, list[Contender]] = defaultdict(list)
    for contender in running(contenders):
        case = contender.case
        with contender.attempt():
            key = _standard(case)
            if key not in oracles:
                oracles[key] = _oracle(contender, contenders)
            if oracle := oracles[key]:
                contender.verdict = oracle(evidence(contender))
            else:
                groups[kind(case.definition.kind).peer_group(_entrant(contender))].append(contender)
    for group in groups.values():
        _among_peers(group)
    for contender in contenders:
        if contender.verdict and contender.verdict.problem:
            contender.fail(Mismatch(contender.verdict.problem))


def evidence(contender: Contender) -> Evidence:
    return {name: np.load(path, mmap_mode="r") for name, path in contender.facts["evidence"].items()}


def _entrant(contender: Contender) -> Entrant:
    return Entrant(**dict(contender.case), peers=contender.facts["peers"])


def _standard(case: Case) -> tuple[object, ...]:
    """Cases that share this are judged alike."""
    return case.settings.dtype, case.settings.tf32, case.definition.tolerance


def _oracle(judged: Contender, contenders: list[Contender]) -> Oracle | None:
    """From the contender's own definition, or else from another variant's. It judges them all."""
    asked, settings = [], judged.case.settings
    for candidate in (judged, *contenders):
        case = candidate.case
        alike = (case.settings.dtype, case.settings.tf32) == (settings.dtype, settings.tf32)
        if alike and candidate.staged and case.definition not in asked:
            asked.append(case.definition)
            definition = case.definition.model_copy(update={"tolerance": judged.case.definition.tolerance})
            trial = replace(candidate.staged.trial, case=case.model_copy(update={"definition": definition}))
            if oracle := kind(definition.kind).oracle(trial):
                return oracle
    return None


def _among_peers(group: list[Contender]) -> None:
    def agree(one: int, other: int) -> Verdict:
        case, peer = _entrant(group[one]), group[other].case
        return kind(case.definition.kind).agree(case, evidence(group[one]), peer, evidence(group[other]))

    first = group[0]
    with first.attempt():
        if len(group) == 1:
            verdicts = [kind(first.case.definition.kind).alone(_entrant(first), evidence(first))]
        else:
            labels = [" ".join(map(str, c.case.contender.values())) for c in group]
            codes = [(c.case.settings.backend, c.case.settings.variant) for c in group]
            verdicts = peers.judge(labels, codes, agree)
        for contender, verdict in zip(group, verdicts, strict=True):
            contender.verdict = verdict
    if first.failure:
        for contender in group:
            contender.fail(first.failure)
