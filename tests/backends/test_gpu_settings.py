"""What the plugins decide about a GPU before any framework is imported."""

import sys

import pytest

from mlbench.core import backends
from mlbench.worker import Job, Settings, Unavailable


@pytest.mark.parametrize("name", ["torch", "paddle"])
def test_only_a_case_on_the_cpu_has_the_gpus_hidden(name):
    def environment(device):
        return backends.backend(name).environment(Job("graph", Settings(name, device=device), ""))

    assert environment("cpu")["CUDA_VISIBLE_DEVICES"] == ""
    assert "CUDA_VISIBLE_DEVICES" not in environment("cuda:1")


@pytest.mark.parametrize("name", ["tf", "jax", "torch", "paddle", "onnxruntime"])
def test_tf32_is_refused_where_the_environment_overrules_it(name, monkeypatch):
    backend = backends.backend(name)

    def refusal(tf32):
        return backend.refusal(Settings(name, compile=backend.compile[0], device="cuda", tf32=tf32))

    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
    assert refusal(True) is None
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert "NVIDIA_TF32_OVERRIDE=0" in refusal(True)
    assert refusal(False) is None


def test_paddle_is_unavailable_where_only_the_worker_finds_it_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(Unavailable, match="pip install paddlepaddle"):
        backends.backend("paddle").start(Job("graph", Settings("paddle", device="cuda"), ""))
