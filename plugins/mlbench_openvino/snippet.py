"""Lines that run a case on OpenVINO."""

from __future__ import annotations

import os
from typing import Any, Mapping

from mlbench.worker import Unsupported
from mlbench.worker.parts.snippet import LanguageModel, Writer, entries, filled
from mlbench_openvino import properties
from mlbench_openvino.names import BEAMS, IDS, MASK, NAME, POSITIONS


class OpenVinoWriter(Writer):
    applied_settings = (*Writer.applied_settings, "layout", "quantize", "autocast", "compile_options")
    # See `no_telemetry`.
    preamble = ("import sys", "sys.modules['openvino_telemetry'] = None")

    def start(self) -> list[str]:
        return ["import openvino as ov"]

    def onnx_file(self, path: str, axes: Mapping[str, int] | None) -> list[str]:
        if self.settings.dtype == "bfloat16":
            raise Unsupported("NumPy has no bfloat16 for the outputs")
        reshape = "model.reshape({name: ov.PartialShape(array.shape) for name, array in inputs.items()})"
        return [
            f"model = ov.Core().read_model({path!r})",
            *([] if axes is None else [reshape]),
            *_request(self._properties()),
            "outputs = request.infer(inputs).to_tuple()",
        ]

    def llm(self, model: LanguageModel) -> list[str]:
        return [
            f"model = ov.Core().read_model({os.path.join(model.path, NAME)!r})",
            *_request(properties.for_language_model(self._properties(), self.settings)),
            f"ids, end, tokens = inputs['prompt'], {model.prompt_tokens}, []",
            f"for end in range(end, end + {model.steps + 1}):",
            "    positions = np.tile(np.arange(end - ids.shape[1], end), (len(ids), 1))",
            "    mask, beams = np.ones((len(ids), end), 'int64'), np.arange(len(ids), dtype='int32')",
            f"    fed = {{{IDS!r}: ids, {MASK!r}: mask, {POSITIONS!r}: positions, {BEAMS!r}: beams}}",
            "    request.start_async(fed, share_inputs=True)",
            "    request.wait()",
            "    tokens.append(ids := request.get_output_tensor(0).data.argmax(-1)[:, None])",
            "outputs = np.hstack(tokens)",
        ]

    def _properties(self) -> dict[str, Any]:
        """Those that only newer releases have are left out: they are defaults, or follow from the others."""
        return properties.chosen(self.settings, supported=())


def _request(chosen: Mapping[str, Any]) -> list[str]:
    return [
        filled("properties = {", entries(chosen), "}"),
        "request = ov.Core().compile_model(model, 'CPU', properties).create_infer_request()",
    ]


writer = OpenVinoWriter
