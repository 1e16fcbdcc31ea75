"""CTranslate2 in a worker."""

from __future__ import annotations

from typing import Any

import ctranslate2
import numpy as np

from mlbench.worker import Backend, Failure, Job, OutOfMemory, Runtime, Unsupported
from mlbench_ctranslate2 import generator_options


class CTranslate2Runtime(Runtime):
    def __init__(self, backend: Backend, job: Job) -> None:
        super().__init__(backend, job)
        settings = self.settings
        self.device = settings.device.partition(":")[0]
        self.index = self.cuda_index(ctranslate2.get_cuda_device_count()) if self.device == "cuda" else 0
        self.compute_type = generator_options(settings)["compute_type"]
        if self.compute_type not in ctranslate2.get_supported_compute_types(self.device, self.index):
            raise Unsupported(f"ctranslate2 has no {self.compute_type} on this {self.device}; use float32")

    def read_back(self) -> dict[str, Any]:
        """It does not tell its number of threads."""
        device = f"cuda:{self.index}" if self.device == "cuda" else "cpu"
        return {"threads": self.settings.threads, "device": device, "tf32": False, "compile": "graph"}

    def put(self, array: np.ndarray, dtype: str) -> np.ndarray:
        """It takes its inputs on the host."""
        return np.array(array, dtype)

    def get(self, tensor: Any) -> np.ndarray:
        if isinstance(tensor, list):
            return np.stack([self.get(row).reshape(-1) for row in tensor])
        if isinstance(tensor, ctranslate2.StorageView):
            tensor = tensor.to(ctranslate2.DataType.float32).to_device(ctranslate2.Device.cpu)
        return np.array(tensor)

    def explain(self, error: Exception) -> Failure | None:
        if isinstance(error, RuntimeError) and "out of memory" in str(error):
            return OutOfMemory(
                f"ctranslate2 ran out of memory on {self.settings.device}; use a smaller batch"
            )
        return None
