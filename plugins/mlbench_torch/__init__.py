"""The PyTorch backend."""

from __future__ import annotations

from mlbench.worker import Backend, Job, Settings


class Torch(Backend):
    name = "torch"
    aliases = ("pytorch",)
    modules = ("torch",)
    # In older releases the compiler imports setuptools, which they do not require.
    packages = ("torch", "setuptools")
    oldest = "2.3.0"
    runtime_class = "mlbench_torch.runtime:TorchRuntime"
    compile = ("eager", "jit")
    modes = ("infer", "grad", "eval", "train")
    optimizers = (*Backend.optimizers, "adamw")
    devices = ("cpu", "cuda")
    applied_settings = (
        *Backend.applied_settings,
        *("onednn", "weights", "autocast", "compile_options", "attention"),
    )
    keras = "torch"
    # transformers imports its parts on first use, which would take seconds in every process.
    llm_modules = (
        *("transformers.modeling_utils", "transformers.generation"),
        *("transformers.models.auto.modeling_auto", "transformers.models.auto.tokenization_auto"),
    )

    def refusal(self, settings: Settings) -> str | None:
        if settings.compile_options and settings.compile == "eager":
            return "compile_options are for torch.compile; use compile=jit or backend=inductor"
        if settings.autocast == "float16" and settings.mode == "train":
            return (
                "training under autocast=float16 needs loss scaling, which mlbench does not apply; use "
                "autocast=bfloat16"
            )
        return super().refusal(settings)

    def llm_refusal(self, settings: Settings) -> str | None:
        is_half_on_gpu = settings.device != "cpu" and settings.dtype != "float32"
        if settings.attention == "flash_attention_2" and not is_half_on_gpu:
            return "attention=flash_attention_2 needs device=cuda, and dtype=float16 or bfloat16"
        return None

    def environment(self, job: Job) -> dict[str, str]:
        if job.settings.device == "cpu":
            # Where torch sees a GPU, every optimizer step calls CUDA, even for weights on the CPU.
            return {"CUDA_VISIBLE_DEVICES": ""}
        # A module that asks for CUDA while it is preloaded would otherwise start the driver before the fork.
        return {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}

    def preload(self, job: Job) -> tuple[str, ...]:
        modules = super().preload(job)
        if job.settings.mode == "train":
            modules += ("mlbench_torch.training",)
        if job.settings.compile == "jit":
            # Inductor imports the second on its first compilation, and setuptools with it.
            return (*modules, "mlbench_torch.compiler", "torch.utils.cpp_extension")
        return modules


backend = Torch()
