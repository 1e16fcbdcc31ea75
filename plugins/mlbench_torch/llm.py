"""A language model of transformers, stepped as its `generate` does."""

from __future__ import annotations

from typing import Any

import numpy as np
import transformers

from mlbench.worker import Unavailable, Unsupported
from mlbench.worker.parts.llm import Checkpoint, Generator, cache_keyword, last_logits_only, weights_per_step
from mlbench_torch.runtime import TorchRuntime


class TorchGenerator(Generator):
    def __init__(
        self, runtime: TorchRuntime, checkpoint: Checkpoint, prompt: np.ndarray, tokens: np.ndarray
    ) -> None:
        settings = runtime.settings
        model = _module(checkpoint, settings.dtype, settings.attention).to(runtime.device)
        runtime.record_gradients(False)
        self.prompt = runtime.put(prompt, "int64")
        self.tokens = [runtime.put(column[:, None], "int64") for column in tokens.T]
        self.weight_bytes = weights_per_step(model) * model.dtype.itemsize
        self.settings = {"attention": model.config._attn_implementation}
        keyword, options = cache_keyword(model), {"use_cache": True, **last_logits_only(model)}
        self.details = {"step": [keyword, options]}

        def step(ids: Any, cache: Any) -> tuple[Any, Any, Any]:
            result = model(input_ids=ids, **{keyword: cache}, **options)
            logits = result.logits[:, -1]
            return logits, logits.argmax(-1), result[keyword]

        # A cache that grows would be compiled again for each length.
        self.static = None
        if settings.compile != "eager":
            self.static = transformers.StaticCache(model.config, prompt.shape[1] + tokens.shape[1])
            step(self.prompt[:, :1], self.static)
        # The cache of a sliding window counts in Python, and that number must be allowed to vary.
        timed = runtime.compiled(step, dynamic=None)
        # Compiling takes minutes, so the phase that is not timed stays eager.
        self.first = timed if settings.phase == "prefill" else step
        self.next = step if settings.phase == "prefill" else timed
        self.cache = self.static

    def clear(self) -> None:
        self.cache = self.static
        if self.static is not None:
            self.static.reset()

    def prefill(self) -> Any:
        return self._run(self.first, self.prompt)

    def decode(self, steps: int) -> list[Any]:
        return [self._run(self.next, token) for token in self.tokens[:steps]]

    def _run(self, step: Any, ids: Any) -> Any:
        logits, chosen, self.cache = step(ids, self.cache)
        # Generation needs each token on the host, so a GPU cannot queue steps ahead.
        chosen.tolist()
        # A CUDA graph's next run writes over its outputs, and a view would hold a whole prompt's logits.
        return logits.clone()


def _module(checkpoint: Checkpoint, dtype: str, attention: str | None) -> Any:
    try:
        return checkpoint.load(dtype, attn_implementation=attention)
    except (ImportError, ValueError) as error:
        if attention is None:
            raise
        outcome = Unavailable if isinstance(error, ImportError) else Unsupported
        raise outcome(f"attention={attention}: {str(error).partition('. ')[0]}") from error


load = TorchGenerator
