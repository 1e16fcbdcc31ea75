"""Checking a comparison's contenders: against a reference if any variant has one, else each other."""

import contextlib
from collections import defaultdict
from dataclasses import replace

import numpy as np

from mlbench.cases import Case, Definition
from mlbench.checking import peers, tolerances
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.kinds import kind
from mlbench.kinds.base import Entrant
from mlbench.running.comparison.contender import Contender, running
from mlbench.worker.outcomes import Mismatch
from mlbench.workloads.builder import MixedDtypes


def judge(contenders: list[Contender], standard: Definition | None = None) -> None:
    """Give each contender that is still running its verdict, and fail those that are wrong."""
    oracles: dict[tuple[object, ...], Oracle | None] = {}
    groups: defaultdict[str, list[Contender]] = defaultdict(list)
    for contender in running(contenders):
        case = contender.case
        with contender.attempt():
            key = _strictness(case)
            if key not in oracles:
                oracles[key] = _oracle(contender, contenders, standard)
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


def _strictness(case: Case) -> tuple[object, ...]:
    """Cases that share this are judged alike."""
    return case.settings.dtype, case.settings.tf32, case.definition.tolerance


def _oracle(judged: Contender, contenders: list[Contender], standard: Definition | None) -> Oracle | None:
    """From the comparison's standard, or else from the first variant that gives one."""
    assert judged.staged is not None
    asked: list[Definition] = []
    for written in filter(None, (standard, *(c.case.definition for c in contenders if c.staged))):
        if written not in asked:
            asked.append(written)
            definition = written.model_copy(update={"tolerance": judged.case.definition.tolerance})
            trial = replace(
                judged.staged.trial, case=judged.case.model_copy(update={"definition": definition})
            )
            # An operator that cannot be built in this dtype has nothing to say about it.
            with contextlib.suppress(MixedDtypes):
                if oracle := kind(definition.kind).oracle(trial):
                    return oracle
    return None


def _peer(case: Case) -> peers.Peer:
    settings = case.settings
    label = " ".join(str(value) for value in case.contender.values() if value is not None)
    return peers.Peer(
        label, (settings.backend, settings.variant), tolerances.VALUES[tolerances.precision(settings)]
    )


def _among_peers(group: list[Contender]) -> None:
    def agree(one: int, other: int) -> Verdict:
        case, peer = _entrant(group[one]), group[other].case
        return kind(case.definition.kind).agree(case, evidence(group[one]), peer, evidence(group[other]))

    first = group[0]
    with first.attempt():
        if len(group) == 1:
            verdicts = [kind(first.case.definition.kind).alone(_entrant(first), evidence(first))]
        else:
            verdicts = peers.judge([_peer(contender.case) for contender in group], agree)
        for contender, verdict in zip(group, verdicts, strict=True):
            contender.verdict = verdict
    if first.failure:
        for contender in group:
            contender.fail(first.failure)
