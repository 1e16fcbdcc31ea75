"""Lines that run a case on ONNX Runtime."""

from __future__ import annotations

import json
from typing import Mapping

from mlbench.worker import Unsupported
from mlbench.worker.parts.snippet import LanguageModel, Writer, filled, keywords
from mlbench_onnxruntime.options import GREEDY, config_changes, provider, saved_config


class OrtWriter(Writer):
    applied_settings = (*Writer.applied_settings, "device", "tf32", "layout", "quantize")

    def onnx_file(self, path: str, axes: Mapping[str, int] | None) -> list[str]:
        settings = self.settings
        if settings.dtype == "bfloat16":
            raise Unsupported("NumPy has no bfloat16 for the outputs")
        on_gpu, sizes = settings.device != "cpu", (axes or {}).items()
        arguments = [repr(path), "options", f"providers={[provider(settings)]!r}", "enable_fallback=False"]
        return [
            "import onnxruntime as ort",
            *(["ort.preload_dlls()"] if on_gpu else []),
            "options = ort.SessionOptions()",
            f"options.intra_op_num_threads = {settings.threads}",
            *(f"options.add_free_dimension_override_by_name({name!r}, {size})" for name, size in sizes),
            filled("session = ort.InferenceSession(", arguments, ")"),
            "outputs = session.run(None, inputs)"
            + ("  # It was timed with I/O binding, which saves the copies to and from the GPU." * on_gpu),
        ]

    def llm(self, model: LanguageModel) -> list[str]:
        length = model.prompt_tokens + model.room + 1
        changes = config_changes(self.settings, saved_config(model.path), length)
        search = keywords({"batch_size": model.rows, "max_length": length, **GREEDY})
        return [
            "import onnxruntime_genai as genai",
            f"config = genai.Config({model.path!r})",
            filled("config.overlay(", [repr(json.dumps({"model": changes}))], ")"),
            "model = genai.Model(config)",
            "parameters = genai.GeneratorParams(model)",
            filled("parameters.set_search_options(", search, ")"),
            "generator = genai.Generator(model, parameters)",
            "generator.append_tokens(inputs['prompt'].astype('int32'))",
            f"for _ in range({model.steps + 1}):",
            "    if not generator.is_done():",
            "        generator.generate_next_token()",
            f"outputs = [generator.get_sequence(row)[{model.prompt_tokens}:] for row in range({model.rows})]",
        ]


writer = OrtWriter
