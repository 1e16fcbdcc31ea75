from itertools import repeat

import openvino as ov

from bench.by_hand import hub_models, normal

config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}


def use_threads(count):
    config["INFERENCE_NUM_THREADS"] = count


def matmul(size):
    x, y = (ov.opset13.parameter([size, size], ov.Type.f32) for _ in "xy")
    model = ov.Model([ov.opset13.matmul(x, y, False, False)], [x, y])
    request = ov.Core().compile_model(model, "CPU", config).create_infer_request()
    for tensor in request.input_tensors:
        tensor.data[...] = normal(size, size)
    # As in mlbench, this is the binding under the Python wrapper that sorts out the arguments.
    infer, inputs = ov._pyopenvino.InferRequest.infer, {}

    def loop(calls):
        for _ in repeat(None, calls):
            infer(request, inputs, True, False)

    return loop


def hub(name, _, path):
    request = ov.Core().compile_model(f"{path}.xml", "CPU", config).create_infer_request()
    feed = list(hub_models.inputs(name).values())

    def loop(calls):
        for _ in repeat(None, calls):
            request.infer(feed, share_inputs=True, share_outputs=True)

    return loop
