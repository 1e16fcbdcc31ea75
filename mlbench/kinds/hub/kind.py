"""Planning a Hugging Face model. Nothing is downloaded until its cases are about to run."""

from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path

from mlbench.checking.truth import Peers, Truth
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid, only_known
from mlbench.kinds.base import ANY, Work
from mlbench.kinds.hub import download, inputs, loading, repository
from mlbench.kinds.shared import calling, onnx_jobs
from mlbench.kinds.shared.source_model import SOURCE, SourceModel
from mlbench.kinds.shared.user_code import has_images, part_to_preload
from mlbench.worker import Backend, Job, Settings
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


class Hub(SourceModel, repository.Repository):
    key = "hub"
    help = "A Hugging Face model, by its id or its folder."
    options = ("revision", "trust_remote_code", "outputs", "loss", "calibration")
    applied_settings = dict.fromkeys(
        ("compile", "dtype", "cache", "mode", "layout", "quantize", "autocast", "compile_options"), ANY
    )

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
        return self.located(written, options)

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
                f"a hub model does not run on {backend.name}; use {SOURCE}, or a runtime that runs its ONNX "
                "export, such as onnxruntime or openvino"
            )
        return calling.refusal(definition, settings)

    def work(self, definition: Definition, settings: Settings) -> Work:
        leading = next((spec.shape[0] for spec in definition.inputs.values() if spec.shape), None)
        return Work(items=leading or settings.batch_size or 1)

    def files(self, definition: Definition) -> dict[str, bool]:
        return super().files(definition) | calling.files(definition)

    def identity(self, definition: Definition) -> object:
        return [*self.model_identity(definition), calling.identity(definition)]

    def modules(self, definition: Definition, backend: Backend) -> Collection[str]:
        return [] if self.is_exported(definition, backend) else PRELOAD

    def fetch(self, definition: Definition, workspace: Workspace) -> Definition:
        definition = self.downloaded(definition, workspace)
        model, beside = self._model(definition, workspace), self.beside(definition, workspace, "float32")
        description = beside.apply(loading.describe, self.native_job(definition, beside), model)
        processor = repository.read_json(Path(model.folder, download.CONFIGS[1]), definition.name) or {}
        batch = workspace.settings.batch_size or 1
        spare = calling.of(definition, workspace).has_spare_inputs
        made = inputs.complete(description, processor, definition.inputs, definition.args, batch, spare)
        found = {key: getattr(description, key) for key in ("notes", "architecture", "loader")}
        return repository.with_options(definition.model_copy(update={"inputs": made}), **found)

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        workspace.findings.notes |= definition.options["notes"]
        workspace.findings.saved(download.weights(self.folder(definition, workspace)))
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
        folder = self.folder(definition, workspace)
        config = repository.config(folder, definition.name)
        library = "timm" if "architecture" in config and "model_type" not in config else "transformers"
        trusted = "trust_remote_code" in definition.options
        return loading.Model(str(folder), library, definition.args.get("architecture"), trusted)


KIND = Hub()
