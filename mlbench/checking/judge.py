"""The verdicts on a comparison's contenders: by the first reference that its variants have, else by peers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace

from mlbench.checking import closeness, lossy, peers, randomness, tolerances
from mlbench.checking.references.source import Source, is_random
from mlbench.checking.results import Results
from mlbench.checking.truth import NO_PEER, Exact, Peers, Reference, Truth
from mlbench.checking.verdict import Evidence, Oracle, OracleWithRivals, Verdict
from mlbench.core.plan import Case, Definition
from mlbench.worker import Failure, Settings
from mlbench.worker.messages import PeerGroup, load_arrays

# Gives a context for judging these contenders, which may catch what goes wrong.
Attempt = Callable[[list[Results]], AbstractContextManager[object]]

NO_EXACT = (
    "not checked: it is quantised or otherwise lossy, and no full-precision contender ran beside it; add "
    "one to measure its quality"
)
ONLY_LOSSY = "compared only with a lossy contender, which would not show a small error"


@dataclass
class Judged:
    verdicts: dict[Results, Verdict] = field(default_factory=dict)
    # Those that were held against one truth, or against each other.
    groups: list[list[Results]] = field(default_factory=list)


class Judge:
    def __init__(
        self, definitions: Sequence[Definition], truth: Callable[[Definition, Settings], Truth]
    ) -> None:
        """`definitions` are the variants, in the order in which they are asked for a reference."""
        self.definitions, self.truth = definitions, truth
        self._known: dict[tuple[object, ...], Oracle | Peers] = {}
        self._undecided: dict[Results, Verdict] = {}

    def of_all(self, given: Sequence[Results], attempt: Attempt = nullcontext, stated: bool = True) -> Judged:
        """First the exact contenders, and then the lossy ones. `attempt` guards the work on some of them."""
        judged = Judged()
        by_truth: defaultdict[str | None, list[Results]] = defaultdict(list)
        exact = [each for each in given if not lossy.is_lossy(each)]
        unjudged = []
        for each in exact:
            with attempt([each]):
                if found := self._by_reference(each, exact):
                    judged.verdicts[each] = found[0]
                    by_truth[found[1]].append(each)
                else:
                    unjudged.append(each)
        judged.groups = [*by_truth.values(), *self._by_peers(unjudged, judged, attempt)]
        unjudged = []
        for each in filter(lossy.is_lossy, given):
            with attempt([each]):
                if not self._by_quality(each, by_truth, judged, stated):
                    unjudged.append(each)
        judged.groups += self._by_peers(unjudged, judged, attempt)
        for each in filter(judged.verdicts.__contains__, unjudged if stated else ()):
            with attempt([each]):
                judged.verdicts[each] = lossy.without_exact(each, judged.verdicts[each])
        return judged

    def by_reference(self, results: Results, rivals: Sequence[Results] = ()) -> Verdict | None:
        """None where no variant has a reference that can decide this case."""
        found = None if lossy.is_lossy(results) else self._by_reference(results, rivals)
        return found and found[0]

    def exact(self, results: Results) -> Exact | None:
        """The first reference, if it can judge harder inputs."""
        first = self._first(results)[1]
        return first if isinstance(first, Exact) else None

    def _first(self, results: Results) -> tuple[Definition | None, Reference | None]:
        """The first reference that it must agree with."""
        return next((each for each in self._references(results) if not _is_optional(each[1])), (None, None))

    def _references(self, results: Results) -> Iterator[tuple[Definition, Reference]]:
        for definition in self.definitions:
            truth = self.truth(definition, results.workspace.settings)
            if isinstance(truth, Source):
                is_own = _model(definition) == _model(results.case.definition)
                if not definition.lossy and (
                    is_own or truth.covers(results.workspace, results.inspection.peers)
                ):
                    yield definition, truth
            elif not isinstance(truth, Peers):
                yield definition, truth

    def _by_reference(self, results: Results, rivals: Sequence[Results]) -> tuple[Verdict, str | None] | None:
        """With the verdict, what tells its source model from others. References are all one."""
        for definition, truth in self._references(results):
            if isinstance(truth, Source):
                if verdict := self._by_source(definition, truth, results):
                    return verdict, _model(definition)
                continue
            oracle = self._oracle(definition, results)
            if isinstance(oracle, OracleWithRivals):
                verdict = oracle(results.evidence, [each.load for each in rivals if each is not results])
                if not verdict.undecided:
                    return verdict, None
                self._undecided[results] = verdict
            elif not isinstance(oracle, Peers):
                return oracle(results.evidence), None
        return None

    def _by_source(self, definition: Definition, source: Source, results: Results) -> Verdict | None:
        is_optional = _is_optional(source)
        with suppress(Failure) if is_optional else nullcontext():
            if not isinstance(oracle := self._oracle(definition, results), Peers):
                verdict = oracle(results.ordered(source.exact(results.workspace).names))
                return None if verdict.problem and is_optional else verdict
        return None

    def _by_peers(self, unjudged: list[Results], judged: Judged, attempt: Attempt) -> list[list[Results]]:
        groups = peer_groups(unjudged)
        for group in groups:
            with attempt(group):
                judged.verdicts.update(zip(group, self._vote(group), strict=True))
        return groups

    def _vote(self, group: Sequence[Results]) -> list[Verdict]:
        if len(group) == 1:
            return [self._alone(group[0])]
        return peers.judge([voter(each.case) for each in group], lambda i, j: agree(group[i], group[j]))

    def _by_quality(
        self, results: Results, by_truth: dict[str | None, list[Results]], judged: Judged, stated: bool
    ) -> bool:
        """Against its source model, or else an exact contender that passed, or else a reference."""
        definition, truth = self._first(results)
        source = truth.exact(results.workspace) if isinstance(truth, Source) else None
        rival = _rival(results, [each for each, verdict in judged.verdicts.items() if not verdict.problem])
        if definition and source and not is_random(source):
            verdict = lossy.judge(results, load_arrays(source.files), source.names, "source", stated)
            group = by_truth[_model(definition)]
        elif rival:
            verdict = lossy.judge(results, rival.evidence, rival.inspection.output_names, "peers", stated)
            group = next(group for group in judged.groups if rival in group)
            if judged.verdicts[rival].against == "none" and verdict.against != "none" and not verdict.problem:
                judged.verdicts[rival] = Verdict("peers", scope=ONLY_LOSSY)
        elif (
            isinstance(truth, Exact)
            and results.case.settings.mode == "infer"
            and (right := truth.outputs(results.workspace))
        ):
            verdict, group = (
                lossy.judge(results, right.arrays, (), "reference", stated, right.take),
                by_truth[None],
            )
        else:
            return False
        if not group:
            judged.groups.append(group)
        group.append(results)
        judged.verdicts[results] = verdict
        return True

    def _oracle(self, definition: Definition, results: Results) -> Oracle | Peers:
        """A reference is computed once for all the cases that are checked on the same inputs, as closely."""
        settings, tolerance = results.workspace.settings, results.case.definition.tolerance
        if isinstance(truth := self.truth(definition, settings), Peers):
            return truth
        inputs = tuple(map(results.workspace.paths.get, definition.inputs))
        key = (_model(definition), inputs, settings.dtype, settings.tf32, settings.autocast, tolerance)
        if key not in self._known:
            self._known[key] = truth.oracle(results.workspace, tolerance)
        return self._known[key]

    def _alone(self, results: Results) -> Verdict:
        if results in self._undecided:
            return closeness.unchecked(results.evidence, self._undecided[results].scope or NO_PEER)
        definition = results.case.definition
        truth = self.truth(definition, results.workspace.settings)
        otherwise = truth.otherwise if isinstance(truth, Source) else None
        own = Peers(NO_EXACT) if lossy.is_lossy(results) else otherwise or self._oracle(definition, results)
        assert isinstance(own, Peers), "its own reference would have judged it"
        if own.partial:
            return own.partial(results.evidence)
        return closeness.unchecked(results.evidence, results.inspection.peers.unchecked or own.unchecked)


def _is_optional(truth: Reference) -> bool:
    return isinstance(truth, Source) and truth.otherwise is not None


def _rival(results: Results, passed: Sequence[Results]) -> Results | None:
    """An exact contender with its weights, or else another variant that it must agree with."""
    claim, settings = results.inspection.peers, results.case.settings
    exact = [each for each in passed if not lossy.is_lossy(each) and claim.must_agree(each.inspection.peers)]
    rivals = [each for each in exact if each.inspection.peers.key == claim.key] or [
        each for each in exact if each.case.settings.variant != settings.variant
    ]
    return min(rivals, key=lambda each: each.case.settings.backend != settings.backend, default=None)


def _model(definition: Definition) -> str:
    return definition.model_dump_json(include={"kind", "target", "inputs", "args", "options"})


def peer_groups(unjudged: Iterable[Results]) -> list[list[Results]]:
    """Those that must have computed the same."""
    groups: defaultdict[object, list[Results]] = defaultdict(list)
    for results in unjudged:
        key = results.inspection.peers.key
        groups[results if key is None else key].append(results)
    # Variants all claim to compute the same. Where a group lacks some, it must agree with the other groups.
    claims = {key: group for key, group in groups.items() if all(map(_runs_as_written, group))}
    variants = _variants(each for group in claims.values() for each in group)
    for claim, group in claims.items():
        if claim != PeerGroup.key and (PeerGroup.key in claims or _variants(group) != variants):
            groups[PeerGroup.key] += groups.pop(claim)
    return list(groups.values())


def _runs_as_written(results: Results) -> bool:
    claim = results.inspection.peers
    return (
        claim.key is not None and claim.as_written and not randomness.is_random(results.inspection.evidence)
    )


def _variants(group: Iterable[Results]) -> set[str | None]:
    return {each.case.settings.variant for each in group}


def output_tolerance(case: Case) -> float:
    own = case.definition.tolerance
    return tolerances.VALUES[tolerances.precision(case.settings)] if own is None else own


def voter(case: Case) -> peers.Peer:
    label = " ".join(str(value) for value in case.contender.values() if value is not None)
    return peers.Peer(label, (case.settings.backend, case.settings.variant), output_tolerance(case))


def agree(ours: Results, theirs: Results) -> Verdict:
    """Each may be off by its own tolerance, so the larger one applies."""
    pair = (ours, theirs)
    if (
        any(map(lossy.is_lossy, pair))
        and len({(voter(each.case).code, each.case.settings.quantize) for each in pair}) > 1
    ):
        return lossy.between(ours, theirs)
    dtypes = [tolerances.precision(each.case.settings) for each in pair]
    own = {each.case.definition.tolerance for each in pair}
    tolerance = own.pop() if len(own) == 1 else max(output_tolerance(each.case) for each in pair)
    if ours.inspection.peers.key == theirs.inspection.peers.key:
        found, expected = ours.ordered(theirs.inspection.output_names), theirs.evidence
        scope = ours.inspection.peers.scope
    else:
        found, expected = (_without_weights(each, theirs.inspection.output_names) for each in pair)
        left_out = len(found) + len(expected) < len(ours.evidence) + len(theirs.evidence)
        scope = (
            (
                "the gradients of weights were not compared, since each contender stores its weights in its "
                "own way"
            )
            if left_out
            else None
        )
    verdict = peers.agree(found, expected, ours.optimizer, dtypes, tolerance)
    return replace(verdict, scope="; ".join(filter(None, (scope, verdict.scope))) or None)


def _without_weights(results: Results, names: Sequence[str]) -> Evidence:
    """What any two kinds or frameworks have in common."""
    inputs = results.case.definition.inputs if results.case.settings.mode == "grad" else ()
    return {
        name: array
        for name, array in results.ordered(names).items()
        if name == "loss" or name.startswith("out.") or name.partition(".")[2] in inputs
    }
