"""The rules of the race, on simulated samples."""

import numpy as np
import pytest

from mlbench.reporting.answers import fastest
from mlbench.results.tuning import NOT_TRIED, Answer, Goal
from mlbench.sweeps.tuning import concluding, judging
from tests.reporting import simulate

ANY = Goal()
LOSSY = {"quality": {"cosine": 0.99, "budget": {"cosine": 0.95}}}


def timed(name, ms, processes=5, noise=0.005, seed=0, **fields):
    rng = np.random.default_rng([seed, *name.encode()])
    return simulate.record("b", name, simulate.samples(rng, ms / 1000, noise, processes), **fields)


def names(records):
    return [record.backend for record in records]


def concluded(searched, confirmed, goal=ANY):
    answer = Answer("e", "b", {})
    concluding.after_search(answer, searched, goal)
    concluding.after_confirmation(answer, [confirmed], goal)
    return answer


def race(rng, truths, noise, most=20):
    """The search's records, and the processes that it took."""
    drawn = {str(index): () for index in range(len(truths))}
    going = set(drawn)
    for _ in range(most):
        for name in sorted(going):
            drawn[name] += simulate.samples(rng, truths[int(name)], noise, 1)
        records = [simulate.record("b", name, samples) for name, samples in drawn.items()]
        if not (going := going & set(names(judging.going_on(judging.standings(records, ANY))))):
            break
    return records, sum(map(len, drawn.values()))


def test_it_picks_one_near_the_best_from_few_processes():
    rng, hits, spent = np.random.default_rng(1), 0, 0
    for _ in range(20):
        truths = np.exp(rng.uniform(0, np.log(8), 24))
        records, processes = race(rng, truths, noise=0.04)
        hits += truths[int(judging.standings(records, ANY)[0].backend)] <= 1.03 * truths.min()
        spent += processes
    assert hits >= 19
    assert spent / 20 < 24 * 10 / 3


def test_a_clear_loser_retires_after_one_process_and_a_close_one_goes_on():
    ordered = judging.standings([timed("a", 3, 1), timed("b", 1.15, 1), timed("c", 1, 1)], ANY)
    assert names(ordered) == ["c", "b", "a"]
    assert set(names(judging.going_on(ordered))) == {"b", "c"}
    assert judging.going_on(ordered[::2]) == []


def test_behind_a_lossy_leader_the_race_for_full_precision_goes_on():
    ordered = [timed("int8", 1, 1, **LOSSY), timed("a", 2, 1), timed("b", 2.1, 1), timed("c", 9, 1)]
    assert names(judging.going_on(ordered)) == ["a", "b"]


def test_contenders_are_ranked_on_the_processes_that_they_shared():
    """The machine slowed down after the loser had retired."""
    winner = simulate.record("b", "winner", ((1.0,), (3.0,), (3.0,)))
    assert names(judging.in_order([simulate.record("b", "loser", ((1.5,),)), winner])) == ["winner", "loser"]


@pytest.mark.parametrize(
    ("fields", "goal", "reason"),
    [
        ({"check": {"against": "none"}}, ANY, "not checked"),
        ({"unranked": "it fell back to the CPU"}, ANY, "fell back"),
        (
            {"ratio": {"baseline": timed("a", 2).id, "value": 0.5, "checked": False}},
            ANY,
            "the same as the baseline",
        ),
        ({"peak_memory_bytes": 900, "memory_growth_bytes": 200}, Goal(max_memory=1000), "over --max-memory"),
        ({}, Goal(max_memory=1000), "not reported"),
        ({"settings": timed("a", 2).settings}, ANY, "the same as another"),
    ],
)
def test_the_fastest_may_be_ruled_out(fields, goal, reason):
    records = [timed("a", 2, is_baseline=True, peak_memory_bytes=10), timed("b", 1, **fields)]
    answer = concluded(records, records[:1], goal)
    assert answer.winner.backend == "a"
    assert reason in answer.ruled_out[records[1].id]


@pytest.mark.parametrize(("against", "winner"), [("peers", None), ("reference", "a")])
def test_only_a_reference_overrules_the_baseline(against, winner):
    baseline = simulate.record("b", "base", status="mismatch", is_baseline=True)
    others = [timed(name, ms, check={"against": against}) for name, ms in (("a", 1), ("b", 2))]
    for searched in baseline, timed("base", 9, is_baseline=True):
        answer = concluded([searched, *others], [baseline, *others])
        assert (answer.winner and answer.winner.backend) == winner


def test_the_ratio_is_not_flattered_by_the_choice():
    """Among equals, the least of the fresh times would be 3% below the truth."""
    logs = []
    for seed in range(60):
        search, afresh = ([timed(name, 1, 3, 0.05, seed + run) for name in "abcd"] for run in (0, 1000))
        logs.append(np.log(concluded(search, afresh).winner.seconds.median * 1000))
    assert abs(np.mean(logs)) < 0.012


@pytest.mark.parametrize(
    ("afresh", "noise", "winner", "ties"),
    [(1.1, 0.005, "a", []), (1.01, 0.0001, "a", ["b"]), (1.05, 0.2, "a", ["b"]), (0.8, 0.005, "b", [])],
)
def test_the_confirmation_decides_ties_and_upsets(afresh, noise, winner, ties):
    confirmed = [timed("a", 1, noise=noise), timed("b", afresh, noise=noise)]
    answer = concluded([timed("a", 1), timed("b", 1.05)], confirmed)
    assert (answer.winner.backend, names(answer.ties)) == (winner, ties)
    assert answer.winner in confirmed


def test_equals_that_the_confirmation_had_no_room_for_tie_too():
    searched = [timed(name, 1) for name in "abcdefg"] + [timed("slow", 2)]
    chosen = judging.finalists(judging.standings(searched, ANY))
    answer = concluded(searched, chosen)
    assert len(set(names(chosen))) == 4
    assert sorted(names([answer.winner, *answer.ties])) == list("abcdefg")


def test_a_winner_that_fails_afresh_makes_way():
    failed = simulate.record("b", "a", status="mismatch", reason="it is right at first")
    answer = concluded([timed("a", 1), timed("b", 2)], [failed, timed("b", 2)])
    assert answer.winner.backend == "b"


def test_the_baseline_does_not_win_while_a_faster_one_waits_for_its_turn():
    searched = [timed("base", 9, is_baseline=True), timed("a", 1), timed("b", 2)]
    answer = concluded(searched, [searched[0], simulate.record("b", "a", status="crash")])
    assert (answer.winner, names(concluding.standings(answer))) == (None, ["b", "base"])


def test_a_lossy_winner_comes_with_the_best_at_full_precision():
    half = timed("half", 1.5, settings={"autocast": "bfloat16"})
    records = [timed("base", 3, is_baseline=True), timed("int8", 1, **LOSSY), half, timed("exact", 2)]
    assert set(names(judging.finalists(judging.standings(records, ANY)))) == {"int8", "half", "exact"}
    answer = concluded(records, records)
    assert names([answer.winner, answer.full_precision]) == ["int8", "exact"]


def test_too_few_fresh_processes_are_no_answer():
    answer = concluded([timed("a", 1), timed("b", 2)], [timed("a", 1, 2), timed("b", 2, 2)])
    assert (answer.winner, answer.problem) == (None, "the budget is too small to confirm the search's result")


def test_a_p99_that_was_not_measured_is_not_within_the_limit():
    answer = concluded([timed("a", 1)], [timed("a", 1)], Goal(max_p99=1.0))
    assert answer.winner is None
    assert "too few calls for a p99" in answer.problem


def test_the_reason_for_no_answer_tells_the_budget_from_faults():
    untried = simulate.record("b", "a", status="timeout", reason=f"the export to ONNX failed: {NOT_TRIED}")
    for searched in [untried], [timed("base", 1), untried]:
        assert "budget is too small" in concluded(searched, searched[:-1]).problem
    assert concluded([simulate.record("b", "a", status="mismatch")], []).problem.endswith(
        "1 of them: mismatch"
    )


@pytest.mark.parametrize(
    ("times", "sentence"),
    [
        ({"torch": 2, "openvino": 1, "ort": 1.5}, "b: openvino is the fastest. It takes 0.5"),
        ({"torch": 1, "ort": 2}, "b: torch is the fastest."),
        ({"torch": 2, "openvino": 1, "ort": 1}, "has the least time, but was not shown to be faster than o"),
    ],
)
def test_a_sweeps_answer_names_a_fastest_only_where_one_was_shown(times, sentence):
    (found,) = fastest(simulate.comparison(np.random.default_rng(0), "b", times))
    assert sentence in found


def test_contenders_that_were_not_compared_get_no_answer():
    records = simulate.comparison(np.random.default_rng(0), "b", {"a": 2, "b": 1}, check={"against": "none"})
    assert list(fastest(records)) == []
