"""Quantising an ONNX file with NNCF, into OpenVINO's own format."""

from __future__ import annotations

import math
import os
import sys
from typing import Any, Collection, Iterator, Mapping, Sequence

import numpy as np
import openvino as ov

from mlbench.worker import Unavailable, Unsupported
from mlbench.worker.parts.onnx_file import OnnxFile
from mlbench.worker.parts.quantization import Quantized
from mlbench_openvino.names import NAME
from mlbench_openvino.runtime import OpenVinoRuntime

PACKAGES = ("nncf", "openvino")
# NNCF's defaults, groups of 128 in every matrix, are for large language models and take MiniLM below a
# cosine of 0.95. Smaller groups and a lower ratio, which leaves the most sensitive matrices in int8, are
# its remedies.
GROUP_SIZE, RATIO = 32, 0.8
WEIGHT_TYPES = {"int8": ("i8", "u8"), "int4": ("i4", "u4")}
# What may lie between the softmax of attention and its product with the values.
BETWEEN = ("Select", "Convert", "Reshape", "Transpose", "Multiply")


def quantize(
    runtime: OpenVinoRuntime, model: OnnxFile, samples: Sequence[Mapping[str, np.ndarray]], folder: str
) -> Quantized:
    nncf, kind, original = _nncf(), runtime.settings.quantize, runtime.core.read_model(model.path)
    floats, before = _weights(original, ("f32",)), _weights(original, WEIGHT_TYPES[kind])
    if floats:
        for made, method in (_int8 if kind == "int8" else _int4)(nncf, original, samples):
            if quantised := _weights(made, WEIGHT_TYPES[kind]) - before:
                # By default it would round the remaining weights to float16.
                ov.save_model(made, os.path.join(folder, NAME), compress_to_fp16=False)
                share = f"{quantised / floats:.0%} of the weights in {kind}"
                return Quantized(NAME, f"{method}; {share}", calibrated=kind == "int8")
    needed = f"matrices whose rows divide into groups of {GROUP_SIZE}" if kind == "int4" else "weights"
    raise Unsupported(f"NNCF finds no {needed} to quantise to {kind} in this model; use quantize=none")


def compressed_weights(model: Any, kind: str) -> tuple[Any, str]:
    """With its method. It is for language models, whose activations no fixed range fits."""
    nncf = _nncf()
    if kind == "int8":
        return nncf.compress_weights(model), "nncf.compress_weights, int8, asymmetric, per channel"
    # Choosing the matrices that stay in int8 would take minutes.
    made, method = next(_int4(nncf, model, (), ratio=1.0))
    if not _weights(made, WEIGHT_TYPES[kind]):
        raise Unsupported(
            f"NNCF finds no matrices whose rows divide into groups of {GROUP_SIZE}; use quantize=int8"
        )
    return made, method


def _nncf() -> Any:
    try:
        import nncf
    except ModuleNotFoundError as error:
        install = f"{sys.executable} -m pip install nncf"
        raise Unavailable(f"quantising for openvino needs nncf. Install it with: {install}") from error
    return nncf


def _int8(nncf: Any, model: Any, samples: Sequence[Mapping[str, np.ndarray]]) -> Iterator[tuple[Any, str]]:
    """Each of these yields models and their methods, to be tried in turn."""
    attends = any(map(_is_attention, model.get_ops()))
    made = nncf.quantize(
        model,
        nncf.Dataset([dict(sample) for sample in samples]),
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if attends else None,
    )
    yield made, f"nncf.quantize, static{', as a transformer' if attends else ''}"


def _int4(nncf: Any, model: Any, samples: object, ratio: float = RATIO) -> Iterator[tuple[Any, str]]:
    if not hasattr(nncf, "GroupSizeFallbackMode"):
        raise Unsupported(f"nncf {nncf.__version__} cannot keep odd-sized matrices at 8 bits; upgrade it")
    # A matrix that does not divide into groups gets 8 bits, as convolutions do.
    advanced = nncf.AdvancedCompressionParameters(group_size_fallback_mode=nncf.GroupSizeFallbackMode.ADJUST)
    # So do embeddings and the last matrix by default, but a convolutional network has no other.
    for share, all_layers in ((ratio, False), (1.0, True)):
        made = nncf.compress_weights(
            model.clone(),
            mode=nncf.CompressWeightsMode.INT4_ASYM,
            group_size=GROUP_SIZE,
            ratio=share,
            all_layers=all_layers,
            advanced_parameters=advanced,
        )
        yield made, f"nncf.compress_weights, asymmetric, groups of {GROUP_SIZE}, ratio {share}, else int8"


def _is_attention(node: Any) -> bool:
    kind = node.get_type_name()
    return kind == "ScaledDotProductAttention" or (kind == "Softmax" and _leads_to_product(node))


def _leads_to_product(node: Any) -> bool:
    users = [port.get_node() for port in node.output(0).get_target_inputs()]
    return any(
        user.get_type_name() == "MatMul" or (user.get_type_name() in BETWEEN and _leads_to_product(user))
        for user in users
    )


def _weights(model: Any, types: Collection[str]) -> int:
    """How many values of these types its matrices and filters have."""
    constants = [node for node in model.get_ops() if node.get_type_name() == "Constant"]
    return sum(
        math.prod(node.shape)
        for node in constants
        if len(node.shape) >= 2
        and node.get_element_type().get_type_name() in types
        and not node.get_friendly_name().endswith("/zero_point")
    )
