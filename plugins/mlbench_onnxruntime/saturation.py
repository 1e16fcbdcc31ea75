"""On x86 without VNNI, ONNX Runtime's sums of uint8 by int8 products saturate at 16 bits."""

from __future__ import annotations

from typing import Mapping, Sequence

import numpy as np
import onnx
import onnxruntime as ort

from mlbench_onnxruntime import fallback

# Signed and unsigned weights round differently, so their errors differ a little even where nothing saturates.
MOST_ERROR_RATIO = 1.25


def saturates() -> bool:
    """Whether they do on this CPU."""
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> probe (uint8[16, 16] a, int8[16, 16] b) => (int32[16, 16] y)'
        "{ y = MatMulInteger(a, b) }"
    )
    session = ort.InferenceSession(model.SerializeToString(), providers=[fallback.CPU])
    (found,) = session.run(
        None, {"a": np.full((16, 16), 255, np.uint8), "b": np.full((16, 16), 127, np.int8)}
    )
    return bool((found != 16 * 255 * 127).any())


def is_harmless(source: str, signed: str, unsigned: str, feeds: Sequence[Mapping[str, np.ndarray]]) -> bool:
    """Whether each float output is about as accurate with signed weights as with unsigned ones."""
    sessions = [ort.InferenceSession(path, providers=[fallback.CPU]) for path in (source, signed, unsigned)]
    names = [each.name for each in sessions[0].get_outputs() if each.type == "tensor(float)"]
    if not names:
        return False
    squared_errors = np.zeros((len(names), 2))
    for feed in feeds:
        for place, (exact, *lossy) in enumerate(zip(*(each.run(names, feed) for each in sessions))):
            if any(output.shape != exact.shape for output in lossy):
                return False
            squared_errors[place] += [np.square(output - exact, dtype=float).sum() for output in lossy]
    return bool((squared_errors[:, 0] <= MOST_ERROR_RATIO**2 * squared_errors[:, 1]).all())
