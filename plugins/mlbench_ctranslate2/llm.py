"""A language model in CTranslate2's generator, which keeps no cache from one call to the next."""

from __future__ import annotations

import json
import os
import time
from typing import Any

import ctranslate2
import numpy as np

from mlbench.worker.parts.llm import Checkpoint, Generator
from mlbench_ctranslate2 import generator_options
from mlbench_ctranslate2.runtime import CTranslate2Runtime

# With no end token, nothing stops it early.
OPTIONS = {"end_token": [], "return_logits_vocab": True}
CACHE_UNSEEN = (
    "CTranslate2 does not expose the key-value cache that a prefill makes, so the timed call is checked by "
    "its logits alone"
)


class CTranslate2Generator(Generator):
    def __init__(
        self, runtime: CTranslate2Runtime, model: Checkpoint, prompt: np.ndarray, tokens: np.ndarray
    ) -> None:
        self.generator = ctranslate2.Generator(model.folder, **generator_options(runtime.settings))
        with open(os.path.join(model.folder, "vocabulary.json"), "rb") as file:
            words = np.array(json.load(file), object)
        self.prompts, self.fed = words[prompt].tolist(), words[np.append(prompt[:, -1:], tokens, 1)].tolist()
        self.notes = [CACHE_UNSEEN] if runtime.settings.phase == "prefill" else []
        # When each step ended.
        self.ends: dict[int, float] = {}
        self.decode_seconds = lambda: max(self.ends.values()) - self.ends[0]

    def clear(self) -> None:
        pass

    def prefill(self) -> list[Any]:
        results = self.generator.generate_batch(
            self.prompts, max_length=1, include_prompt_in_result=False, **OPTIONS
        )
        return [each.logits[0][0] for each in results]

    def decode(self, steps: int) -> list[Any]:
        """Start tokens are fed one at a time, to a copy of the cache that it keeps for a static prompt.

        The first step, with the prompt's last token, includes that copy. So the clock starts after it.
        """
        results = self.generator.generate_batch(
            [row[: steps + 1] for row in self.fed],
            static_prompt=self.prompts[0][:-1] or None,
            max_length=steps + 1,
            callback=self._note_end,
            **OPTIONS,
        )
        return [list(rows) for rows in zip(*(each.logits[0][1:] for each in results))]

    def _note_end(self, result: Any) -> bool:
        self.ends[result.step] = time.perf_counter()
        return False


load = CTranslate2Generator
