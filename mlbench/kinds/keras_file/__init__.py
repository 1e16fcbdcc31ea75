"""`file`, for a saved Keras model."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class KerasFileSpec:
    path: str
    # The dtype of each input, in order.
    inputs: dict[str, str]
