"""A fault outside a large case's sample is found, and no screen condemns a right result."""

import numpy as np
import pytest
from hypothesis import given, settings

from mlbench.checking.references import graph_outputs, graph_rest, sampling, screens
from mlbench.graphs.operators import OPERATORS
from mlbench.graphs.reference import evaluate
from mlbench.worker.graph import FLOATS
from mlbench.worker.messages import for_users
from tests.harness import check, definition
from tests.operators.local import Local, chain
from tests.operators.strategies import benchmarks

DENSE = {"x": (90, 40), "w": (40, 70), "b": (70,)}
WORKLOADS = {
    "matmul": definition("matmul", {"x": (90, 40), "y": (40, 70)}),
    "fc": definition("fc", DENSE),
    "conv": definition("conv2d", {"x": (12, 10, 9, 9), "w": (14, 10, 3, 3), "b": (14,)}, padding="same"),
    "one image": definition("conv2d", {"x": (1, 20, 9, 9), "w": (24, 20, 3, 3)}, padding="same"),
    "tanh": definition("tanh", {"x": (90, 70)}),
    "softmax": definition("softmax", {"x": (90, 70)}),
    "layer": chain(DENSE, ("fc", "x w b", "h"), ("relu", "h", "y")),
}


@pytest.fixture(autouse=True)
def _small_budgets(monkeypatch):
    monkeypatch.setattr(graph_outputs, "OUTPUT_BUDGET", 1000)
    monkeypatch.setattr(graph_outputs, "GRADIENT_BUDGET", 1000)
    monkeypatch.setattr(graph_rest, "BLOCK_BUDGET", 4000)


def results(name, **chosen):
    outcome = check(WORKLOADS[name], backend="torch", **chosen)
    assert outcome.status == "ok", outcome.reason
    return Local(WORKLOADS[name], **chosen), outcome.evidence


def unsampled(local, key):
    """An index that the sample leaves out, of a value that is not small."""
    graph, gradient = local.graph, key.removeprefix("grad.") if key != "out.0" else None
    tensor = next((t for t in graph.inputs if t.name == gradient), graph.outputs[0])
    kept = sampling.choose(graph, 1000, 0, gradient).positions(tensor.name)
    assert kept
    return tuple(np.setdiff1d(np.arange(n), kept.get(a, []))[n // 4] for a, n in enumerate(tensor.shape))


def spoilt(found, key, index, value):
    array = found[key].copy()
    array[index] = value
    return found | {key: array}


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("key", ["out.0", "grad.x"])
def test_a_zeroed_row_or_a_huge_value_fails_alone(name, dtype, key):
    local, found = results(name, dtype=dtype, mode="grad")
    index = unsampled(local, key)
    for wrong in (spoilt(found, key, index[:-1], 0), spoilt(found, key, index, 6e4)):
        judge = local.oracle()
        assert for_users(key) in judge(wrong).problem
        assert not judge(found, [lambda wrong=wrong: wrong]).problem
        assert for_users(key) in judge(wrong).problem


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("key", ["out.0", "grad.x"])
def test_one_value_of_ordinary_size_fails_alone(name, key):
    local, found = results(name, mode="grad")
    index = unsampled(local, key)
    assert (
        for_users(key)
        in local.oracle()(spoilt(found, key, index, found[key][index] + 2 * found[key].std())).problem
    )


def test_the_reason_names_the_place_and_the_share_is_of_the_whole():
    local, found = results("tanh")
    judge, index = local.oracle(), unsampled(local, "out.0")
    assert judge(found).scope.endswith("the rest of output 0 was checked in full, block by block")
    assert judge(found).scope.endswith("against a contender that passed a full check")
    verdict = judge(spoilt(found, "out.0", index, 2))
    assert verdict.problem.startswith(f"output 0 at [{index[0]}, {index[1]}] is 2,")
    assert verdict.share == pytest.approx(1 / 6300)


def test_a_product_is_projected_and_says_so():
    local, found = results("fc", mode="grad")
    assert local.oracle()(found).scope.endswith(
        "the rest of output 0, grad.x, grad.w, grad.b was checked by a random projection"
    )


@pytest.mark.parametrize("key", ["out.0", "grad.x"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_work_too_large_for_blocks_is_screened(monkeypatch, key, dtype):
    monkeypatch.setattr(graph_rest, "WHOLE_BUDGET", 0)
    local, found = results("tanh", mode="grad", dtype=dtype)
    judge, index = local.oracle(), unsampled(local, key)
    assert judge(found).scope.endswith("only for huge values and for rows or columns of zeros")
    assert judge(spoilt(found, key, index, 1e30)).problem
    assert judge(spoilt(found, key, index[0], 0)).problem
    assert judge(spoilt(found, key, (slice(None), index[1]), 0)).problem is not None
    subtle = spoilt(found, key, index, -np.sign(found[key][index]))
    assert judge(subtle, [lambda: found]).problem
    for rival in (subtle, {}, {key: found[key].T}, {key: found[key] * np.nan}):
        verdict = judge(found, [lambda rival=rival: rival])
        assert not verdict.problem and "other contenders" in verdict.scope


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_value_that_rounding_put_across_a_kink_is_no_fault_when_singled_out(dtype):
    square = dict.fromkeys("xyz", (200, 200))
    steps = ("elementwise_mul", "x y", "p"), ("elementwise_add", "p z", "s"), ("relu", "s", "r")
    written = chain(square, *steps)
    outcome, local = (
        check(written, "torch", mode="grad", dtype=dtype),
        Local(written, mode="grad", dtype=dtype),
    )
    found, (exact,) = outcome.evidence, local.outputs()
    flipped = (found["out.0"] > 0) != (exact > 0)
    assert flipped.any()
    rival = spoilt(found, "grad.z", flipped, 9)
    assert not local.oracle()(found, [lambda: rival]).problem


@pytest.mark.parametrize("op", sorted(OPERATORS))
def test_blocks_cover_the_work_and_projections_are_exact(op):
    @settings(max_examples=5)
    @given(benchmarks(op))
    def holds(written):
        local = Local(written)
        graph, arrays, whole = local.graph, local.arrays, local.outputs()
        name, counted = graph.outputs[0].name, 0
        point = next(sampling.blocks(graph, 0, name, screens.at(whole[0].size - 1, whole[0].shape)))
        for block in (point, *sampling.blocks(graph, 200)):
            part = evaluate(graph, {key: block.take(key, array) for key, array in arrays.items()})[0]
            np.testing.assert_allclose(part, block.take(name, whole[0]), atol=1e-12, strict=True)
            counted += part.size * (block is not point)
        assert counted == whole[0].size
        for axis in sampling.axes(graph):
            if screens.is_linear(graph, axis):
                assert not list(screens.Projection(graph, arrays, axis, 0).suspects(0, whole[0], 1e-9))

    holds()
