"""The only code that runs beside a framework. It needs Python 3.8 and NumPy, nothing else.

The names below are all that a third party's backend may rely on.
"""

from mlbench.worker.backend import Backend
from mlbench.worker.graph import Graph, Node, Tensor
from mlbench.worker.job import Job
from mlbench.worker.outcomes import Failure, OutOfMemory, Unavailable, Unsupported
from mlbench.worker.program import Program
from mlbench.worker.runtime import Runtime
from mlbench.worker.settings import Settings

__all__ = [
    "Backend",
    "Failure",
    "Graph",
    "Job",
    "Node",
    "OutOfMemory",
    "Program",
    "Runtime",
    "Settings",
    "Tensor",
    "Unavailable",
    "Unsupported",
]
