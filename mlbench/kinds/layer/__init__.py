"""`layer`: any Keras 3 layer, by name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LayerSpec:
    name: str
    args: dict[str, Any]
    # The dtype of each input, in order, and whether the layer takes them as one list.
    inputs: dict[str, str]
    as_list: bool
