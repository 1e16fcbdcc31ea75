"""The models of `hub_models`, loaded, exported and quantised as each project's guide says.

`python -m bench.by_hand.hub_models` writes their files into the working directory.
"""

import sys

import numpy as np

# OpenVINO and NNCF do without their telemetry package where it does not import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
    "resnet50": ("microsoft/resnet-50", "AutoModelForImageClassification"),
}


def inputs(name):
    if name == "resnet50":
        return {"pixel_values": np.random.standard_normal((1, 3, 224, 224)).astype(np.float32)}
    ids = np.random.randint(1, 30_000, (1, 128), np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def load(name):
    import torch
    import transformers

    repository, loader = MODELS[name]
    model = getattr(transformers, loader).from_pretrained(repository).eval()
    return model, {key: torch.tensor(array) for key, array in inputs(name).items()}


def for_onnxruntime(name, model, tensors):
    import torch
    from onnxruntime import quantization as q

    path, prepared, target = f"{name}.none.onnx", f"{name}.prepared.onnx", f"{name}.int8.onnx"
    torch.onnx.export(model, (), path, kwargs=tensors, opset_version=23, external_data=False, verbose=False)
    q.quant_pre_process(path, prepared, skip_symbolic_shape=True)
    if name == "minilm":
        q.quantize_dynamic(prepared, target, ["MatMul", "Gather"], per_channel=True)
        return

    class Samples(q.CalibrationDataReader):
        left = (inputs(name) for _ in range(8))

        def get_next(self):
            return next(self.left, None)

    q.quantize_static(prepared, target, Samples(), per_channel=True, activation_type=q.QuantType.QUInt8)


def for_openvino(name, model, tensors):
    """Straight from torch, and not by way of ONNX."""
    import nncf
    import openvino as ov
    import torch

    converted = ov.convert_model(torch.export.export(model, (), tensors))
    converted.reshape({place: list(tensor.shape) for place, tensor in enumerate(tensors.values())})
    ov.save_model(converted, f"{name}.none.xml", compress_to_fp16=False)
    samples = nncf.Dataset([list(inputs(name).values()) for _ in range(8)])
    kind = nncf.ModelType.TRANSFORMER if name == "minilm" else None
    ov.save_model(
        nncf.quantize(converted, samples, model_type=kind), f"{name}.int8.xml", compress_to_fp16=False
    )


if __name__ == "__main__":
    for each in MODELS:
        for build in (for_onnxruntime, for_openvino):
            build(each, *load(each))
