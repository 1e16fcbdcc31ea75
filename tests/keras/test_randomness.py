import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mlbench.checking import randomness
from mlbench.worker.keras.draws import draws

X = np.random.RandomState(0).standard_normal((40, 50))


def dropout(seed, rate, mask=X.shape):
    random = np.random.RandomState(seed)
    return draws(lambda: {"out.0": X * (random.uniform(size=mask) >= rate) / (1 - rate)}, [X])


@given(st.integers(0, 2**31), st.floats(0.2, 0.8), st.sampled_from([X.shape, (40, 1), (1, 1)]))
def test_two_samples_of_one_distribution_agree(seed, rate, mask):
    one, other = dropout(seed, rate, mask), dropout(seed + 1, rate, mask)
    assert not (one and other and randomness.agree(one, other, ["float32"], None).problem)


@given(st.integers(0, 2**31), st.floats(0.1, 0.6))
def test_another_rate_is_caught(seed, rate):
    assert randomness.agree(dropout(seed, rate), dropout(seed + 1, rate + 0.15), ["float32"], None).problem


def test_results_that_never_change_are_not_random():
    assert draws(lambda: {"out.0": X}, [X]) == {}
    assert "the same on every call" in randomness.agree({}, dropout(0, 0.5), ["float32"], None).problem
