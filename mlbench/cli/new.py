"""`mlbench new NAME`: write an experiment to start from."""

import argparse
import re
from pathlib import Path

from mlbench.config import library
from mlbench.errors import ConfigError, MlbenchError
from mlbench.results import writing

STARTER = """\
# @package _global_
description: A dense layer at two sizes

# Every combination runs. The command line replaces an axis: batch_size=1,2,4
matrix:
  batch_size: [1, 64]
  # A new name is an axis of your own. Mappings keep values paired.
  layer: [{inputs: 256, units: 1024}, {inputs: 1024, units: 256}]
  # exclude: [{batch_size: 64, backend: numpy}]

# Any setting can stand here or in the matrix. `mlbench --cfg job` prints them all.
# backend: [torch, jax]
# mode: grad

benchmarks:
  dense:
    op: matmul  # `mlbench list ops` shows the operators and their arguments
    inputs:
      x: [batch_size, layer.inputs]
      y: [layer.units, layer.inputs]
    args: {transpose_y: true}

  # To compare your own code with the operator, on the same inputs:
  # mine_or_builtin:
  #   inputs: {x: [batch_size, 512], y: [512, 512]}
  #   variants:
  #     builtin: {op: matmul}
  #     mine: {function: {torch: "kernels.py:matmul"}}
"""


def new_command(options: argparse.Namespace) -> int:
    name = library.stem(options.name)
    if not re.fullmatch(r"\w[\w-]*", name):
        raise ConfigError(f"{name!r} cannot name an experiment; use letters, digits, _ and -")
    if existing := library.find(Path("conf"), f"experiment/{name}"):
        raise ConfigError(f"{existing} is already there; edit it, or choose another name")
    path = Path("conf", "experiment", f"{name}.yaml")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        writing.replace(path, STARTER.rstrip())
    except OSError as error:
        raise MlbenchError(
            f"cannot write {path}: {error.strerror}. Run this in a folder that you can write to."
        ) from error
    print(f"Wrote {path}")
    if library.find(library.SHIPPED, f"experiment/{name}") and not library.is_shipped(path):
        print("In this folder it hides the shipped experiment of the same name.")
    print(f"Check it: mlbench plan +experiment={name}\nRun it:   mlbench +experiment={name}")
    return 0
