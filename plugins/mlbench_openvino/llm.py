"""A language model whose cache is the state of an infer request."""

from __future__ import annotations

import os

import numpy as np

from mlbench.worker.parts.llm import Checkpoint, Generator
from mlbench_openvino import properties
from mlbench_openvino.names import BEAMS, IDS, MASK, NAME, POSITIONS
from mlbench_openvino.runtime import OpenVinoRuntime


class OpenVinoGenerator(Generator):
    def __init__(
        self, runtime: OpenVinoRuntime, model: Checkpoint, prompt: np.ndarray, tokens: np.ndarray
    ) -> None:
        runtime.properties = properties.for_language_model(runtime.properties, runtime.settings)
        runtime.compile(runtime.core.read_model(os.path.join(model.folder, NAME)))
        self.cache_item_bytes = runtime.compiled.get_property("KV_CACHE_PRECISION").size
        self.request = runtime.compiled.create_infer_request()
        self.first = _inputs(prompt, 0)
        self.later = [_inputs(each[:, None], prompt.shape[1] + step) for step, each in enumerate(tokens.T)]

    def clear(self) -> None:
        self.request.reset_state()

    def prefill(self) -> np.ndarray:
        return self._step(self.first)

    def decode(self, steps: int) -> list[np.ndarray]:
        return [self._step(inputs) for inputs in self.later[:steps]]

    def _step(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        # As openvino-genai does. The blocking `infer` makes a step a few percent slower.
        self.request.start_async(inputs, share_inputs=True)
        self.request.wait()
        logits = self.request.get_output_tensor(0).data.copy()
        logits.argmax(-1)
        return logits


def _inputs(ids: np.ndarray, start: int) -> dict[str, np.ndarray]:
    rows, end = len(ids), start + ids.shape[1]
    return {
        IDS: np.ascontiguousarray(ids),
        MASK: np.ones((rows, end), np.int64),
        POSITIONS: np.tile(np.arange(start, end), (rows, 1)),
        BEAMS: np.arange(rows, dtype=np.int32),
    }


load = OpenVinoGenerator
