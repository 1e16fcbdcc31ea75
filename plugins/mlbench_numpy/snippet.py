"""Lines that run a case on NumPy. The backend's environment variables set its threads."""

from __future__ import annotations

from mlbench.worker.parts.snippet import Writer


class NumpyWriter(Writer):
    applied_settings = (*Writer.applied_settings, "layout")

    def call(self, function: str, arguments: str) -> list[str]:
        return [f"outputs = {function}({arguments})"]


writer = NumpyWriter
