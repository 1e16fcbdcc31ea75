"""The part `llm`: a causal language model that is fed given tokens through its key-value cache."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any, Callable, Protocol, Sequence

import numpy as np

from mlbench.worker import Failure

__all__ = ["Checkpoint", "Generator", "LlmPart", "cache_keyword", "last_logits_only", "weights_per_step"]


@dataclass(frozen=True)
class Checkpoint:
    """A model's folder: the one that transformers saved, or what `llm_conversion` made of that."""

    folder: str
    trust_remote_code: bool = False

    def load(self, dtype: str = "float32", **options: Any) -> Any:
        """As a torch module. `options` are for `from_pretrained`."""
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            self.folder,
            dtype=getattr(torch, dtype),
            local_files_only=True,
            trust_remote_code=self.trust_remote_code,
            output_loading_info=True,
            **options,
        )
        if missing := sorted(report["missing_keys"]):
            raise Failure(
                f"the model's files lack {len(missing)} of the weights of a {type(model).__name__}, such as "
                f"{missing[0]}, so each runtime would fill in different ones; use a complete checkpoint"
            )
        return model


class Generator:
    """A loaded model and its cache.

    Each step computes the last position's logits and picks the likeliest token, as greedy generation does.
    The next step is fed the given token all the same. Logits are [batch, vocabulary], in any form that
    `Runtime.get` reads, and must stay as they are when later steps run.
    """

    # The bytes of weights that a step reads, where no `Converted` says so.
    weight_bytes: int | None = None
    # The bytes of one value in its cache, where that is not the size of the case's dtype.
    cache_item_bytes: int | None = None
    # Where only a part of `decode` counts: the seconds of that part in the latest call.
    decode_seconds: Callable[[], float] | None = None
    # For the record: what it runs with, and what could not be checked.
    settings: dict[str, Any] = {}
    notes: Sequence[str] = ()
    # For the record's `details`: what the part `snippet` must know of the loaded model.
    details: dict[str, Any] = {}

    def clear(self) -> None:
        """Empty the cache. Nothing of an earlier prompt may be used again."""
        raise NotImplementedError

    def prefill(self) -> Any:
        """After `clear`: run the prompt, and give the logits that follow it."""
        raise NotImplementedError

    def decode(self, steps: int) -> Sequence[Any]:
        """After `prefill`: feed so many of the tokens, one at a time, and give the logits after each."""
        raise NotImplementedError


class LlmPart(Protocol):
    def load(self, runtime: Any, model: Checkpoint, prompt: np.ndarray, tokens: np.ndarray) -> Generator:
        """Both arrays are [batch, positions]. All rows have the same prompt, and tokens of their own."""


def cache_keyword(model: Any) -> str:
    """What a module of transformers calls its cache, both as an argument and in its result."""
    taken = inspect.signature(model.forward).parameters
    return next((name for name in ("cache", "cache_params") if name in taken), "past_key_values")


def last_logits_only(model: Any) -> dict[str, int]:
    """The keywords with which it skips the logits of a prompt's other positions, as in `generate`."""
    return {"logits_to_keep": 1} if "logits_to_keep" in inspect.signature(model.forward).parameters else {}


def weights_per_step(model: Any) -> int:
    """How many of its weights a step reads. Of an embedding table that is a row, which is not counted."""
    import torch

    layers = (each for each in model.modules() if not isinstance(each, torch.nn.Embedding))
    return sum(weight.numel() for layer in layers for weight in layer.parameters(recurse=False))
