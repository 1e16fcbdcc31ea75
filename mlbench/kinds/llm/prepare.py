"""Preparing one phase of a language model."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from typing import Any, Sequence

import numpy as np

from mlbench.kinds.llm import STEP_BYTES
from mlbench.worker import HALVES, Program, Runtime, parts
from mlbench.worker.parts.llm import Checkpoint, Generator, LlmPart

# The logits that are kept for checking get a note beyond this share of the weights, and this size.
MANY_LOGITS, FEW_BYTES = 0.1, 16 << 20


@dataclass(frozen=True)
class LanguageModel:
    model: Checkpoint
    # The steps of decoding that are timed. There may be tokens for more, which are only checked.
    new_tokens: int
    # See `Converted.weight_bytes`.
    weight_bytes: int | None = None
    # The values in the cache at the average step. None where it is not known what a step reads.
    cache_values: int | None = None


def prepare(runtime: Runtime, spec: LanguageModel) -> Program:
    part, prompt, tokens = parts.load(runtime.backend, LlmPart), *map(runtime.job.array, ("prompt", "tokens"))
    start = time.perf_counter()
    generator = part.load(runtime, spec.model, prompt, tokens)
    seconds = time.perf_counter() - start
    steps = _Steps(runtime, generator, tokens.shape[1])
    program = steps.prefill() if runtime.settings.phase == "prefill" else steps.decode(spec)
    program.load_seconds, program.output_names = seconds, ["logits"]
    program.settings, program.notes = dict(generator.settings), list(generator.notes)
    program.details.update(generator.details)
    return program


class _Steps:
    """Both phases give the logits of all steps, as [batch, steps, vocabulary].

    Those after the timed ones come from the first process, which leaves them in the case's folder.
    """

    def __init__(self, runtime: Runtime, generator: Generator, count: int) -> None:
        self.runtime, self.generator, self.count = runtime, generator, count
        self._later = os.path.join(runtime.job.folder, "later_steps.npy")
        self._first: Any = None

    def prefill(self) -> Program:
        def read(result: Any, _: object = ()) -> dict[str, np.ndarray]:
            return self._with_later([result])

        def evidence(result: Any) -> dict[str, np.ndarray]:
            # Going on from the checked call shows that it has filled the cache.
            self._keep(self.generator.decode(self.count))
            return read(result)

        return Program(self.generator.prefill, (), evidence, read=read, before_call=self.generator.clear)

    def decode(self, spec: LanguageModel) -> Program:
        generator, timed = self.generator, spec.new_tokens
        weight_bytes, seconds = spec.weight_bytes or generator.weight_bytes, generator.decode_seconds

        def read(result: Any, _: object = ()) -> dict[str, np.ndarray]:
            return self._with_later([self._first, *result])

        def evidence(result: Any) -> dict[str, np.ndarray]:
            if timed < self.count:
                self._fill_cache()
                self._keep(generator.decode(self.count)[timed:])
            found = read(result)
            kept = found["out.0"][:, :timed].nbytes
            if weight_bytes and kept > max(MANY_LOGITS * weight_bytes, FEW_BYTES):
                program.caveats["logits"] = (
                    f"its peak memory includes about {kept >> 20} MiB of logits, which are kept to be checked"
                )
            return found

        program = Program(generator.decode, (timed,), evidence, read=read, before_call=self._fill_cache)
        program.batches_per_call = timed
        if seconds:
            program.clock = lambda _: seconds()
        if weight_bytes and spec.cache_values is not None:
            item_bytes = generator.cache_item_bytes or (2 if self.runtime.settings.dtype in HALVES else 4)
            program.metrics[STEP_BYTES] = weight_bytes + spec.cache_values * item_bytes
        return program

    def _fill_cache(self, *_: object) -> None:
        """Running the prompt again leaves any kind of cache as real generation finds it."""
        self.generator.clear()
        self._first = self.generator.prefill()

    def _keep(self, steps: Sequence[Any]) -> None:
        np.save(self._later, [self.runtime.get(each) for each in steps])

    def _with_later(self, steps: Sequence[Any]) -> dict[str, np.ndarray]:
        later = np.load(self._later, mmap_mode="r") if len(steps) <= self.count else ()
        return {"out.0": np.stack([*map(self.runtime.get, steps), *later], 1)}
