"""The part `llm_conversion`: the runtime's own converter for language models of transformers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from mlbench.worker.parts.llm import Checkpoint

__all__ = ["Converted", "LlmConversionPart"]


@dataclass(frozen=True)
class Converted:
    # The model's main file inside the folder.
    name: str
    # The tool and its settings, in a few words for the record.
    method: str
    # The bytes of weights that a step reads: all but tables of which it looks up a row.
    weight_bytes: int


class LlmConversionPart(Protocol):
    # The distributions whose versions decide the result. A cached model is made anew when one changes.
    PACKAGES: tuple[str, ...]

    def convert(self, runtime: Any, model: Checkpoint, folder: str) -> Converted:
        """Write it into the empty `folder`, in the `dtype` and `quantize` of `runtime.settings`.

        This module is also imported to look up the cache, so import the tool only here.
        Raise Unsupported for an architecture that the tool lacks.
        """
