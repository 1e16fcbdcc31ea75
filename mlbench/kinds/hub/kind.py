"""Planning a Hugging Face model. Nothing is downloaded until its cases are about to run."""

import importlib.util
import json
import sys
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mlbench.checking.truth import Peers, Truth
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid, only_known
from mlbench.kinds.base import ANY, Work
from mlbench.kinds.hub import download, inputs, loading
from mlbench.kinds.shared import calling, onnx_jobs
from mlbench.kinds.shared.source_model import SOURCE, SourceModel
from mlbench.kinds.shared.user_code import has_images, part_to_preload
from mlbench.worker import Backend, Failure, Job, Settings, Unavailable
from mlbench.worker.user.calls import CodeSpec
from mlbench.worker.user.loading import Code

SIZES = tuple(dict.fromkeys(inputs.SIZED_BY.values()))
# transformers imports its parts on first use, which would take seconds in every process.
PRELOAD = {
    "transformers": (
        "transformers.modeling_utils",
        "transformers.models.auto.modeling_auto",
        "transformers.generation",
    ),
    "timm": ("timm",),
}


class Hub(SourceModel):
    key = "hub"
    help = "A Hugging Face model, by its id or its folder."
    options = ("revision", "trust_remote_code", "outputs", "loss", "calibration")
    applied_settings = dict.fromkeys(
        ("compile", "dtype", "cache", "mode", "layout", "quantize", "autocast", "compile_options"), ANY
    )
    fetches = True

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        only_known(written.args, (*SIZES, "architecture"), "args", "argument")
        for name in written.args.keys() & SIZES:
            value = written.args[name]
            if type(value) not in ((int, float) if name == "seconds" else (int,)) or value <= 0:
                raise Invalid(
                    f"args.{name}",
                    f"expected a positive {'' if name == 'seconds' else 'whole '}number, not {value!r}",
                )
        if not isinstance(written.args.get("architecture", ""), str):
            raise Invalid(
                "args.architecture", "expected the name of a class in transformers, such as AutoModel"
            )
        options = calling.options(written, "trust_remote_code") | onnx_jobs.calibration_option(written)
        name, revision = written.name.strip(), written.options.get("revision")
        if revision is not None and not isinstance(revision, str):
            raise Invalid("revision", f"expected a commit, branch or tag in quotes, not {revision!r}")
        if (folder := Path(name).expanduser()).is_dir():
            if revision:
                raise Invalid("revision", f"{name} is a folder, which has no revisions")
            patterns = (*download.CONFIGS, *(download.CODE if options.get("trust_remote_code") else ()))
            options["files"] = [
                str(file) for file in (*download.matching(folder, patterns), *download.weights(folder))
            ]
        return written.model_copy(
            update={"target": name, "options": options | ({"revision": revision} if revision else {})}
        )

    def takes(self, written: Definition, argument: str) -> bool:
        """A benchmark that names one size is of a model that has no other."""
        return argument == "architecture" or (argument in SIZES and not written.args.keys() & SIZES)

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        used = {"batch_size": not definition.inputs, "optimizer": settings.mode == "train", "layout": True}
        return [key for key, is_used in used.items() if is_used]

    def is_offered(self, definition: Definition, backend: Backend) -> bool:
        return True

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if self.is_exported(definition, backend):
            return self.export_refusal(settings) or calling.refusal(definition, settings)
        if backend.name != SOURCE:
            return (
                f"a hub model runs on {SOURCE}, and as an export on runtimes such as onnxruntime and openvino"
            )
        return calling.refusal(definition, settings)

    def work(self, definition: Definition, settings: Settings) -> Work:
        leading = next((spec.shape[0] for spec in definition.inputs.values() if spec.shape), None)
        return Work(items=leading or settings.batch_size or 1)

    def files(self, definition: Definition) -> dict[str, bool]:
        return {file: file.endswith(".py") for file in definition.options.get("files", ())} | calling.files(
            definition
        )

    def identity(self, definition: Definition) -> object:
        name = Path(definition.name).resolve().name if "files" in definition.options else definition.name
        return [name, definition.options.get("revision"), calling.identity(definition)]

    def pinned(self, definition: Definition, details: Mapping[str, Any]) -> Definition:
        if "revision" not in details:
            return definition
        return definition.model_copy(
            update={"options": definition.options | {"revision": details["revision"]}}
        )

    def fetch(self, definition: Definition, workspace: Workspace) -> Definition:
        options = dict(definition.options)
        if "files" not in options:
            _require("huggingface_hub")
            request = download.Request(
                definition.name, options.get("revision"), "trust_remote_code" in options
            )
            options["folder"] = workspace.call(download.snapshot, request, "huggingface_hub")
            options["revision"] = Path(options["folder"]).name
        definition = definition.model_copy(update={"options": options})
        model, beside = self._model(definition, workspace), self.beside(definition, workspace, "float32")
        description = beside.apply(loading.describe, self.native_job(definition, beside), model)
        processor = _config(Path(model.folder, download.CONFIGS[1]), definition.name) or {}
        batch = workspace.settings.batch_size or 1
        spare = calling.of(definition, workspace).has_spare_inputs
        made = inputs.complete(description, processor, definition.inputs, definition.args, batch, spare)
        details = {"architecture": description.architecture}
        if "folder" in options:
            details["revision"] = options["revision"]
        found = {"notes": description.notes, "details": details}
        return definition.model_copy(update={"inputs": made, "options": options | found})

    def details(self, definition: Definition) -> dict[str, Any]:
        return definition.options.get("details", {})

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        workspace.findings.notes |= definition.options["notes"]
        workspace.findings.saved(download.weights(self._folder(definition, workspace)))
        settings = workspace.settings
        if (settings.backend, settings.device, settings.layout) == (SOURCE, "cpu", "native") and has_images(
            definition
        ):
            # As PyTorch's tuning guide says, and as our own models do.
            workspace = replace(workspace, settings=replace(settings, layout="nhwc"))
        return super().job(definition, workspace)

    def native_job(self, definition: Definition, workspace: Workspace) -> Job:
        model, settings = self._model(definition, workspace), workspace.settings
        home = str(workspace.locate(".").absolute())
        code = Code(loading.__name__, "load", asdict(model), home, [], label=definition.name)
        how = replace(calling.of(definition, workspace), keywords=True)
        spec = CodeSpec(code, definition.dtypes(settings), keep_weights=True, calling=how, is_model=True)
        training = part_to_preload("training", workspace) if settings.mode == "train" else ()
        return workspace.job("factory", spec=spec, preload=(*PRELOAD[model.library], *training))

    def truth(self, definition: Definition, settings: Settings) -> Truth:
        return self.source(definition, settings) or Peers()

    def _model(self, definition: Definition, workspace: Workspace) -> loading.Model:
        folder = self._folder(definition, workspace)
        config = _config(folder / download.CONFIG, definition.name)
        if config is None or not download.weights(folder):
            lacking = download.CONFIG if config is None else "model.safetensors or pytorch_model.bin"
            raise Failure(f"{definition.name} has no {lacking}, so it is no model of transformers or timm")
        library = "timm" if "architecture" in config and "model_type" not in config else "transformers"
        trusted = "trust_remote_code" in definition.options
        return loading.Model(str(folder), library, definition.args.get("architecture"), trusted)

    def _folder(self, definition: Definition, workspace: Workspace) -> Path:
        if "folder" in definition.options:
            return Path(definition.options["folder"])
        return workspace.together({Path(file).name: file for file in definition.options["files"]})


def _config(path: Path, name: str) -> dict[str, Any] | None:
    try:
        found = json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError as error:
        raise Failure(f"the {path.name} of {name} is corrupt ({error}); it is in {path.parent}") from error
    return found if isinstance(found, dict) else None


def _require(module: str) -> None:
    if not importlib.util.find_spec(module):
        install = f"{sys.executable} -m pip install transformers torch onnxscript"
        raise Unavailable(f"hub models need mlbench's extra `hub`. Install its packages with: {install}")


KIND = Hub()
