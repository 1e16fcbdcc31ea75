"""A language model in onnxruntime-genai's generator."""

from __future__ import annotations

import json

import numpy as np
import onnxruntime_genai as genai

from mlbench.worker.parts.llm import Checkpoint, Generator
from mlbench_onnxruntime.options import GREEDY, config_changes, saved_config
from mlbench_onnxruntime.runtime import OrtRuntime


class OrtGenerator(Generator):
    def __init__(
        self, runtime: OrtRuntime, model: Checkpoint, prompt: np.ndarray, tokens: np.ndarray
    ) -> None:
        saved = saved_config(model.folder)
        # It takes no step once the sequence has this length.
        length = prompt.shape[1] + tokens.shape[1] + 1
        # It masks a prompt's padding and stops at an end token, so both become a token that is not fed.
        unused = int(np.setdiff1d(np.arange(prompt.size + tokens.size + 1), np.append(prompt, tokens))[0])
        changes = {
            **config_changes(runtime.settings, saved, length),
            **dict.fromkeys(("pad_token_id", "eos_token_id"), unused),
        }
        config = genai.Config(model.folder)
        config.overlay(json.dumps({"model": changes}))
        self.model = genai.Model(config)
        self.parameters = genai.GeneratorParams(self.model)
        self.parameters.set_search_options(batch_size=len(prompt), max_length=length, **GREEDY)
        self.generator = genai.Generator(self.model, self.parameters)
        self.prompt, self.rows = prompt.astype(np.int32), np.arange(len(prompt))
        # The last step picks a token too, which is never fed.
        self.tokens = [*tokens.T, tokens[:, -1]]
        self.forcing = np.zeros((len(prompt), 1, saved["vocab_size"]), np.float32)

    def clear(self) -> None:
        self.generator.rewind_to(0)

    def prefill(self) -> np.ndarray:
        self.generator.append_tokens(self.prompt)
        return self._logits(self.tokens[0])

    def decode(self, steps: int) -> list[np.ndarray]:
        return [self._logits(following) for following in self.tokens[1 : steps + 1]]

    def _logits(self, following: np.ndarray) -> np.ndarray:
        """Run the model if it is due, and have the search pick `following`.

        A batch can be appended to only once, so its tokens are fed through logits that leave no choice.
        """
        logits = self.generator.get_logits()[:, -1]
        self.forcing[self.rows, 0, following] = 1
        self.generator.set_logits(self.forcing)
        self.forcing[self.rows, 0, following] = 0
        self.generator.generate_next_token()
        return logits


load = OrtGenerator
