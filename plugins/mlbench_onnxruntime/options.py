"""The options that the settings stand for. The controller imports this module too."""

from __future__ import annotations

import json
import os
from typing import Any

from mlbench.worker import Settings

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
GREEDY = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}


def provider(settings: Settings) -> tuple[str, dict[str, Any]]:
    if settings.device == "cpu":
        return CPU, {}
    return CUDA, {
        "device_id": int(settings.device.partition(":")[2] or 0),
        "use_tf32": int(settings.tf32),
        # By default the arena doubles as it grows, which takes memory from other contenders.
        "arena_extend_strategy": "kSameAsRequested",
    }


def saved_config(folder: str) -> dict[str, Any]:
    """What onnxruntime-genai's builder wrote about a language model."""
    with open(os.path.join(folder, "genai_config.json"), "rb") as file:
        return json.load(file)["model"]


def config_changes(settings: Settings, saved: dict[str, Any], length: int) -> dict[str, Any]:
    """For sequences of this length."""
    return {
        "decoder": {"session_options": {"intra_op_num_threads": settings.threads}},
        "context_length": max(length, saved["context_length"]),
    }
