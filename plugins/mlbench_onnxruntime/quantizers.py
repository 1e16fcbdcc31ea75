"""ONNX Runtime's quantisation tools, with the settings that its guide gives for a model and a CPU."""

from __future__ import annotations

import math
import os
import platform
import tempfile
from collections import Counter
from types import SimpleNamespace
from typing import Any, Dict, Iterator, Sequence

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.quantization import QuantType, quant_pre_process, quantize_dynamic, quantize_static

from mlbench.worker import Unsupported
from mlbench.worker.parts.quantization import Quantized
from mlbench_onnxruntime import fallback, saturation

Feed = Dict[str, np.ndarray]

NAME = "quantized.onnx"
# A protobuf holds 2 GB at most. Smaller models stay in one file.
MOST_INLINE_BYTES = 2**30
# DequantizeLinear has had a scale per channel since this opset.
PER_CHANNEL_OPSET = 13
# Not Conv: its dynamic kernel, ConvInteger, is several times slower than the float one.
DYNAMIC = ["MatMul", "LSTM", "Gather", "EmbedLayerNormalization"]
INTEGER_PRODUCTS = {
    *("QLinearConv", "QLinearMatMul", "QGemm", "QAttention", "MatMulInteger", "MatMulIntegerToFloat"),
    *("DynamicQuantizeMatMul", "DynamicQuantizeLSTM", "MatMulNBits"),
}
BLOCK = 32
EIGHT_BITS = {"S8": QuantType.QInt8, "U8": QuantType.QUInt8}


def quantize(path: str, level: str, feeds: Sequence[Feed], folder: str) -> Quantized:
    target = os.path.join(folder, NAME)
    # The tools write beside their input, so they get a copy.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        source = _preprocess(path, scratch)
        external = sum(entry.stat().st_size for entry in os.scandir(scratch)) > MOST_INLINE_BYTES
        static = level == "int8" and _mostly_convolves(source, feeds[0], scratch)
        if static:
            method = _static(source, folder, external, feeds, scratch)
        else:
            method = {"int8": _dynamic, "int4": _four_bits}[level](source, target, external)
        # It runs in floats whatever it cannot fuse with the quantising nodes around it.
        ran = _kernels(target, feeds[0], scratch, ort.GraphOptimizationLevel.ORT_ENABLE_ALL)
        if not any(kernel["op_name"] in INTEGER_PRODUCTS for kernel in ran):
            takes = "matrix products" if level == "int4" else "convolutions, matrix products and LSTMs"
            raise Unsupported(
                f"onnxruntime finds nothing in this model to compute in {level}: it quantises only "
                f"{takes} with constant float32 weights; use quantize=none"
            )
        before, after = _weights(source), _weights(target)
    share = sum(size for name, size in before.items() if name not in after) / (sum(before.values()) or 1)
    return Quantized(NAME, f"{method}; {share:.0%} of the weights", calibrated=static)


def _preprocess(path: str, scratch: str) -> str:
    """Fold constants and batch normalisations, and infer shapes."""
    source = os.path.join(scratch, "source.onnx")
    # With symbolic shape inference, which needs sympy, it cannot optimise a model of over 2 GB.
    quant_pre_process(
        path, source, skip_symbolic_shape=True, save_as_external_data=True, all_tensors_to_one_file=True
    )
    model = onnx.load(source, load_external_data=False)
    if any(entry.domain == "" and entry.version < PER_CHANNEL_OPSET for entry in model.opset_import):
        onnx.save(onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET), source)
    return source


def _dynamic(source: str, target: str, external: bool) -> str:
    narrow = saturation.saturates()
    # The tool takes ONNX's own Attention, which has no weights, for ONNX Runtime's operator of that name.
    graphs = _graphs(onnx.load(source, load_external_data=False).graph)
    fused = any(
        (node.op_type, node.domain) == ("Attention", "com.microsoft") for each in graphs for node in each.node
    )
    quantize_dynamic(
        source,
        target,
        op_types_to_quantize=[*DYNAMIC, "Attention"] if fused else DYNAMIC,
        per_channel=True,
        reduce_range=narrow,
        use_external_data_format=external,
        # ONNX cannot infer the types that follow one of ONNX Runtime's own operators.
        extra_options={"EnableSubgraph": True, "DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    weights = "7-bit weights per channel (this CPU has no VNNI)" if narrow else "int8 weights per channel"
    return f"quantize_dynamic, {weights}"


def _static(source: str, folder: str, external: bool, feeds: Sequence[Feed], scratch: str) -> str:
    def build(types: str) -> str:
        path, remaining = os.path.join(scratch, types, NAME), iter(feeds)
        os.mkdir(os.path.dirname(path))
        quantize_static(
            source,
            path,
            SimpleNamespace(get_next=lambda: next(remaining, None)),
            per_channel=True,
            activation_type=EIGHT_BITS[types[:2]],
            weight_type=EIGHT_BITS[types[2:]],
            use_external_data_format=external,
        )
        return path

    types = "S8S8" if platform.machine().lower() in ("aarch64", "arm64") else "U8S8"
    chosen = build(types)
    # Unsigned weights are slower. The guide's other cure, 7-bit weights, costs a ResNet much more accuracy.
    if saturation.saturates():
        unsigned = build("U8U8")
        if not saturation.is_harmless(source, chosen, unsigned, feeds):
            chosen, types = unsigned, f"U8U8 ({types} saturates: this CPU has no VNNI)"
    for file in os.scandir(os.path.dirname(chosen)):
        os.rename(file, os.path.join(folder, file.name))
    return f"quantize_static, QDQ, MinMax, per channel, {types}"


def _four_bits(source: str, target: str, external: bool) -> str:
    # Only this needs onnx-ir and a recent release.
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # Accuracy level 4 selects the kernels that round activations to int8, which are the fast ones.
    quantizer = MatMulNBitsQuantizer(source, block_size=BLOCK, is_symmetric=False, accuracy_level=4)
    # It passes over Gemm, which is what a linear layer becomes in the export or in pre-processing.
    quantizer.model.replace_gemm_with_matmul()
    quantizer.process()
    quantizer.model.save_model_to_file(target, external)
    return f"MatMulNBits, asymmetric blocks of {BLOCK}, accuracy level 4"


def _mostly_convolves(path: str, feed: Feed, scratch: str) -> bool:
    """Whether convolutions make most of one call's multiply-adds. Only a call shows every shape."""
    work: Counter[bool] = Counter()
    for kernel in _kernels(path, feed, scratch, ort.GraphOptimizationLevel.ORT_DISABLE_ALL):
        work[kernel["op_name"] == "Conv"] += _multiply_adds(kernel)
    return work[True] > work[False]


def _multiply_adds(kernel: dict[str, Any]) -> int:
    """Of the operators that have an integer kernel."""
    operator = kernel["op_name"]
    inputs, outputs = (
        [shape for each in kernel[key] for shape in each.values()]
        for key in ("input_type_shape", "output_type_shape")
    )
    if operator == "Conv":
        return math.prod(outputs[0]) * math.prod(inputs[1][1:])
    if operator == "MatMul":
        return math.prod(outputs[0]) * inputs[0][-1]
    if operator == "Gemm":
        return math.prod(inputs[0]) * outputs[0][-1]
    if operator in ("LSTM", "Attention"):
        weights = inputs[1:3] if operator == "LSTM" else [each for each in inputs[1:2] if len(each) == 2]
        return math.prod(inputs[0][:2]) * sum(map(math.prod, weights))
    return 0


def _kernels(path: str, feed: Feed, scratch: str, optimisation: Any) -> list[dict[str, Any]]:
    options = ort.SessionOptions()
    options.graph_optimization_level = optimisation
    options.enable_profiling = True
    options.profile_file_prefix = os.path.join(scratch, "profile")
    # The profile leaves out the shapes of packed weights.
    options.add_session_config_entry("session.disable_prepacking", "1")
    session = ort.InferenceSession(path, options, providers=[fallback.CPU])
    session.run(None, feed)
    return fallback.kernels(session.end_profiling())


def _weights(path: str) -> dict[str, int]:
    """The size of each float32 matrix or filter that a node reads."""
    graphs = list(_graphs(onnx.load(path, load_external_data=False).graph))
    read = {name for graph in graphs for node in graph.node for name in node.input}
    return {
        tensor.name: math.prod(tensor.dims)
        for graph in graphs
        for tensor in graph.initializer
        if tensor.name in read and tensor.data_type == tensor.FLOAT and len(tensor.dims) >= 2
    }


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for body in (each.g for node in graph.node for each in node.attribute if each.HasField("g")):
        yield from _graphs(body)
