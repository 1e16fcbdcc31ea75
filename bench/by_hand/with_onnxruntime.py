from itertools import repeat

import onnx.parser
import onnxruntime

from bench.by_hand import hub_models, normal

options = onnxruntime.SessionOptions()


def use_threads(count):
    options.intra_op_num_threads = count


def matmul(size):
    square = f"float[{size},{size}]"
    graph = f"product ({square} x, {square} y) => ({square} z) {{z = MatMul(x, y)}}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {graph}')
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(normal(size, size)) for _ in "xyz"]
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", values[0])
    binding.bind_ortvalue_input("y", values[1])
    binding.bind_ortvalue_output("z", values[2])

    def loop(calls, alive=values):
        for _ in repeat(None, calls):
            session.run_with_iobinding(binding)

    return loop


def hub(name, _, path):
    session = onnxruntime.InferenceSession(f"{path}.onnx", options, ["CPUExecutionProvider"])
    feed, binding = hub_models.inputs(name), session.io_binding()
    for key, array in feed.items():
        binding.bind_cpu_input(key, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)

    def loop(calls, alive=feed):
        for _ in repeat(None, calls):
            session.run_with_iobinding(binding)

    return loop
