"""Lines that run a case on TensorFlow. The backend's environment variables apply `onednn`."""

from __future__ import annotations

from mlbench.worker.parts.snippet import Writer


class TensorFlowWriter(Writer):
    applied_settings = (*Writer.applied_settings, "device", "tf32", "layout", "onednn")

    def start(self) -> list[str]:
        settings = self.settings
        lines = [
            "import tensorflow as tf",
            f"tf.config.threading.set_intra_op_parallelism_threads({settings.threads})",
            f"tf.config.threading.set_inter_op_parallelism_threads({settings.threads})",
        ]
        if settings.device == "cpu":
            return [*lines, "tf.config.set_visible_devices([], 'GPU')"]
        return [
            *lines,
            f"gpu = tf.config.list_physical_devices('GPU')[{settings.device.partition(':')[2] or 0}]",
            "tf.config.set_visible_devices(gpu, 'GPU')",
            "tf.config.experimental.set_memory_growth(gpu, True)",
            f"tf.config.experimental.enable_tensor_float_32_execution({settings.tf32})",
        ]

    def tensor(self, array: str, dtype: str, rank: int) -> str:
        tensor = f"tf.cast({array}, tf.bfloat16)" if dtype == "bfloat16" else f"tf.constant({array})"
        return tensor if self.settings.device == "cpu" else f"tf.identity({tensor})"

    def call(self, function: str, arguments: str, options: str = "") -> list[str]:
        if self.settings.compile == "eager":
            return [f"outputs = {function}({arguments})"]
        options += ", jit_compile=True" if self.settings.compile == "jit" else ""
        return [f"compiled = tf.function({function}{options})", f"outputs = compiled({arguments})"]

    def keras(self, arguments: str) -> list[str]:
        return self.call("model", f"{arguments}, training=False", ", autograph=False")


writer = TensorFlowWriter
