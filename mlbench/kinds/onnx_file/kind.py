"""Planning a saved ONNX model."""

import functools
import math
from dataclasses import replace
from pathlib import Path

from mlbench.checking.references.onnx_evaluator import OnnxReference
from mlbench.checking.references.source import Source
from mlbench.checking.truth import NO_PEER, Peers, Truth
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.kinds.base import ANY
from mlbench.kinds.onnx_file import reading
from mlbench.kinds.shared import onnx_jobs
from mlbench.kinds.shared.saved_model import SavedModel, facts_of
from mlbench.worker import Backend, Job, Settings, Unsupported, building, parts
from mlbench.worker.parts.onnx_file import OnnxFile, OnnxFilePart

# The evaluator keeps every intermediate tensor. This many values are a dozen ImageNet pictures.
MOST_REFERENCE_INPUTS = 2_000_000


class SavedOnnx(SavedModel):
    suffix = ".onnx"
    help = "A saved .onnx model."
    applied_settings = dict.fromkeys(
        ("compile", "dtype", "cache", "quantize", "autocast", "compile_options"), ANY
    )
    read = staticmethod(reading.read)

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if not parts.has(backend, OnnxFilePart):
            return f"{backend.name} does not run .onnx files; use a runtime such as onnxruntime or openvino"
        if settings.quantize != "none" and self.is_quantised(definition):
            return "the file is quantised already; use quantize=none"
        return super().refusal(definition, settings, backend)

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        self.report(definition, workspace)
        return onnx_jobs.job(self, definition, workspace, self._model(definition, workspace))

    def _model(self, definition: Definition, workspace: Workspace) -> OnnxFile:
        facts, dtypes = facts_of(definition), definition.dtypes(workspace.settings)
        dtype = facts.precision or next(iter(dtypes.values()), None)
        path = self._path(definition, workspace)
        return OnnxFile(path, dtypes, facts.axes, dtype, facts.has_float16, facts.random, facts.outputs)

    def source(self, definition: Definition, settings: Settings) -> Source | None:
        """For a contender that changes the file: the file as it is, on the same runtime."""
        if settings.variant is not None or not self.needs_source(definition, settings):
            return None
        return Source(functools.partial(self._unchanged, definition))

    def _unchanged(
        self, definition: Definition, workspace: Workspace, dtype: str | None
    ) -> building.Evaluated:
        if dtype:
            raise Unsupported("an ONNX file runs only in the dtype that it was saved in")
        plain = replace(workspace, settings=replace(workspace.settings, quantize="none", autocast=None))
        return plain.apply(
            building.evaluate, plain.job("onnx_file", spec=self._model(definition, plain)), None
        )

    def truth(self, definition: Definition, settings: Settings) -> Truth:
        why_not = facts_of(definition).no_reference
        if settings.variant is not None:
            # Each would pass against its own file, though they computed different things.
            why_not = "variants are checked against each other"
        elif sum(math.prod(spec.shape) for spec in definition.inputs.values()) > MOST_REFERENCE_INPUTS:
            why_not = f"its inputs have over {MOST_REFERENCE_INPUTS:,} values"
        return (
            Peers(
                f"{NO_PEER} (the ONNX reference evaluator is not used, since {why_not}); add another backend"
            )
            if why_not
            else OnnxReference(functools.partial(self._path, definition))
        )

    def _path(self, definition: Definition, workspace: Workspace) -> str:
        """The model's file, with its data files beside it. Most loaders refuse links to those."""
        names = (Path(definition.name).name, *facts_of(definition).data)
        files = dict(zip(names, self.files(definition), strict=True))
        return str(workspace.together(files, links=len(files) == 1) / names[0])


KIND = SavedOnnx()
