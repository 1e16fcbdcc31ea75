"""The code that runs beside a framework. It needs Python 3.8 and NumPy, nothing else.

A backend may rely on the names below, and on the `__all__` of the modules that the manual lists.
"""

from mlbench.settings import Settings, setting
from mlbench.worker.backend import Backend
from mlbench.worker.emit import define
from mlbench.worker.graph import FLOATS, HALVES, Graph, Node, Tensor, trained, viewing
from mlbench.worker.job import Job
from mlbench.worker.optimizers import Optimizer
from mlbench.worker.outcomes import Failure, Mismatch, OutOfMemory, Unavailable, Unsupported
from mlbench.worker.program import Program, leaves
from mlbench.worker.runtime import Function, Runtime, fetch_outputs

__all__ = [
    "FLOATS",
    "HALVES",
    "Backend",
    "Failure",
    "Function",
    "Graph",
    "Job",
    "Mismatch",
    "Node",
    "Optimizer",
    "OutOfMemory",
    "Program",
    "Runtime",
    "Settings",
    "Tensor",
    "Unavailable",
    "Unsupported",
    "define",
    "fetch_outputs",
    "leaves",
    "setting",
    "trained",
    "viewing",
]
