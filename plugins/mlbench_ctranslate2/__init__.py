"""The CTranslate2 backend. It runs language models, and no operators."""

from __future__ import annotations

from typing import Any

from mlbench.worker import Backend, Settings


def generator_options(settings: Settings) -> dict[str, Any]:
    """The keywords of `ctranslate2.Generator`."""
    device, _, index = settings.device.partition(":")
    return {
        "device": device,
        "device_index": int(index or 0),
        "compute_type": "int8_float32" if settings.quantize == "int8" else settings.dtype,
        "intra_threads": settings.threads,
    }


class CTranslate2(Backend):
    name = "ctranslate2"
    aliases = ("ct2",)
    modules = ("ctranslate2",)
    packages = ("ctranslate2",)
    oldest = "4.5.0"
    runtime_class = "mlbench_ctranslate2.runtime:CTranslate2Runtime"
    compile = ("graph",)
    devices = ("cpu", "cuda")
    operators = ()
    applied_settings = ("compile", "dtype", "device", "threads", "mode", "quantize")

    def refusal(self, settings: Settings) -> str | None:
        if settings.quantize == "int4":
            return "ctranslate2's converter has no int4; use quantize=int8"
        return super().refusal(settings)


backend = CTranslate2()
