"""The energy of a call on an NVIDIA GPU, from NVML's counter."""

from __future__ import annotations

import os
from typing import Any, Callable


def joules(device: str, work: Callable[[], Any]) -> float | None:
    """What the whole board used during `work`. None without `nvidia-ml-py`, or on a GPU with no counter."""
    try:
        import pynvml
    except ImportError:
        return None
    try:
        pynvml.nvmlInit()
        board = physical_gpu(device)
        by = pynvml.nvmlDeviceGetHandleByIndex if board.isdigit() else pynvml.nvmlDeviceGetHandleByUUID
        handle = by(int(board) if board.isdigit() else board)
        before = pynvml.nvmlDeviceGetTotalEnergyConsumption(handle)
        work()
        millijoules = pynvml.nvmlDeviceGetTotalEnergyConsumption(handle) - before
    except pynvml.NVMLError as error:
        print(f"NVML gives no energy for {device}: {error}")
        return None
    return millijoules / 1000 or None


def physical_gpu(device: str, offset: int = 0) -> str:
    """The machine's own index or UUID for `cuda:N`, or for the GPU that many places after it."""
    index = int(device.partition(":")[2] or 0) + offset
    visible = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name.strip()]
    return visible[index] if index < len(visible) else str(index)
