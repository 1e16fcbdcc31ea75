"""Lines that run a case on Paddle, on the CPU."""

from __future__ import annotations

from mlbench.worker import Unsupported
from mlbench.worker.parts.snippet import Writer


class PaddleWriter(Writer):
    applied_settings = (*Writer.applied_settings, "layout")

    def start(self) -> list[str]:
        return [
            "import paddle",
            "paddle.set_device('cpu')",
            f"paddle.base.core.set_num_threads({self.settings.threads})",
        ]

    def tensor(self, array: str, dtype: str, rank: int) -> str:
        return f"paddle.to_tensor({array})" + (".astype('bfloat16')" if dtype == "bfloat16" else "")

    def module(self, name: str) -> list[str]:
        return [f"{name}._to_impl(dtype={self.settings.dtype!r}, floating_only=True)", f"{name}.eval()"]

    def call(self, function: str, arguments: str) -> list[str]:
        if self.settings.compile == "jit":
            raise Unsupported("the inference engine's passes are chosen from the traced program")
        if self.settings.compile == "eager":
            return ["with paddle.no_grad():", f"    outputs = {function}({arguments})"]
        return [
            # to_static takes no partial or built-in function.
            "def step(inputs):",
            f"    return {function}({arguments})",
            "compiled = paddle.jit.to_static(step, backend=None, full_graph=True)",
            "with paddle.no_grad():",
            "    outputs = compiled(inputs)",
        ]


writer = PaddleWriter
