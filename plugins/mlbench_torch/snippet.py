"""Lines that run a case on PyTorch."""

from __future__ import annotations

from typing import Any

from mlbench.worker.parts.snippet import LanguageModel, Writer, entries, filled, keywords
from mlbench_torch import compile_options

# Unlike `to`, these leave complex buffers as they are.
CASTS = {"float32": "float", "float64": "double", "float16": "half", "bfloat16": "bfloat16"}
FORMATS = {"nhwc": "torch.channels_last", "nchw": "torch.contiguous_format"}


class TorchWriter(Writer):
    applied_settings = (
        *Writer.applied_settings,
        *("device", "tf32", "layout", "onednn", "autocast", "compile_options", "attention"),
    )

    def start(self) -> list[str]:
        settings = self.settings
        lines = ["import torch", f"torch.set_num_threads({settings.threads})"]
        if settings.onednn is False:
            lines.append("torch.backends.mkldnn.enabled = False")
        if settings.device != "cpu":
            lines += [
                f"torch.cuda.set_device({settings.device.partition(':')[2] or 0})",
                "torch.backends.cudnn.benchmark = True",
                f"torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {settings.tf32}",
            ]
        return lines

    def tensor(self, array: str, dtype: str, rank: int) -> str:
        cast = ".bfloat16()" if dtype == "bfloat16" else ""
        return f"torch.from_numpy({array}){cast}{self._moved()}{self._arranged() if rank == 4 else ''}"

    def _moved(self) -> str:
        return "" if self.settings.device == "cpu" else ".cuda()"

    def _arranged(self) -> str:
        layout = self.settings.layout
        return f".to(memory_format={FORMATS[layout]})" if layout in FORMATS else ""

    def module(self, name: str) -> list[str]:
        return [f"{name}{self._moved()}.{CASTS[self.settings.dtype]}(){self._arranged()}.eval()"]

    def call(self, function: str, arguments: str) -> list[str]:
        compiles = self._compiled(function)
        return [*compiles, self._with(), f"    outputs = {'compiled' if compiles else function}({arguments})"]

    def _compiled(self, function: str, **defaults: Any) -> list[str]:
        """Lines that set the variable `compiled`. There are none where it runs eagerly."""
        if self.settings.compile == "eager":
            return []
        arguments, others = compile_options.split({**defaults, **(self.settings.compile_options or {})})
        options, lines = entries(others), []
        if others and "mode" in arguments:
            options.insert(0, f"**torch._inductor.list_mode_options({arguments.pop('mode')!r})")
            lines.append("import torch._inductor")
        if others.get("freezing"):
            lines += ["import torch._inductor.config", "torch._inductor.config.freezing = True"]
        written = [function, *keywords(arguments), *([f"options={{{', '.join(options)}}}"] if others else [])]
        return [*lines, filled("compiled = torch.compile(", written, ")")]

    def _with(self) -> str:
        settings = self.settings
        contexts = ["torch.inference_mode()" if settings.compile == "eager" else "torch.no_grad()"]
        if settings.autocast:
            device = settings.device.partition(":")[0]
            contexts.append(f"torch.autocast({device!r}, torch.{settings.autocast})")
        return f"with {', '.join(contexts)}:"

    def keras(self, arguments: str) -> list[str]:
        return ["model.eval()", *self.call("model", f"{arguments}, training=False")]

    def llm(self, model: LanguageModel) -> list[str]:
        settings, (keyword, options) = self.settings, model.details["step"]
        loading = keywords({**model.options, "attn_implementation": settings.attention})
        lines = [
            "import transformers",
            filled(
                "model = transformers.AutoModelForCausalLM.from_pretrained(",
                [repr(model.path), f"dtype=torch.{settings.dtype}", *loading],
                f"){self._moved()}",
            ),
            "def step(ids, cache):",
            f"    result = model(input_ids=ids, {keyword}=cache, {', '.join(keywords(options))})",
            f"    return result.logits[:, -1].argmax(-1, keepdim=True), result.{keyword}",
            *self._compiled("step", dynamic=None),
            self._with(),
        ]
        timed, cache = "step", "None"
        if settings.compile != "eager":
            timed, cache = "compiled", "cache"
            lines += [
                f"    cache = transformers.StaticCache(model.config, {model.prompt_tokens + model.room})",
                "    step(inputs['prompt'][:, :1], cache)  # This allocates it.",
                "    cache.reset()",
            ]
        if not model.steps:
            return [*lines, f"    outputs, cache = {timed}(inputs['prompt'], {cache})"]
        return [
            *lines,
            f"    token, cache = step(inputs['prompt'], {cache})",
            "    outputs = token",
            f"    for _ in range({model.steps}):",
            # A CUDA graph's next run writes over its outputs.
            f"        token, cache = {timed}(token.clone(), cache)",
            "        outputs = torch.cat([outputs, token], 1)",
        ]


writer = TorchWriter
