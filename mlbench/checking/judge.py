"""The verdicts on a comparison's contenders: by the first reference that its variants have, else by peers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from mlbench.checking import closeness, peers, tolerances
from mlbench.checking.truth import NO_PEER, Peers, Truth
from mlbench.checking.verdict import Evidence, Oracle, OracleWithRivals, Verdict
from mlbench.core.plan import Case, Definition
from mlbench.core.workspace import Workspace
from mlbench.worker import Optimizer, Settings
from mlbench.worker.messages import Inspection, load_arrays


@dataclass(frozen=True, eq=False)
class Results:
    """What one case computed."""

    case: Case
    workspace: Workspace
    optimizer: Optimizer
    inspection: Inspection

    @property
    def evidence(self) -> Evidence:
        """Loaded anew each time: a model has hundreds of arrays, and open files are limited."""
        return self.load()

    def load(self) -> Evidence:
        return load_arrays(self.inspection.evidence)


class Judge:
    def __init__(
        self, definitions: Sequence[Definition], truth: Callable[[Definition, Settings], Truth]
    ) -> None:
        """`definitions` are the variants, in the order in which they are asked for a reference."""
        self.definitions, self.truth = definitions, truth
        self._known: dict[tuple[object, ...], Oracle | Peers] = {}
        self._undecided: dict[Results, Verdict] = {}

    def by_reference(self, results: Results, rivals: Sequence[Results] = ()) -> Verdict | None:
        """None where no variant has a reference that can decide this case."""
        for definition in self.definitions:
            oracle = self._oracle(definition, results)
            if isinstance(oracle, OracleWithRivals):
                verdict = oracle(results.evidence, [each.load for each in rivals if each is not results])
                if not verdict.undecided:
                    return verdict
                self._undecided[results] = verdict
            elif not isinstance(oracle, Peers):
                return oracle(results.evidence)
        return None

    def by_peers(self, group: Sequence[Results]) -> list[Verdict]:
        """A verdict on each member of one of `peer_groups`."""
        if len(group) == 1:
            return [self._alone(group[0])]
        return peers.judge([_voter(each.case) for each in group], lambda i, j: _agree(group[i], group[j]))

    def _oracle(self, definition: Definition, results: Results) -> Oracle | Peers:
        """A reference is computed once for all the cases that are checked at the same precision."""
        settings, tolerance = results.workspace.settings, results.case.definition.tolerance
        if isinstance(truth := self.truth(definition, settings), Peers):
            return truth
        key = (definition.model_dump_json(exclude={"tolerance"}), settings.dtype, settings.tf32, tolerance)
        if key not in self._known:
            self._known[key] = truth.oracle(results.workspace, tolerance)
        return self._known[key]

    def _alone(self, results: Results) -> Verdict:
        if results in self._undecided:
            return closeness.unchecked(results.evidence, self._undecided[results].scope or NO_PEER)
        own = self._oracle(results.case.definition, results)
        assert isinstance(own, Peers), "its own reference would have judged it"
        if own.partial:
            return own.partial(results.evidence)
        return closeness.unchecked(results.evidence, results.inspection.peers.unchecked or own.unchecked)


def peer_groups(unjudged: Iterable[Results]) -> list[list[Results]]:
    """Those that must have computed the same."""
    groups: defaultdict[object, list[Results]] = defaultdict(list)
    for results in unjudged:
        key = results.inspection.peers.key
        groups[results if key is None else key].append(results)
    return list(groups.values())


def _voter(case: Case) -> peers.Peer:
    settings = case.settings
    label = " ".join(str(value) for value in case.contender.values() if value is not None)
    return peers.Peer(
        label, (settings.backend, settings.variant), tolerances.VALUES[tolerances.precision(settings)]
    )


def _agree(ours: Results, theirs: Results) -> Verdict:
    dtypes = [tolerances.precision(each.case.settings) for each in (ours, theirs)]
    verdict = peers.agree(
        ours.evidence, theirs.evidence, ours.optimizer, dtypes, ours.case.definition.tolerance
    )
    return replace(
        verdict, scope="; ".join(filter(None, (ours.inspection.peers.scope, verdict.scope))) or None
    )
