"""Contenders that have only each other."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlbench.checking import closeness, peers
from mlbench.checking.judge import Judge, Results, peer_groups
from mlbench.checking.references import graph_outputs
from mlbench.checking.truth import Peers
from mlbench.checking.verdict import Verdict
from mlbench.core.plan import Case
from mlbench.worker import Settings, values
from mlbench.worker.graph import FLOATS
from mlbench.worker.messages import Inspection, PeerGroup, for_users
from mlbench.worker.optimizers import OPTIMIZERS
from tests.harness import definition
from tests.operators.local import Local

X = values.draw(0, "x", (300, 200), "float32")


def between(found, expected, dtype="float32", tolerance=None):
    return closeness.between_peers(found, expected, (dtype, "float32"), tolerance)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("key", ["out.0", "grad.x", "update.w"])
def test_rounding_passes_and_faults_do_not(dtype, key):
    rounded = values.rounded(X, dtype)
    verdict = between({key: rounded}, {key: X}, dtype)
    assert (verdict.against, verdict.problem) == ("peers", None)
    for wrong in (rounded * 2, rounded * 0, np.roll(rounded, 1), rounded * np.nan, rounded.T):
        assert for_users(key) in between({key: wrong}, {key: X}, dtype).problem
        assert for_users(key) in between({key: X}, {key: wrong}, dtype).problem


@given(st.integers(0, 299), st.integers(0, 199), st.booleans())
def test_one_wrong_value_is_found_in_any_piece_and_memory_order(row, column, transposed):
    wrong = X.copy("F" if transposed else "C")
    wrong[row, column] += 0.01
    problem = between({"out.0": wrong}, {"out.0": X}).problem
    assert problem.startswith(f"output 0 at [{row}, {column}] is ")
    assert "1 of 60000 values" in problem
    assert not between({"out.0": wrong}, {"out.0": X}, tolerance=0.1).problem


@pytest.mark.parametrize(("dtype", "apart"), [("bfloat16", 0.5), ("float16", 0.2)])
def test_a_gradient_that_rounding_may_have_turned_is_checked_by_size_and_says_so(dtype, apart):
    def turned(distance):
        cosine = 1 - distance**2 / 2
        return {"grad.x": cosine * X + (1 - cosine**2) ** 0.5 * np.roll(X, 1), "out.0": X}

    right = turned(0)
    assert between(turned(apart / 2), right, dtype).scope is None
    verdict = between(turned(apart), right, dtype)
    assert verdict.problem is None
    assert f"by size only: their direction is off by {apart:.2f}" in verdict.scope
    assert between(turned(apart * 1.6), right, dtype).problem
    assert between(right | {"grad.x": X * (1 + apart)}, right, dtype).problem
    assert between(turned(0.05), right, "float32").problem


def test_both_must_give_the_same_arrays():
    both = {"out.0": X, "grad.x": X}
    assert "grad.x is missing" in between({"out.0": X}, both).problem
    assert "grad.x, but its peer does not" in between(both, {"out.0": X}).problem


def test_agreeing_on_nothing_is_no_check():
    nan, masked = {"loss": np.array(np.nan)}, {"out.0": np.array([1, -np.inf])}
    assert "loss is nan" in between(nan, nan).problem
    assert (between(masked, masked).against, between(masked, masked).problem) == ("none", None)
    assert between({}, {}).against == "none"


def test_integers_must_be_equal():
    large = np.array([2**60])
    assert between({"out.0": large + 1}, {"out.0": large}).problem
    assert not between({"out.0": large}, {"out.0": large}).problem


def test_a_vanishing_gradient_may_be_noise_but_a_small_one_may_not_be_doubled():
    def with_bias(row):
        return {"grad.w": X, "grad.b": row * 1e-6}

    assert not between(with_bias(X[0]), with_bias(X[1])).problem
    assert between(with_bias(2 * X[0]), with_bias(X[0])).problem


RELU = definition("relu", {"x": X.shape})


class InMemory(Results):
    def load(self):
        return self.inspection.evidence


def judged(*sides):
    """The verdicts on some (evidence, settings) of RELU, which has no reference here."""
    judge = Judge([RELU], lambda *_: Peers())

    def results(found, chosen):
        settings = Settings("torch", **chosen)
        case = Case(id="", definition=RELU, settings=settings, contender={})
        return InMemory(case, case, OPTIMIZERS["sgd"], Inspection(found))

    return list(judge.of_all([results(*side) for side in sides]).verdicts.values())


def test_tf32_gets_the_tolerance_of_its_ten_bits():
    def problem(**settings):
        found = {"out.0": X.astype(np.float16).astype(np.float32)}
        return judged((found, settings), ({"out.0": X}, {}))[0].problem

    assert problem()
    assert not problem(tf32=True)


def test_a_lone_contender_may_give_an_infinity_but_no_nan():
    def alone(*row):
        return judged(({"out.0": np.array(row)}, {}))[0]

    assert (alone(1, -np.inf).against, alone(1, -np.inf).problem) == ("none", None)
    assert alone(-np.inf, np.nan).problem == "output 0 at [1] is nan"


def test_a_graph_too_large_for_the_reference_is_still_held_to_its_shapes(monkeypatch):
    monkeypatch.setattr(graph_outputs, "MOST_COST", 0)
    partial = Local(RELU, mode="grad").truth().partial
    right = {"out.0": X, "grad.x": X}
    assert (partial(right).against, partial(right).problem) == ("none", None)
    assert "grad.x is missing" in partial({"out.0": X}).problem
    assert "has the shape" in partial(right | {"out.0": X.T}).problem
    assert "is inf" in partial(right | {"out.0": X + np.inf}).problem


def test_only_results_of_one_group_are_held_against_each_other():
    seeded = [PeerGroup(key, as_written=False) for key in ("", "a", "", None, "a", None)]
    assert grouped(seeded, "xyxyxy") == [[0, 2], [1, 4], [3], [5]]


def test_variants_as_written_form_one_group_unless_each_group_has_them_all():
    claims = [PeerGroup("torch"), PeerGroup("torch"), PeerGroup("jax"), PeerGroup("jax")]
    assert grouped(claims, "xyxy") == [[0, 1], [2, 3]]
    assert grouped(claims, "xxyy") == [[0, 1, 2, 3]]


def grouped(claims, variants):
    def results(number):
        settings = Settings("torch", variant=variants[number])
        case = Case(id=str(number), definition=RELU, settings=settings, contender={})
        return Results(case, None, None, Inspection(peers=claims[number]))

    return [[int(each.case.id) for each in group] for group in peer_groups(map(results, range(len(claims))))]


def vote(answers, codes=None):
    def agree(i, j):
        return Verdict(
            "peers", problem=None if answers[i] == answers[j] else f"{answers[i]} is not {answers[j]}"
        )

    labels = [f"c{i}" for i in range(len(answers))]
    return [verdict.problem for verdict in peers.judge(list(map(peers.Peer, labels, codes or labels)), agree)]


def test_the_odd_one_out_is_told_who_disagrees():
    assert vote("aab") == [None, None, "it disagrees with c0, c1: b is not a"]
    assert vote("ab")[0] == (
        "it disagrees with c1, and no majority says which is right "
        "(a reference or one more contender would decide): a is not b"
    )


@given(st.lists(st.sampled_from("abc"), min_size=2, max_size=7))
def test_exactly_a_strict_majority_passes(answers):
    assert [not problem for problem in vote(answers)] == [
        2 * answers.count(a) > len(answers) for a in answers
    ]


def test_copies_of_one_code_share_a_vote():
    assert all(vote("aab", codes=["torch", "torch", "numpy"]))
    assert [not problem for problem in vote("abb", codes=["torch", "torch", "numpy"])] == [False, True, True]
    twins = peers.judge([peers.Peer(tag, "torch") for tag in "ab"], lambda i, j: Verdict("peers"))
    assert {verdict.scope for verdict in twins} == {peers.SAME_CODE}


@pytest.mark.parametrize("codes", ["abab", "aaaa"])
def test_coarser_peers_do_not_hide_a_small_mistake(codes):
    answers, allowed = [1, 1.005, 1, 1.005], [1e-4, 1e-4, 1e-2, 1e-2]

    def agree(i, j):
        apart = abs(answers[i] - answers[j]) > max(allowed[i], allowed[j])
        return Verdict("peers", problem="apart" if apart else None)

    verdicts = peers.judge(list(map(peers.Peer, "wxyz", codes, allowed)), agree)
    assert [bool(verdict.problem) for verdict in verdicts] == [True, True, False, False]
