"""Real results pass in every dtype, and fail once they are spoilt."""

import numpy as np
import pytest
from hypothesis import given, settings

from mlbench.checking.references import graph_outputs
from mlbench.graphs.operators import OPERATORS
from mlbench.worker.graph import FLOATS
from tests.harness import check, definition
from tests.operators.local import Local, chain
from tests.operators.strategies import benchmarks


def uniform(*shape, low=0, high=1):
    return {"shape": shape, "range": (low, high)}


def results(written, **chosen):
    """The judge, and PyTorch's evidence, which has passed it."""
    outcome = check(written, backend="torch", **chosen)
    assert outcome.status == "ok", outcome.reason
    return Local(written, **chosen).oracle(), outcome.evidence


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


IMAGE = {"x": (2, 8, 12, 12), "w": (8, 8, 3, 3)}
DENSE = {"x": (64, 32), "w": (32, 48), "b": (48,)}
WORKLOADS = {
    "conv": definition("conv2d", IMAGE, padding="same"),
    # All its outputs are near one large mean.
    "flat": definition("matmul", {"x": uniform(16, 768), "y": uniform(768, 32)}),
    # Its bias has a far smaller gradient than its other inputs.
    "wide": definition("fc", {"x": (512, 1024), "w": (1024, 8), "b": (8,)}),
    # Rounding to the half types leaves it few distinct values, so most windows hold a tie.
    "ties": definition("pool2d", {"x": uniform(2, 3, 12, 12, low=1, high=1.03)}, kernel=3, stride=2),
    "topk": definition("topk", {"x": uniform(16, 1000)}, k=5),
    "attention": definition("attention", dict.fromkeys("qkv", (2, 2, 16, 8)), causal=True),
    "dropout": definition("dropout", {"x": (50, 200)}, rate=0.2),
    "block": chain(
        {**IMAGE, "scale": (8,), "bias": (8,)},
        ("conv2d", "x w", "c"),
        ("batch_norm", "c scale bias", "n"),
        ("relu", "n", "r"),
        ("pool2d", "r", "y", {"kernel": 2}),
    ),
    "classifier": chain(DENSE, ("fc", "x w b", "h"), ("topk", "h", "best which", {"k": 5})),
    "regularised": chain(DENSE, ("fc", "x w b", "h"), ("relu", "h", "r"), ("dropout", "r", "y")),
}


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_wrong_gradient_fails(name, dtype):
    judge, found = results(WORKLOADS[name], mode="grad", dtype=dtype)
    gradients = [key for key in found if key.startswith("grad.")]
    assert len(gradients) == len(WORKLOADS[name].inputs)
    for key in gradients:
        right = found[key]
        for wrong in (right * 2, right * 0, -right, np.roll(right, 1, -1), changed(right, -1, np.nan)):
            assert key in judge({**found, key: wrong}).problem
        assert (
            judge({k: v for k, v in found.items() if k != key}).problem
            == f"{key} is missing from the results"
        )


@pytest.mark.parametrize("name", ["conv", "flat", "attention", "block"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_wrong_output_fails(name, dtype):
    judge, found = results(WORKLOADS[name], mode="grad", dtype=dtype)
    right = found["out.0"]
    corner = tuple(length - 1 for length in right.shape)

    def problem(wrong):
        return judge({**found, "out.0": wrong}).problem

    assert problem(np.roll(right, 1, -1))
    assert problem(changed(right, (..., -1, slice(None)), right[..., -2, :]))
    assert problem(right * 1.2)
    assert f"output 0 at {list(corner)} is" in problem(
        changed(right, corner, right[corner] + 3 * right.std(dtype=float))
    )
    assert f"output 0 at {list(corner)} is nan" in problem(changed(right, corner, np.nan))
    assert "is inf" in problem(changed(right, corner, np.inf))
    assert "has the shape" in problem(right[None])
    assert "too many outputs: output 1" in judge({**found, "out.1": right}).problem


def test_float32_is_told_from_float16_unless_tf32_or_the_benchmark_allows_it():
    written = WORKLOADS["conv"]
    coarse = {"out.0": Local(written).outputs()[0].astype(np.float16).astype(np.float32)}
    assert Local(written).oracle()(coarse).problem
    assert not Local(written, tf32=True).oracle()(coarse).problem
    assert not Local(written.model_copy(update={"tolerance": 1e-2})).oracle()(coarse).problem


@pytest.mark.parametrize("op", ["abs", "relu"])
def test_any_slope_will_do_at_an_exact_zero(op):
    written = definition(op, {"x": uniform(400, low=-1e-7, high=1e-7)})
    judge, found = results(written, mode="grad", dtype="float16")
    zeros = Local(written, dtype="float16").arrays["x"] == 0
    assert 50 < zeros.sum() < 350
    assert not judge({**found, "grad.x": changed(found["grad.x"], zeros, 1)}).problem
    assert judge({**found, "grad.x": changed(found["grad.x"], ~zeros, 1)}).problem


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_gradient_that_is_zero_by_the_mathematics_may_be_noise(dtype):
    inputs = {**DENSE, "scale": (48,), "bias": (48,)}
    written = chain(inputs, ("fc", "x w b", "h"), ("batch_norm", "h scale bias", "y"))
    judge, found = results(written, mode="grad", dtype=dtype)
    assert "grad.b " in judge({**found, "grad.b": found["grad.bias"]}).problem


def test_a_sum_that_cancels_is_held_to_the_size_of_its_terms():
    local = Local(definition("reduce_sum", {"x": (4,)}), dtype="bfloat16")
    judge = graph_outputs.oracle(local.graph, {"x": np.array([100, -100, 1, -1.0])}, local.settings)
    assert not judge({"out.0": np.array(0.5)}).problem
    assert judge({"out.0": np.array(50.0)}).problem


def test_topk_may_break_ties_either_way_but_not_point_elsewhere():
    local = Local(definition("topk", {"x": (4,)}, k=2))
    judge = graph_outputs.oracle(local.graph, {"x": np.array([5, 4.99999, 5, 1.0])}, local.settings)

    def problem(*indices):
        return judge({"out.0": np.array([5.0, 5]), "out.1": np.array(indices)}).problem

    assert not problem(0, 2) and not problem(2, 0)
    assert "chosen by output 1 at [1]" in problem(0, 1)
    assert "twice" in problem(2, 2)
    assert "outside" in problem(0, 4)
    assert "integers" in problem(0.0, 2.0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout_is_held_to_its_rate_its_scale_and_its_own_mask(dtype):
    judge, found = results(WORKLOADS["dropout"], mode="grad", dtype=dtype)
    x = Local(WORKLOADS["dropout"], dtype=dtype).arrays["x"]
    other = np.random.default_rng(0).random(x.shape)
    assert judge(found).against == "statistics"
    assert "values that it keeps by 1.25" in judge({**found, "out.0": found["out.0"] * 0.8}).problem
    assert "0.00% of" in judge({**found, "out.0": x * 1.25}).problem
    assert "the rate is 20.00%" in judge({**found, "out.0": x * 1.25 * (other > 0.25)}).problem
    assert "grad.x" in judge({**found, "out.0": x * 1.25 * (other > 0.2)}).problem


def test_a_dropout_inside_a_graph_is_not_called_checked():
    judge, found = results(chain({"x": (50,)}, ("dropout", "x", "d"), ("tanh", "d", "y")))
    assert judge(found).against == "none"
    assert "mask" in judge(found).scope
    assert judge({"out.0": found["out.0"] * np.nan}).problem


def test_a_narrowing_cast_sets_the_tolerance_of_what_follows():
    steps = ("cast", "x", "half", {"to": "float16"}), ("cast", "half", "y", {"to": "float32"})
    judge, found = results(chain({"x": (50,)}, *steps), mode="grad")
    assert judge(found).tolerance == 1e-2
    assert judge({**found, "grad.x": found["grad.x"] * 2}).problem


@pytest.fixture
def no_budget(monkeypatch):
    monkeypatch.setattr(graph_outputs, "OUTPUT_BUDGET", 0)
    monkeypatch.setattr(graph_outputs, "GRADIENT_BUDGET", 0)


@pytest.mark.parametrize("op", sorted(OPERATORS.keys() - {"one_hot", "cast"}))
def test_the_smallest_sample_of_a_right_gradient_passes(op, no_budget):
    @settings(max_examples=5)
    @given(benchmarks(op))
    def holds(written):
        assert check(written, backend="torch", mode="grad").reason is None

    holds()


def test_a_sample_says_so_and_still_sees_borders_and_every_nan(no_budget):
    judge, found = results(WORKLOADS["conv"], mode="grad")
    assert judge(found).scope.startswith("sampled: output 0 2x2x12x12 of 2x8x12x12, grad.x 2x2x12x12 of")
    assert (
        "output 0 at [1, 7, 11, 5] is 99"
        in judge({**found, "out.0": changed(found["out.0"], (1, 7, 11, 5), 99)}).problem
    )
    assert "is nan" in judge({**found, "out.0": changed(found["out.0"], (0, 3), np.nan)}).problem
    assert "grad.w" in judge({**found, "grad.w": found["grad.w"] * 2}).problem


@pytest.mark.parametrize("name", ["block", "classifier", "regularised"])
def test_a_graph_is_sampled_only_along_axes_that_nothing_mixes(name, no_budget):
    judge, found = results(WORKLOADS[name], mode="grad")
    assert judge(found).scope.startswith("sampled")


def test_a_tensor_that_is_needed_both_whole_and_in_part_is_not_sampled(no_budget):
    judge, found = results(chain({"x": (6, 6)}, ("matmul", "x x", "y")), mode="grad")
    assert judge(found).scope is None


def test_work_that_cannot_be_cut_down_is_left_to_peers():
    local = Local(definition("attention", dict.fromkeys("qkv", (1, 1, 100_000, 64))))
    assert graph_outputs.oracle(local.graph, {}, local.settings) is None
