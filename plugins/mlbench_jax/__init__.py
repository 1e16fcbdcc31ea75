"""The JAX backend."""

from __future__ import annotations

from mlbench.worker import Backend, Job

# The dtypes that need `jax_enable_x64`.
WIDE = ("float64", "int64")


class JaxBackend(Backend):
    name = "jax"
    modules = ("jax", "jaxlib")
    packages = ("jax",)
    oldest = "0.4.30"
    runtime_class = "mlbench_jax.runtime:JaxRuntime"
    compile = ("jit", "eager")
    modes = ("infer", "grad", "eval", "train")
    optimizers = (*Backend.optimizers, "adamw")
    devices = ("cpu", "cuda")
    applied_settings = (*Backend.applied_settings, "weights")
    keras = "jax"

    def environment(self, job: Job) -> dict[str, str]:
        # By default JAX takes most of a GPU's memory, which would starve the other contenders.
        return {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


backend = JaxBackend()
