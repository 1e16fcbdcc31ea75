"""Consecutive parts of a graph on several devices."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlbench.graphs import placement
from tests.harness import check, definition
from tests.models import probes
from tests.operators.local import Local

CHAIN = definition("multi_shard", kind="model", hidden_size=64, depth=2)


def written(*shards):
    """Every shard takes `w`, and the last takes `h` from two shards before it."""
    nodes = [("matmul", ["x", "w"], "h"), ("matmul", ["h", "w"], "i"), ("elementwise_mul", ["i", "h"], "y")]
    graph = [
        {"op": op, "in": taken, "out": given, "shard": shard}
        for (op, taken, given), shard in zip(nodes, shards, strict=True)
    ]
    return definition(graph, {"x": (2, 4), "w": {"shape": (4, 4), "range": (-0.5, 0.5)}}, kind="graph")


@given(st.lists(st.integers(0, 50), min_size=1, max_size=7), st.data())
def test_no_other_cuts_are_better_balanced(costs, data):
    count = data.draw(st.integers(1, len(costs)))
    parts = placement.balanced(costs, count)
    assert [part for part, _ in itertools.groupby(parts)] == list(range(count))
    every = itertools.combinations(range(1, len(costs)), count - 1)
    least = min(sum(int(piece.sum()) ** 2 for piece in np.split(np.array(costs), cuts)) for cuts in every)
    assert np.square(np.bincount(parts, costs)).sum() == least


def test_cutting_a_deep_model_takes_little_memory():
    tracemalloc.start()
    try:
        parts = placement.balanced([1] * 4000, 2)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    assert np.bincount(parts).tolist() == [2000, 2000]


def test_equal_layers_are_shared_equally_and_written_shards_are_kept():
    def shards(benchmark, count, **settings):
        return [node.shard for node in placement.placed(Local(benchmark, **settings).graph, count).nodes]

    assert shards(definition("multi_shard", kind="model"), 2) == [0, 0, 1, 1]
    assert shards(definition("multi_shard", kind="model"), 4, mode="train") == [0, 1, 2, 3, 3, 3]
    assert shards(written(0, 0, 1), 2) == [0, 0, 1]
    assert shards(written(0, 0, 1), 1) == [0, 0, 0]


@pytest.mark.parametrize(
    ("backend", "settings"),
    [
        *itertools.product(["jax", "tf"], [{}, {"mode": "grad"}, {"mode": "train", "optimizer": "adam"}]),
        ("tf", {"mode": "train", "compile": "jit"}),
        ("tf", {"mode": "train", "compile": "eager", "batches_per_step": 2}),
    ],
)
def test_parts_run_on_devices_of_their_own(backend, settings):
    outcome = check(written(0, 1, 2), backend, shards=3, **settings)
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference"), outcome.reason
    assert [outcome.details[f"shard {n}"].partition(": ")[0] for n in range(3)] == ["cpu:0", "cpu:1", "cpu:2"]
    assert "share the same cores" in outcome.inspection.notes[0]


def sharded_chain(count=2):
    return placement.placed(Local(CHAIN, mode="train", batch_size=4).graph, count)


def test_tensorflow_keeps_each_layers_gradient_and_update_with_the_layer():
    found = probes.ask("tf", "partitions", sharded_chain(), {"shards": 2})
    # The first layer needs no gradient for its input.
    assert [sum("MatMul" in op for op in found[f"CPU:{n}"]) for n in (0, 1)] == [2, 3]
    assert [found[f"CPU:{n}"].count("ResourceApplyMomentum") for n in (0, 1)] == [2, 2]


def test_jax_keeps_each_layers_state_with_the_layer():
    assert probes.ask("jax", "state_devices", sharded_chain(), {"shards": 2}) == [[0], [1]]


def test_torch_trains_the_same_in_parts():
    whole, parts = (probes.ask("torch", "second_loss", sharded_chain(n), devices=n) for n in (1, 2))
    assert parts == pytest.approx(whole, rel=1e-5)


@pytest.mark.parametrize(
    ("benchmark", "backend", "shards", "status", "words"),
    [
        (CHAIN, "torch", 2, "unavailable", "one CPU device"),
        (CHAIN, "numpy", 2, "unsupported", "no support for shards"),
        (CHAIN, "jax", 3, "unsupported", "cannot fill 3 devices"),
        (written(0, 0, 1), "jax", 3, "unsupported", "use shards=2 or 1"),
        (written(0, 1, 0), "jax", 2, "unsupported", "must count up"),
    ],
)
def test_there_is_no_silent_run_on_one_device(benchmark, backend, shards, status, words):
    outcome = check(benchmark, backend, shards=shards)
    assert outcome.status == status
    assert words in outcome.reason
