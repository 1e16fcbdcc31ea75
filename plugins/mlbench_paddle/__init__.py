"""The PaddlePaddle backend."""

from __future__ import annotations

from mlbench.worker import Backend, Job, Runtime


class Paddle(Backend):
    name = "paddle"
    aliases = ("paddlepaddle",)
    modules = ("paddle",)
    packages = ("paddlepaddle",)
    compile = ("eager", "graph", "jit")
    modes = ("infer", "grad", "eval", "train")
    devices = ("cpu", "cuda")

    def environment(self, job: Job) -> dict[str, str]:
        # Not every cuDNN and cuBLAS call of Paddle's asks its own switches, but all of them obey this.
        if job.settings.device != "cpu" and not job.settings.tf32:
            return {"NVIDIA_TF32_OVERRIDE": "0"}
        return {}

    def preload(self, job: Job) -> tuple[str, ...]:
        # A GPU build starts the CUDA driver when it is imported, and a forked child cannot use that.
        if job.settings.device != "cpu":
            return ()
        return (*self.modules, "mlbench_paddle.runtime")

    def start(self, job: Job) -> Runtime:
        from mlbench_paddle.runtime import PaddleRuntime

        return PaddleRuntime(self, job)


backend = Paddle()
