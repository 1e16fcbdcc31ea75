"""Past a limit, planning refuses before it expands anything; within them, its work grows linearly."""

import tracemalloc

import pytest

from mlbench.config.hydra_loader import HydraLoader
from mlbench.config.reading import documents
from mlbench.kinds.op.kind import Op

BATCHED = "benchmarks: {relu: {op: relu, inputs: {x: [batch_size]}}}\n"
USES_A30 = "benchmarks: {relu: {op: relu, inputs: {x: [a30]}}}\nparams:\n"


def doubling(first, step):
    return USES_A30 + f"  a0: {first}\n" + "".join(f"  a{i + 1}: {step(i)}\n" for i in range(30))


TOO_LARGE = {
    "range": (BATCHED, ["batch_size=range(1,1000000000)"], "100,000 values"),
    "shuffled range": (BATCHED, ["batch_size=shuffle(range(1,1000000000))"], "100,000 values"),
    "fine range": (BATCHED, ["batch_size=range(0,1,1e-12)"], "100,000 values"),
    "product": (BATCHED, ["batch_size=range(1,9000)", "seed=range(9000)"], "max_cases"),
    "compositions": (BATCHED, ["benchmarks.relu.tolerance=range(9000)"], "versions of"),
    "4 TB": (BATCHED.replace("batch_size", "1000000, 1000000"), [], "max_bytes"),
    "large output": (
        "benchmarks: {it: {op: matmul, inputs: {x: [1000000, 1], y: [1, 1000000]}}}",
        [],
        "max_bytes",
    ),
    "file": (BATCHED + "#" * documents.MOST_BYTES, [], "MiB"),
    "nesting": ("params: " + "[" * 100_000, [], "nesting"),
    "nested aliases": (doubling("&a0 1", lambda i: f"&a{i + 1} [[*a{i}]]"), [], "nesting"),
    "aliases": (doubling("&a0 1", lambda i: f"&a{i + 1} [*a{i}, *a{i}]"), [], "aliases expanded"),
    "lists of names": (doubling(1, lambda i: f'["${{a{i}}}", "${{a{i}}}"]'), [], "names substituted"),
    "text of names": (doubling("word", lambda i: f'"${{a{i}}}${{a{i}}}"'), [], "names substituted"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_much_is_refused_before_it_is_allocated(project, name):
    content, overrides, expected = TOO_LARGE[name]
    project.write(content)
    tracemalloc.start()
    try:
        message = project.error(*overrides)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert expected in message
    assert "limit" in message
    assert peak < 50 * 2**20


def test_the_limits_on_cases_and_bytes_are_settings(project):
    project.write(BATCHED)
    assert "3 cases" in project.error("batch_size=1,2,3", "backend=jax", "max_cases=2")
    assert project.shapes("batch_size=1e12", "max_bytes=1e14") == [(10**12,)]


def test_ten_thousand_cases_compose_once_and_resolve_each_workload_once(project, monkeypatch):
    calls = []

    def counting(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: calls.append(name) or original(*args))

    counting(HydraLoader, "layers")
    counting(Op, "resolve")
    project.write(BATCHED)
    ids = project.ids("batch_size=range(1,1001)", "backend=tf,jax,torch,paddle,numpy", "tag=a,b")
    assert len(set(ids)) == 10_000
    assert (calls.count("layers"), calls.count("resolve")) == (1, 1000)
