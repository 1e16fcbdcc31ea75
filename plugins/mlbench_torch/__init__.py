"""The PyTorch backend."""

from __future__ import annotations

from mlbench.worker import Backend, Job, Runtime


class Torch(Backend):
    name = "torch"
    aliases = ("pytorch",)
    modules = ("torch",)
    packages = ("torch",)
    compile = ("eager", "jit")
    modes = ("infer", "grad", "eval", "train")
    devices = ("cpu", "cuda")
    special = ("onednn",)
    keras = "torch"

    def preload(self, job: Job) -> tuple[str, ...]:
        compiler = ("mlbench_torch.compiler",) if job.settings.compile == "jit" else ()
        return (*self.modules, *compiler, "mlbench_torch.runtime")

    def start(self, job: Job) -> Runtime:
        from mlbench_torch.runtime import TorchRuntime

        return TorchRuntime(self, job)


backend = Torch()
