"""The job that runs an ONNX model: as it is, or after its runtime has quantised it."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlbench.core import builds, given
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid
from mlbench.kinds.base import Kind
from mlbench.worker import Failure, Job, building, values
from mlbench.worker.messages import save_arrays
from mlbench.worker.parts.onnx_file import OnnxFile

# Batches to calibrate on: of random inputs, and at most from the user's file.
DRAWN_SAMPLES, MOST_SAMPLES = 8, 300
# Added to the seed. The draws that a case is checked on have smaller ones.
FIRST_SEED = 3 << 32


def calibration_option(written: Definition) -> dict[str, str]:
    """The benchmark's `calibration`, as a definition's options."""
    file = written.options.get("calibration")
    if file is not None and not (isinstance(file, str) and file.lower().endswith(given.SUFFIXES)):
        raise Invalid("calibration", f"expected a {', '.join(given.SUFFIXES)} file of samples, not {file!r}")
    return {} if file is None else {"calibration": file}


def job(kind: Kind, definition: Definition, workspace: Workspace, model: OnnxFile) -> Job:
    """`workspace.findings.files` are the model's."""
    original = workspace.job("onnx_file", spec=model)
    if workspace.settings.quantize == "none":
        return original
    samples = [save_arrays(each, str(workspace.folder)) for each in _samples(kind, definition, workspace)]

    def make() -> tuple[Path, dict[str, Any]]:
        try:
            folder, quantized = workspace.apply(
                building.quantize, original, building.ToQuantize(model, samples)
            )
        except Failure as failure:
            raise type(failure)(f"quantize={workspace.settings.quantize}: {failure}") from failure
        return Path(folder), asdict(quantized)

    recipe = [
        [workspace.settings.backend, workspace.settings.quantize, workspace.hardware],
        [builds.digest(file) for file in workspace.findings.files],
        [[builds.digest(Path(file)) for file in sample.values()] for sample in samples],
        workspace.apply(building.quantization_recipe, original, None),
    ]
    build = builds.cached(recipe, make)
    workspace.findings.built(build, build.facts["name"])
    if note := _on_calibration(definition, workspace, samples, build.facts["calibrated"]):
        workspace.findings.notes["calibration"] = note
    return replace(original, spec=replace(model, path=str(build.folder / build.facts["name"])))


def _on_calibration(
    definition: Definition, workspace: Workspace, samples: list[dict[str, str]], used: bool
) -> str | None:
    if not used:
        return (
            "this `quantize` recipe needs no samples, so `calibration` is not used"
            if definition.options.get("calibration")
            else None
        )
    # An input that is written as a `value` is meant to be a constant.
    varied = [name for name, spec in definition.inputs.items() if spec.value is None] or list(
        definition.inputs
    )
    same = [
        name
        for name in varied
        if all(np.array_equal(np.load(each[name]), workspace.load(name)) for each in samples)
    ]
    if not same:
        return None
    return (
        f"it was calibrated on the same {' and '.join(same)} that it is checked on, so its quality may look "
        "too good; give `calibration` a file with other samples under the same names"
    )


def _samples(kind: Kind, definition: Definition, workspace: Workspace) -> Iterator[dict[str, np.ndarray]]:
    """Other values than those that are checked, wherever there are any."""
    settings, file = workspace.settings, definition.options.get("calibration")
    if file:
        yield from _from_file(definition, workspace, str(workspace.locate(file)))
        return
    count = 1 if all(spec.is_given for spec in definition.inputs.values()) else DRAWN_SAMPLES
    for number in range(count):
        yield dict(kind.arrays(definition, replace(settings, seed=settings.seed + FIRST_SEED + number)))


def _from_file(definition: Definition, workspace: Workspace, path: str) -> Iterator[dict[str, np.ndarray]]:
    """Each input's rows, a batch at a time. An input that the file lacks keeps its stated values."""
    batches, problems, is_alone = {}, [], len(definition.inputs) == 1
    for name, spec in definition.inputs.items():
        for key in dict.fromkeys((spec.key, None)):
            try:
                array = given.read(path, key, name, is_alone)
                break
            except given.Unusable as error:
                problems.append(str(error).removesuffix(given.NAME_IT))
        else:
            continue
        if not spec.shape or array.shape[1:] != spec.shape[1:] or not 0 < spec.shape[0] <= len(array):
            shapes = f"{list(array.shape)}, and a batch is {list(spec.shape)}"
            raise Failure(
                f"calibration: the samples of {name} have the shape {shapes}; give at least one batch of "
                "rows, with the other axes the same"
            )
        rows = spec.shape[0]
        batches[name] = [array[start : start + rows] for start in range(0, len(array) - rows + 1, rows)]
    if not batches:
        raise Failure(f"calibration: {problems[0]}")
    dtypes = definition.dtypes(workspace.settings)
    for number in range(min(MOST_SAMPLES, *map(len, batches.values()))):
        yield {
            name: values.rounded(batches[name][number], dtype) if name in batches else workspace.load(name)
            for name, dtype in dtypes.items()
        }
