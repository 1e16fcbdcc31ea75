"""What a worker does for a case before it is timed: running its source model, exporting and quantising.

Each function is for `Session.apply`, and writes into the job's folder.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.metadata
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from mlbench.worker import Runtime, leaves, parts
from mlbench.worker.messages import PeerGroup, save_arrays
from mlbench.worker.parts.export import ExportPart, Traceable
from mlbench.worker.parts.onnx_file import OnnxFile
from mlbench.worker.parts.quantization import QuantizationPart, Quantized
from mlbench.worker.process.session import prepare

EXPORT = "model.onnx"


@dataclass(frozen=True)
class Evaluated:
    # The .npy file of each array, and the name of each `out.<index>`.
    files: dict[str, str]
    names: Sequence[str]
    peers: PeerGroup
    # See `Record.imports`.
    imports: dict[str, dict[str, str]]


@dataclass(frozen=True)
class ToExport:
    # See `Evaluated.names`.
    outputs: Sequence[str]
    newest_opset: int


@dataclass(frozen=True)
class ToQuantize:
    model: OnnxFile
    # For each sample, the .npy file of each input.
    samples: Sequence[dict[str, str]]


def evaluate(runtime: Runtime, _: None) -> Evaluated:
    program = prepare(runtime)
    found = program.evidence(program.call(*program.args))
    return Evaluated(
        save_arrays(found, runtime.job.folder), program.output_names, runtime.peers, program.imports
    )


def export_recipe(runtime: Runtime, _: None) -> dict[str, str]:
    """What decides an export, besides the benchmark's own words and files."""
    part, digest = parts.load(runtime.backend, ExportPart), hashlib.sha256()
    for piece in part.contents(prepare(runtime).model):
        digest.update(piece)
    libraries = [module.partition(".")[0] for module in runtime.job.preload]
    return {"model": digest.hexdigest(), **tools(part, [*part.PACKAGES, *libraries])}


def export(runtime: Runtime, request: ToExport) -> tuple[str, str]:
    """Gives the folder and the method."""
    program, inputs = prepare(runtime), list(runtime.job.arrays)
    flatten = program.flatten or leaves
    # A framework's mode for inference may be one that its exporter cannot trace in.
    runtime.record_gradients(True)
    names = [name if name and name not in inputs else f"output_{i}" for i, name in enumerate(request.outputs)]
    traceable = Traceable(
        program.model, lambda *args: flatten(program.call(*args)), dict(zip(inputs, program.args)), names
    )
    folder = new_folder(runtime)
    part = parts.load(runtime.backend, ExportPart)
    return folder, part.export(traceable, request.newest_opset, os.path.join(folder, EXPORT))


def quantization_recipe(runtime: Runtime, _: None) -> dict[str, str]:
    part = parts.load(runtime.backend, QuantizationPart)
    return tools(part, part.PACKAGES)


def quantize(runtime: Runtime, request: ToQuantize) -> tuple[str, Quantized]:
    samples = [{name: np.load(path) for name, path in sample.items()} for sample in request.samples]
    folder = new_folder(runtime)
    return folder, parts.load(runtime.backend, QuantizationPart).quantize(
        runtime, request.model, samples, folder
    )


def new_folder(runtime: Runtime) -> str:
    folder = os.path.join(runtime.job.folder, "build")
    os.mkdir(folder)
    return folder


def tools(part: Any, packages: Sequence[str]) -> dict[str, str]:
    """The plugin's own code counts too, since it holds the tools' settings."""
    code = b"".join(file.read_bytes() for file in sorted(Path(part.__file__).parent.glob("*.py")))
    found = {"plugin": hashlib.sha256(code).hexdigest()}
    for package in packages:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found
