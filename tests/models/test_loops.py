"""Several batches per call."""

import re

import pytest

from tests.harness import check, definition
from tests.models import probes
from tests.operators.local import Local

MLP = definition("mlp", kind="model", input_size=6, hidden_size=8, layers=1)
PRODUCT = definition("matmul", {"x": (64, 64), "y": (64, 64)})


@pytest.mark.parametrize(
    ("backend", "settings", "where"),
    [
        ("jax", {"mode": "grad"}, "device"),
        ("jax", {"mode": "train", "optimizer": "adam"}, "device"),
        ("tf", {"mode": "grad"}, "device"),
        ("tf", {"mode": "train", "optimizer": "adam"}, "device"),
        ("tf", {"mode": "train", "compile": "jit"}, "device"),
        ("tf", {"mode": "train", "compile": "eager"}, "host"),
        ("torch", {"mode": "train"}, "host"),
    ],
)
def test_a_loop_computes_the_same_and_says_where_it_runs(backend, settings, where):
    outcome = check(MLP, backend, batches_per_step=4, **settings)
    assert (outcome.status, outcome.verdict.against) == ("ok", "reference"), outcome.reason
    assert outcome.details["loop"].startswith(f"on the {where}")
    assert outcome.first.batches_per_call == 4
    if where == "device" and settings["mode"] == "train":
        first, second, third, fourth = outcome.evidence["looped"]
        assert first > second > third > fourth


@pytest.mark.parametrize("backend", ["jax", "tf"])
def test_xla_keeps_the_work_inside_the_loop(backend):
    settings = {"compile": "jit", "mode": "infer", "batches_per_step": 7}
    text = probes.ask(backend, "compiled_text", Local(PRODUCT).graph, settings)
    computations = dict(re.findall(r"^(?:ENTRY )?%?([\w.-]+) \([^\n]*\{$(.*?)^\}", text, re.M | re.S))

    def reached(name):
        called = re.findall(r"(?:calls|to_apply)=%?([\w.-]+)", computations[name])
        return computations[name] + "".join(map(reached, called))

    (body,) = re.findall(r"body=%?([\w.-]+)", text)
    assert reached(body).count(" dot(") == text.count(" dot(") == 1
    assert '"known_trip_count":{"n":"7"}' in text
    assert not re.search(r"f32\[64,64\]\S* copy\(", reached(body)), "the loop copies a matrix in every turn"


def test_a_tensorflow_graph_runs_the_kernel_in_every_turn():
    events = probes.ask("tf", "kernels", Local(PRODUCT).graph, {"mode": "infer", "batches_per_step": 7})
    assert sum(event.endswith((":MatMul", ":_MklMatMul")) for event in events) == 7


def test_a_random_operator_works_in_a_loop():
    outcome = check(definition("dropout", {"x": (4000,)}, rate=0.5), "jax", batches_per_step=3)
    assert (outcome.status, outcome.verdict.against) == ("ok", "statistics"), outcome.reason


@pytest.mark.parametrize(
    ("backend", "settings"), [("onnxruntime", {}), ("openvino", {}), ("numpy", {"cache": "cold"})]
)
def test_where_there_is_no_loop_the_setting_is_refused(backend, settings):
    outcome = check(MLP, backend, batches_per_step=2, **settings)
    assert outcome.status == "unsupported"
    assert "batches_per_step=1" in outcome.reason
