"""The properties that a model is compiled with, and reading them back. The controller imports this too."""

from __future__ import annotations

from typing import Any, Collection

from mlbench.worker import HALVES, Settings, Unsupported

THREADS, PRECISION = "INFERENCE_NUM_THREADS", "INFERENCE_PRECISION_HINT"
CACHE_PRECISIONS = ("KV_CACHE_PRECISION", "KEY_CACHE_PRECISION", "VALUE_CACHE_PRECISION")
ACTIVATION_GROUPS = "DYNAMIC_QUANTIZATION_GROUP_SIZE"
ROUNDING = (*CACHE_PRECISIONS, ACTIVATION_GROUPS)
# A release that lacks these reserves no CPUs, and has one precision for keys and values.
NEWER = ("ENABLE_CPU_RESERVATION", *CACHE_PRECISIONS[1:])
FLOAT_TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}


def precision(settings: Settings) -> str:
    """What floats are to be computed in."""
    return settings.autocast or (settings.dtype if settings.dtype in HALVES else "float32")


def chosen(settings: Settings, supported: Collection[str]) -> dict[str, Any]:
    """Those that the settings stand for, and the user's `compile_options`."""
    threading = {
        "PERFORMANCE_HINT": "LATENCY",
        # One request runs on one stream, so further streams would only take threads from it.
        "NUM_STREAMS": "1",
        THREADS: settings.threads,
        # The process is already pinned, and every CPU that it was given is meant to be used.
        "ENABLE_CPU_PINNING": False,
        "ENABLE_CPU_RESERVATION": False,
        "ENABLE_HYPER_THREADING": True,
    }
    # By default it computes in bfloat16 where it can, and rounds attention's cache to 8 bits, as it does
    # the activations that meet compressed weights.
    floats = dict.fromkeys((PRECISION, *CACHE_PRECISIONS), FLOAT_TYPES[precision(settings)])
    # Older releases take the 0 only as text.
    rounding = {**floats, ACTIVATION_GROUPS: "0"}
    options = settings.compile_options or {}
    for key in options:
        if key in threading:
            raise Unsupported(f"compile_options cannot set {key}, since the setting `threads` decides it")
        if key in rounding:
            raise Unsupported(f"compile_options cannot set {key}, since `dtype` and `autocast` decide it")
    ours = {
        key: value for key, value in {**threading, **rounding}.items() if key in supported or key not in NEWER
    }
    return {**ours, **options}


def for_language_model(chosen: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """A quantised one is judged by its quality, so it rounds as OpenVINO does by default."""
    dropped = () if settings.quantize == "none" else ROUNDING
    return {key: value for key, value in chosen.items() if key not in dropped}


def require_applied(compiled: Any, settings: Settings) -> None:
    """OpenVINO takes what it cannot do as a hint, and does something else."""
    threads, streams = compiled.get_property(THREADS), compiled.get_property("NUM_STREAMS")
    if (threads, streams) != (settings.threads, 1):
        raise Unsupported(
            f"openvino would use {threads} thread(s) in {streams} stream(s) where threads={settings.threads} "
            "was asked for; use fewer threads"
        )
    asked, found = precision(settings), compiled.get_property(PRECISION).get_type_name()
    if found != FLOAT_TYPES[asked]:
        raise Unsupported(
            f"openvino has no {asked} on this CPU, and would compute in {found}; "
            f"use {'autocast=none' if settings.autocast else 'float32'}"
        )
