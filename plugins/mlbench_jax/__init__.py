"""The JAX backend."""

from __future__ import annotations

from mlbench.worker import Backend, Job, Runtime


class JaxBackend(Backend):
    name = "jax"
    modules = ("jax", "jaxlib")
    packages = ("jax",)
    compile = ("jit", "eager")
    modes = ("infer", "grad", "eval", "train")
    devices = ("cpu", "cuda")
    keras = "jax"

    def start(self, job: Job) -> Runtime:
        from mlbench_jax.runtime import JaxRuntime

        return JaxRuntime(self, job)

    def environment(self, job: Job) -> dict[str, str]:
        # By default JAX takes most of a GPU's memory, which would starve the other contenders.
        return {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

    def preload(self, job: Job) -> tuple[str, ...]:
        return (*self.modules, "mlbench_jax.runtime")


backend = JaxBackend()
