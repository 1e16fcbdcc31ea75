"""optimum-benchmark with its defaults: prints MiniLM's median time on ONNX Runtime over that on PyTorch."""

import optimum.pipelines
from optimum.onnxruntime import ORTModelForFeatureExtraction
from optimum_benchmark import (
    Benchmark,
    BenchmarkConfig,
    InferenceConfig,
    ORTConfig,
    ProcessConfig,
    PyTorchConfig,
)

# Its ONNX Runtime backend imports this table, which optimum has dropped. Older ones fail on a current torch.
optimum.pipelines.ORT_SUPPORTED_TASKS = {"feature-extraction": {"class": (ORTModelForFeatureExtraction,)}}

MODEL = {
    "model": "sentence-transformers/all-MiniLM-L6-v2",
    "task": "feature-extraction",
    "library": "transformers",
}


def seconds(backend):
    scenario = InferenceConfig(input_shapes={"batch_size": 1, "sequence_length": 128})
    config = BenchmarkConfig(name="minilm", backend=backend, launcher=ProcessConfig(), scenario=scenario)
    return Benchmark.launch(config).forward.latency.p50


if __name__ == "__main__":
    baseline = seconds(PyTorchConfig(device="cpu", **MODEL))
    print(seconds(ORTConfig(device="cpu", export=True, **MODEL)) / baseline)
