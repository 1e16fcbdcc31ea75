"""Huge values hide no fault in the ordinary ones, and condemn no honest rounding there."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlbench.checking import closeness
from mlbench.checking.references import graph_outputs
from mlbench.worker import values
from tests.checking.references import function_oracle
from tests.harness import definition
from tests.operators.local import Local

SHAPE = (100, 100)
CHANCE = np.random.default_rng(0).random(SHAPE)
ROWS = np.where(np.arange(100) % 10 == 3, 1e6, 1)[:, None]


def filled(fill, share):
    return lambda y: np.where(share > CHANCE, fill, y).astype(y.dtype)


def scaled(factor, where):
    def scale(y):
        y = y.copy()
        y[where] *= factor
        return y

    return scale


HIDING = {
    **{
        f"{fill:g} over {share}": filled(fill, share)
        for fill in (-1e4, -1e9, -np.inf)
        for share in (0.01, 0.5, 0.99)
    },
    "minimum": lambda y: filled(np.finfo(y.dtype).min, 0.5)(y),
    "additive": lambda y: y + filled(-1e4, 0.5)(0 * y),
    "two fills": lambda y: filled(-1e9, 0.2)(filled(-1e4, 0.6)(y)),
    "outlier": scaled(1e9, (3, 4)),
    "row": scaled(1e6, 3),
    "channel": scaled(1e6, (slice(None), 3)),
    "most rows": scaled(1e6, slice(90)),
    "heavy tail": lambda y: np.exp(4 * y),
    "tiny": lambda y: np.array([y[0, 0], -1e9], y.dtype),
}


@pytest.fixture
def judges(tmp_path):
    """For a function: its inputs, and the problems that its reference and its own results as a peer see."""

    def made(function, *shapes, dtype="float32", seed=0):
        arrays = [values.draw(seed, str(n), shape, dtype) for n, shape in enumerate(shapes or [SHAPE])]
        oracle = function_oracle(function, arrays, tmp_path, dtype=dtype, seed=seed)
        peer = {"out.0": function(*arrays)}

        def problems(found):
            found = {"out.0": found}
            return oracle(found).problem, closeness.between_peers(found, peer, [dtype]).problem

        return SimpleNamespace(arrays=arrays, problems=problems)

    return made


@pytest.mark.parametrize("name", HIDING)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fault_beside_huge_values_is_found(judges, name, dtype):
    hide = HIDING[name]
    judge = judges(hide, dtype=dtype)
    (x,) = judge.arrays
    assert judge.problems(hide(np.nextafter(x, 9))) == (None, None)
    spared = np.abs(hide(x)) > 100
    for wrong in (x * 1.02, x + 0.05, x * 0):
        assert all(judge.problems(np.where(spared, hide(x), hide(wrong))))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_in_half_precision_too(judges, dtype, share):
    hide = filled(-1e4, share)
    judge = judges(lambda x: hide(x * 1.1), dtype=dtype)
    (x,) = judge.arrays
    assert judge.problems(values.rounded(hide(x.astype(float) * 1.1), dtype)) == (None, None)
    assert all(judge.problems(hide(x * 1.5)))
    assert all(judge.problems(hide(np.roll(x, 1) * 1.1)))


@given(st.floats(3, 300), st.floats(0.001, 0.999), st.integers(0, 10**4))
def test_no_fill_hides_one_wrong_value(exponent, share, number):
    right = filled(-(10**exponent), share)(values.draw(0, "x", SHAPE, "float64"))
    ordinary = np.flatnonzero(share <= CHANCE)
    wrong = right.copy()
    wrong.flat[ordinary[number % len(ordinary)]] += 1e-6
    verdict = closeness.between_peers({"out.0": wrong}, {"out.0": right}, ["float64"])
    assert verdict.share == 1e-4


@pytest.mark.parametrize("fill", [-1e4, -1e9])
def test_a_mask_of_zeros_and_a_fill_must_have_its_zeros(judges, fill):
    judge = judges(lambda x: filled(fill, 0.5)(x * 0))
    (x,) = judge.arrays
    assert all(judge.problems(filled(fill, 0.5)(x * 0 + 0.01)))


def test_a_graph_with_a_mask_among_its_inputs():
    local = Local(definition("elementwise_add", {"x": SHAPE, "y": SHAPE}))
    x, mask = local.arrays["x"], filled(-1e9, 0.5)(np.zeros(SHAPE, np.float32))
    judge = graph_outputs.oracle(local.graph, {"x": x, "y": mask}, local.settings)
    assert not judge({"out.0": x + mask}).problem
    assert judge({"out.0": 1.01 * x + mask}).problem


def product(x, y):
    """In another order, so with other rounding."""
    return x[:, ::-1].copy() @ y[::-1].copy()


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def gelu(x):
    return x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def spectrum(x):
    return np.abs(np.fft.rfft(x + 1000))


def distances(dot):
    return lambda x, y: (x * x).sum(1) + (x * x).sum(1)[:, None] - 2 * dot(x, x.T)


def well_conditioned(x):
    return x + 30 * np.eye(len(x), dtype=x.dtype)


def identity(dot, factor):
    return lambda x, y: factor * dot(well_conditioned(x), np.linalg.inv(well_conditioned(x)))


HONEST = {
    "identity": (identity(np.dot, 1), identity(product, 1)),
    "large identity": (identity(np.dot, 1e3), identity(product, 1e3)),
    "distances": (distances(np.dot), distances(product)),
    "sigmoid": (lambda x, y: 1 / (1 + np.exp(-10 * x)), lambda x, y: (1 + np.tanh(5 * x)) / 2 + 1e-6),
    "gelu": (lambda x, y: gelu(30 * x), lambda x, y: gelu(30 * x) + 1e-5),
    "softmax": (lambda x, y: softmax(x @ y), lambda x, y: softmax(product(x, y))),
    "relu": (lambda x, y: np.maximum(1e4 * x @ y, 0), lambda x, y: np.maximum(product(1e4 * x, y), 0)),
    "rows": (lambda x, y: (x * ROWS.astype(x.dtype)) @ y, lambda x, y: product(x * ROWS.astype(x.dtype), y)),
    "exponential": (lambda x, y: np.exp(x @ y / 3), lambda x, y: np.exp(product(x, y) / 3)),
    "offset": (lambda x, y: spectrum(x), lambda x, y: spectrum(np.roll(x, 7, -1))),
}


@pytest.mark.parametrize("name", HONEST)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_honest_rounding_beside_huge_values_passes(judges, name, dtype):
    reference, other = HONEST[name]
    for seed in range(5):
        judge = judges(reference, SHAPE, SHAPE, dtype=dtype, seed=seed)
        found = other(*judge.arrays)
        found = reference(*judge.arrays) if dtype == "float64" and name in ("sigmoid", "gelu") else found
        assert judge.problems(found) == (None, None)


def test_the_noise_that_half_precision_leaves_of_cancelled_values_passes_between_peers():
    random = np.random.default_rng(0)
    far = random.normal(512, 60, SHAPE) * (1 - np.eye(100))
    mine, theirs = ({"out.0": (far + random.normal(0, 0.15, SHAPE)).astype(np.float16)} for _ in range(2))
    assert not closeness.between_peers(mine, theirs, ["float16"]).problem


@pytest.mark.parametrize("name", ["outlier", "row", "channel"])
def test_huge_values_of_a_peers_gradient_hide_no_others(name):
    right = HIDING[name](values.draw(0, "x", SHAPE, "float32"))

    def problem(found):
        return closeness.between_peers({"grad.x": found}, {"grad.x": right}, ["float32"]).problem

    assert not problem(right * (1 + 1e-3 * CHANCE))
    assert "grad.x" in problem(np.where(np.abs(right) < 10, 2 * right, right))


@pytest.mark.parametrize(("dtype", "rounding"), [("bfloat16", 0.1), ("float16", 0.04), ("float32", 5e-3)])
def test_a_gradients_value_that_is_small_by_chance_has_the_rounding_of_the_others(dtype, rounding):
    random = np.random.default_rng(0)
    for _ in range(500):
        size, scale = 2 ** random.integers(2, 8), 10 ** random.uniform(0, 3)
        right = scale * random.standard_normal(size)
        error = random.standard_normal(size)
        found = right + error * rounding * np.linalg.norm(right) / np.linalg.norm(error)
        assert not closeness.between_peers({"grad.x": found}, {"grad.x": right}, [dtype]).problem
