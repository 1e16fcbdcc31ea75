from pathlib import Path

import numpy as np
import onnx

from mlbench.core.plan import Budget
from tests.harness import definition

MODELS = Path(__file__).with_name("models.py")
ROWS = {"x": (4, 8)}
TORCH, ORT, OPENVINO = ({"backend": name} for name in ("torch", "onnxruntime", "openvino"))
INT8 = {"quantize": "int8"}


def factory(name, inputs=ROWS, args=(), backend="torch", **options):
    return definition({backend: f"{MODELS}:{name}"}, inputs, "factory", options, **dict(args))


def with_quality(written, lossy=False, **budget):
    return written.model_copy(update={"quality": Budget(**budget), "lossy": lossy})


def alter_one_weight(source, target):
    model = onnx.load(source)
    weight = [
        each for each in model.graph.initializer if len(each.dims) == 2 and each.data_type == each.FLOAT
    ][-1]
    values = np.array(onnx.numpy_helper.to_array(weight))
    values[1, 1] += 0.05
    weight.raw_data = values.tobytes()
    onnx.save(model, target)
