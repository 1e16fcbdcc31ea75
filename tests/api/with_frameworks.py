"""A user's script, with no guard. It keeps torch and JAX out of the tests' own process."""

import functools

import jax
import numpy as np
import pytest
import torch

import mlbench


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, self.dropout = torch.nn.Linear(4, 3), torch.nn.Dropout()

    def forward(self, x):
        return self.dropout(self.dense(x))


@functools.cache
def weights():
    return w


jax.config.update("jax_enable_x64", True)
net, x = Net().double(), torch.randn(5, 4, dtype=torch.float64)
w, b = (each.detach().numpy().copy() for each in net.parameters())
# float32 would round this to 1.
nearly_one = jax.numpy.array(1 + 1e-8)
variants = {
    "net": net,
    "other": Net().double(),
    "jax": jax.jit(lambda x: (x @ weights().T + b) * nearly_one / (1 + 1e-8)),
}
backends = {"net": "torch", "other": "torch", "jax": "jax"}
archive = mlbench.benchmark(
    variants, {"x": x}, backend=backends, reference=lambda x: x @ w.T + b, measure="quick"
)
found = {each.contender["variant"]: (each.status, each.settings["dtype"]) for each in archive.records}
assert found == {"net": ("ok", "float64"), "other": ("mismatch", "float64"), "jax": ("ok", "float64")}, (
    archive
)
assert net.training and np.array_equal(net.dense.weight.detach(), w)

compiled = Net()
compiled._compiled_call_impl = compiled._call_impl
for callables, inputs, message in [
    (net, x.float(), "the weights of Net: float64; the input x: float32"),
    ({"a": np.tanh, "b": torch.tanh}, x.numpy(), "backend={'a': 'numpy', 'b': 'torch'}"),
    (lambda x: jax.numpy.tanh(x), x, "backend: it is not clear"),
    (compiled, x.float(), "holds a result of torch.compile"),
]:
    with pytest.raises(mlbench.ConfigError, match=message):
        mlbench.benchmark(callables, {"x": inputs})

# No machine has so many threads, so these start no worker.
for callables, inputs, expected in [
    (net, (5, 4), ("torch", "float64")),
    (lambda x: x + 1, x.bfloat16(), ("torch", "bfloat16")),
    (lambda x: x + 1, jax.numpy.ones(3, "float16"), ("jax", "float16")),
]:
    (case,) = mlbench.benchmark(callables, {"x": inputs}, threads=9999).plan.cases
    assert (case.settings.backend, case.settings.dtype) == expected
