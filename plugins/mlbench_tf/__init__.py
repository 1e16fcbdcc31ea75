"""The TensorFlow backend."""

from __future__ import annotations

from mlbench.worker.backend import Backend
from mlbench.worker.job import Job
from mlbench.worker.runtime import Runtime


class TensorFlowBackend(Backend):
    name = "tf"
    aliases = ("tensorflow",)
    modules = ("tensorflow",)
    packages = ("tensorflow",)
    compile = ("graph", "eager", "jit")
    modes = ("infer", "grad", "eval", "train")
    devices = ("cpu", "cuda")
    special = ("onednn",)
    keras = "tensorflow"

    def start(self, job: Job) -> Runtime:
        from mlbench_tf.runtime import TensorFlowRuntime

        return TensorFlowRuntime(self, job)

    def environment(self, job: Job) -> dict[str, str]:
        # TensorFlow's own default depends on the CPU's maker, and some gradients exist only in oneDNN.
        return {"TF_ENABLE_ONEDNN_OPTS": "0" if job.settings.onednn is False else "1"}

    def preload(self, job: Job) -> tuple[str, ...]:
        return (*self.modules, "mlbench_tf.runtime")


backend = TensorFlowBackend()
