"""Filling in a workload's answer from the records of its search and its confirmation."""

from collections import Counter
from collections.abc import Sequence

from mlbench.results.records import Record
from mlbench.results.tuning import NOT_TRIED, Answer, Goal, is_full_precision, is_untried
from mlbench.sweeps.tuning import judging
from mlbench.sweeps.tuning.races import FEWEST

TOO_SMALL = "the budget is too small"
NOTHING_TIMED = f"{TOO_SMALL} to check and time two contenders"
TOO_FEW_CALLS = "too few calls for a p99: raise measure.seconds, or --budget"


def after_search(answer: Answer, records: Sequence[Record], goal: Goal) -> None:
    """It may have several, one for each batch size."""
    answer.ruled_out |= judging.ruled_out(records, goal)
    every = [*answer.searched, *records]
    timed = judging.in_order([each for each in every if each.seconds])
    answer.searched = [*timed, *(each for each in every if not each.seconds)]
    answer.problem = _why_none(answer)


def standings(answer: Answer) -> list[Record]:
    """The search's records of those that may still win, the fastest first."""
    if _is_alone(answer):
        return []
    return [each for each in answer.searched if each.seconds and each.id not in answer.ruled_out]


def _is_alone(answer: Answer) -> bool:
    """One contender does not win because the budget kept out all the others."""
    return sum(bool(each.seconds) for each in answer.searched) < 2 and any(map(is_untried, answer.searched))


def after_confirmation(answer: Answer, comparisons: Sequence[Sequence[Record]], goal: Goal) -> None:
    afresh = {}
    for records in comparisons:
        for record in records:
            if record.seconds and len(record.samples) < FEWEST:
                continue
            afresh[record.id] = record
            if reason := _unfit(record, records, goal):
                answer.ruled_out[record.id] = reason
    answer.confirmed = list(({each.id: each for each in answer.confirmed} | afresh).values())
    ordered = standings(answer)
    fit = [afresh[each.id] for each in ordered if each.id in afresh]
    # The baseline is in every confirmation, and must not win while a faster one has not had its turn.
    if not fit or (fit[0].id != ordered[0].id):
        answer.problem = _why_none(answer)
        return
    answer.winner = best = judging.winner(fit)
    answer.problem = None
    answer.ties = [each for each in fit if each is not best and not judging.is_slower(each, best)]
    searched = next(each for each in ordered if each.id == best.id)
    unconfirmed = [each for each in judging.contending(ordered) if each.id not in afresh]
    answer.ties += [each for each in unconfirmed if not judging.is_slower(each, searched)]
    if not is_full_precision(best) and (exact := list(filter(is_full_precision, fit))):
        answer.full_precision = judging.winner(exact)


def _unfit(record: Record, rivals: Sequence[Record], goal: Goal) -> str | None:
    """Alone it may be unchecked, since the search has held it against its peers."""
    if not record.ranked:
        return f"timed again, it ended as {record.status}: {record.reason or record.unranked}"
    if reason := judging.unlike_baseline(record, rivals):
        return reason
    if goal.max_p99 and not (record.latency and record.latency.p99):
        return judging.over_limit(record, goal) or TOO_FEW_CALLS
    return judging.over_limit(record, goal)


def _why_none(answer: Answer) -> str:
    if standings(answer):
        return f"{TOO_SMALL} to confirm the search's result"
    if _is_alone(answer) or not answer.searched:
        return NOTHING_TIMED
    reasons = Counter(answer.ruled_out.get(each.id) or _status(each) for each in answer.searched)
    counts = "; ".join(f"{count} of them: {reason}" for reason, count in reasons.items())
    return f"no contender can win. {counts}"


def _status(record: Record) -> str:
    return NOT_TRIED if is_untried(record) else record.status
