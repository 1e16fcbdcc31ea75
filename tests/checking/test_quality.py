"""The measures of a lossy contender, and its budget."""

import numpy as np
import pytest
import scipy.special
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mlbench.checking import quality
from mlbench.core.plan import Budget
from mlbench.worker import Failure

RANDOM = np.random.RandomState(0)
# As a classifier's logits are: far from zero, beside their spread.
LOGITS = RANDOM.standard_normal((16, 100)) - 9
NOISE = RANDOM.standard_normal(LOGITS.shape)


def judged(found, expected=LOGITS, name="logits", **budget):
    return quality.judge(
        {"out.0": np.asarray(found)}, {"out.0": np.asarray(expected)}, [name], Budget(**budget)
    )


def test_the_figures_are_the_usual_ones():
    found = LOGITS + 0.2 * NOISE
    figures = judged(found).quality
    assert figures["cosine"] == pytest.approx(np.corrcoef(found.ravel(), LOGITS.ravel())[0, 1])
    assert figures["relative_error"] == pytest.approx(0.2, rel=0.05)
    assert figures["top1"] == np.mean(found.argmax(1) == LOGITS.argmax(1))
    right, ours = (scipy.special.softmax(each, 1) for each in (LOGITS, found))
    assert figures["kl"] == pytest.approx(scipy.special.rel_entr(right, ours).sum(1).mean())
    assert "top1" not in judged(found, name="hidden").quality
    assert "top1" in judged(found, name="", top1=0.5).quality


@pytest.mark.parametrize(
    "found",
    [
        np.zeros_like(LOGITS),
        np.full_like(LOGITS, LOGITS.mean()),
        LOGITS[::-1],
        LOGITS + 3,
        (LOGITS + 9) * 2 - 9,
        (LOGITS + 9) / 2 - 9,
        np.where(NOISE > 3, np.nan, LOGITS),
        LOGITS[:8],
    ],
    ids=["zeros", "constant", "other rows", "offset", "doubled", "halved", "nan", "fewer rows"],
)
def test_a_broken_conversion_fails_the_default_budget(found):
    assert judged(found).problem


@pytest.mark.parametrize("fill", [-np.inf, -1e9])
def test_a_mask_hides_nothing_and_condemns_nothing(fill):
    def masked(array):
        return np.where(NOISE > 0, fill, array)

    assert not judged(masked(LOGITS + 0.1 * NOISE[::-1]), masked(LOGITS)).problem
    assert judged(masked(LOGITS[::-1]), masked(LOGITS)).problem
    assert judged(LOGITS, masked(LOGITS)).problem


def test_single_numbers_and_labels_have_no_cosine():
    assert not judged(2.1, 2.0).problem and judged(0.0, 2.0).problem
    labels = np.arange(100)
    assert not judged(np.where(labels == 5, 99, labels), labels).problem
    assert "top1" in judged(labels + (labels % 2), labels).problem


def test_the_users_cosine_limits_a_few_numbers_too():
    assert judged([1.0, 2.6], [1.0, 2.0], cosine=0.999).problem
    assert not judged([1.01, 1.0], [1.0, 1.01], cosine=0.999).problem


def test_a_limit_that_cannot_be_applied_is_an_error():
    with pytest.raises(Failure, match="no output holds logits"):
        judged([[2.0]], [[2.0]], top1=0.9)


def test_rows_that_are_all_alike_fail_unless_the_exact_ones_are():
    biases = np.broadcast_to(LOGITS[0], LOGITS.shape)
    assert "every row" in judged(biases, biases + 0.1 * NOISE).problem
    assert not judged(biases + 0.01, biases).problem


def test_a_segmentation_has_its_classes_on_the_second_axis():
    expected = RANDOM.standard_normal((2, 5, 6, 7))
    found = expected + 0.3 * RANDOM.standard_normal(expected.shape)
    assert judged(found, expected).quality["top1"] == np.mean(found.argmax(1) == expected.argmax(1))


def test_the_worst_output_counts_and_is_named():
    found, expected = {"out.0": LOGITS, "out.1": NOISE[::-1]}, {"out.0": LOGITS, "out.1": NOISE}
    assert " in pooled," in quality.judge(found, expected, ["hidden", "pooled"], Budget()).problem


@given(
    st.floats(1e-3, 3),
    st.floats(0.5, 2),
    st.fixed_dictionaries(
        {}, optional={"cosine": st.floats(0.5, 1), "top1": st.just(1.0), "kl": st.floats(0, 0.1)}
    ),
)
def test_the_line_in_a_reason_accepts_the_contender(noise, scale, budget):
    found = scale * (LOGITS + 9 + noise * NOISE) - 9
    problem = judged(found, **budget).problem
    line = yaml.safe_load(problem.split("`")[1])["quality"] if problem else budget
    assert judged(found, **line).problem is None
