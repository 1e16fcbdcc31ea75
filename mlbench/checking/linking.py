"""Finding out which contenders were shown to compute the same, so that only those are ranked together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mlbench.checking.judge import agree
from mlbench.checking.results import Results
from mlbench.checking.verdict import Verdict


def link(groups: Sequence[Sequence[Results]], passed: Mapping[Results, Verdict]) -> dict[Results, Verdict]:
    """The verdicts of those that passed, with their `group`. Each of `groups` was judged as one.

    Two groups need not agree, as with factories whose frameworks order their weights differently. Where
    they do, they become one.
    """
    verdicts = dict(passed)
    linked: list[list[Results]] = []
    for group in groups:
        members = [each for each in group if each in passed]
        # A lone member is unchecked so far. Among several, an unchecked one had nothing conclusive to show.
        members = [each for each in members if len(members) == 1 or passed[each].against != "none"]
        if members and not any(_join(earlier, members, verdicts) for earlier in linked):
            linked.append(members)
    for number, members in enumerate(linked):
        for each in members:
            if verdicts[each].against != "none":
                verdicts[each] = replace(verdicts[each], group=str(number))
    return verdicts


def _join(earlier: list[Results], members: list[Results], verdicts: dict[Results, Verdict]) -> bool:
    ours, theirs = members[0], earlier[0]
    if ours.inspection.peers.key is None or theirs.inspection.peers.key is None:
        return False
    verdict = agree(ours, theirs)
    if verdict.problem or verdict.against == "none":
        return False
    earlier += members
    for each in earlier:
        scope = verdicts[each].scope
        if verdicts[each].against == "none" or (scope and scope == each.inspection.peers.scope):
            verdicts[each] = verdict
    return True
