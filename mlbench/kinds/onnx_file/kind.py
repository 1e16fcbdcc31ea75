"""Planning a saved ONNX model."""

import functools
import math
import shutil

from mlbench.checking.references.onnx_evaluator import OnnxReference
from mlbench.checking.truth import NO_PEER, Peers, Truth
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.kinds.base import ANY
from mlbench.kinds.onnx_file import reading
from mlbench.kinds.shared.saved_model import SavedModel, facts_of
from mlbench.worker import Backend, Job, Settings, parts
from mlbench.worker.parts.onnx_file import OnnxFile, OnnxFilePart

# The evaluator keeps every intermediate tensor. This many values are a dozen ImageNet pictures.
MOST_REFERENCE_INPUTS = 2_000_000


class SavedOnnx(SavedModel):
    suffix = ".onnx"
    help = "A saved .onnx model."
    applied_settings = dict.fromkeys(("compile", "dtype", "cache"), ANY)
    read = staticmethod(reading.read)

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if not parts.has(backend, OnnxFilePart):
            return f"{backend.name} does not run .onnx files"
        return super().refusal(definition, settings, backend)

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        facts, dtypes = facts_of(definition), definition.dtypes(workspace.settings)
        dtype = facts.precision or next(iter(dtypes.values()), None)
        spec = OnnxFile(
            self._path(definition, workspace), dtypes, facts.axes, dtype, facts.has_float16, facts.random
        )
        return workspace.job("onnx_file", spec=spec)

    def truth(self, definition: Definition, settings: Settings) -> Truth:
        why_not = facts_of(definition).no_reference
        if settings.variant is not None:
            # Each would pass against its own file, though they computed different things.
            why_not = "variants are held against each other"
        elif sum(math.prod(spec.shape) for spec in definition.inputs.values()) > MOST_REFERENCE_INPUTS:
            why_not = f"its inputs have over {MOST_REFERENCE_INPUTS:,} values"
        return (
            Peers(f"{NO_PEER} ({why_not})")
            if why_not
            else OnnxReference(functools.partial(self._path, definition))
        )

    def _path(self, definition: Definition, workspace: Workspace) -> str:
        """The model's file, with its data files beside it."""
        model, *data = (workspace.locate(name).absolute() for name in self.files(definition))
        places = dict(zip(facts_of(definition).data, data, strict=True))
        if all((model.parent / name).resolve() == file.resolve() for name, file in places.items()):
            return str(model)
        # An archive holds the model, but leaves very large data where it was. Loaders refuse links.
        folder = workspace.folder / "model"
        if not folder.exists():
            for name, file in {model.name: model, **places}.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, folder / name)
        return str(folder / model.name)


KIND = SavedOnnx()
