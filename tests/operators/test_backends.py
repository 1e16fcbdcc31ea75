"""Every operator on every backend, at drawn shapes and arguments, against the reference.

For a deeper search, or with MLBENCH_DEVICE=cuda on a GPU:
    MLBENCH_EXAMPLES=100 MLBENCH_DTYPE=bfloat16 pytest tests/operators/test_backends.py -k jax
"""

import os

import pytest
from hypothesis import given, settings

from mlbench.graphs.operators import OPERATORS
from tests.harness import check
from tests.operators.strategies import benchmarks

EXAMPLES = int(os.environ.get("MLBENCH_EXAMPLES", "5"))
DTYPE = os.environ.get("MLBENCH_DTYPE", "float32")
DIFFERENTIATING = ("tf", "jax", "torch", "paddle")
RUNS = [
    *((backend, mode) for backend in DIFFERENTIATING for mode in ("infer", "grad")),
    ("numpy", "infer"),
    ("onnxruntime", "infer"),
    ("openvino", "infer"),
]


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize(("backend", "mode"), RUNS)
def test_backend_matches_the_reference(backend, mode, op):
    @settings(max_examples=EXAMPLES)
    @given(benchmarks(op))
    def holds(written):
        outcome = check(written, backend=backend, mode=mode, dtype=DTYPE)
        if mode == "grad" and (op == "one_hot" or written.args.get("to", "").startswith("int")):
            assert outcome.status == "unsupported"
            assert "nothing to differentiate" in outcome.reason
        elif (backend, op) == ("openvino", "dropout"):
            assert outcome.status == "unsupported"
        elif DTYPE == "float32" or outcome.status != "unsupported":
            assert outcome.status == "ok", outcome.reason
            assert outcome.verdict.against == ("statistics" if op == "dropout" else "reference")

    holds()
