"""A strict double of PopART 3.4, for tests. It runs models in ONNX Runtime, so its times mean nothing.

It has only what mlbench calls and what the usual mistakes need. Like the worker, it runs on Python 3.8 with
no `onnx` package. These variables set it up:

- POPART_DOUBLE_IPUS: the number of IPUs, by default 16
- POPART_DOUBLE_RACK: a folder through which processes share them
- POPART_DOUBLE_BYTES: the largest model that fits
- POPART_DOUBLE_FAULT: a way to go wrong (summed, replica, one_ipu)
"""

import os
import sys

if "PYTEST_CURRENT_TEST" not in os.environ:
    raise ImportError("this is mlbench's test double of PopART, which runs only under pytest")
for _name in ("onnx", "hydra", "omegaconf", "pydantic"):
    if _name in sys.modules:
        raise ImportError(f"{_name} was imported before popart")

from popart.session import Builder, InferenceSession, TrainingSession  # noqa: E402, F401
from popart_core import *  # noqa: E402, F403

__version__ = "3.4.0+double"
