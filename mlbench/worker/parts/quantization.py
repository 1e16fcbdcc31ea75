"""The part `quantization`: the runtime's own tool for making a smaller model of an ONNX file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping, Protocol, Sequence

import numpy as np

from mlbench.worker.parts.onnx_file import OnnxFile

__all__ = ["QuantizationPart", "Quantized"]


@dataclass(frozen=True)
class Quantized:
    # The model's file inside the folder. The plugin's `onnx_file` part is later given it to run.
    name: str
    # The tool and its settings, in a few words for the record.
    method: str
    # Whether the ranges of activations were taken from the samples.
    calibrated: bool


class QuantizationPart(Protocol):
    # The distributions whose versions decide the result. A cached model is made anew when one changes.
    PACKAGES: tuple[str, ...]

    def quantize(
        self, runtime: Any, model: OnnxFile, samples: Sequence[Mapping[str, np.ndarray]], folder: str
    ) -> Quantized:
        """Write a float32 `model` as `runtime.settings.quantize` says into the empty `folder`.

        Each sample has a value for every input. This module is also imported to look up the cache, so
        import the tool only here. Raise Unsupported if nothing in the model could be quantised.
        """
