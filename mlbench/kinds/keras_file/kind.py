"""Planning a saved Keras model."""

from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.kinds.base import ANY
from mlbench.kinds.keras_file import KerasFileSpec, reading
from mlbench.kinds.shared import keras_objects
from mlbench.kinds.shared.saved_model import SavedModel, other_precision
from mlbench.kinds.shared.source_model import SourceModel
from mlbench.worker import Backend, Job, Settings


class SavedKeras(SourceModel, SavedModel, keras_objects.KerasKind):
    suffix = ".keras"
    help = "A saved .keras model."
    applied_settings = {**keras_objects.KerasKind.applied_settings, "quantize": ANY, "autocast": ANY}
    read = staticmethod(reading.read)

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if not self.is_exported(definition, backend):
            unmixed = (
                settings.autocast
                and "Keras has no autocast; save the model under a mixed-precision dtype policy instead"
            )
            return super().refusal(definition, settings, backend) or unmixed
        if settings.mode != "infer":
            return "the ONNX export of a Keras model has no loss; use mode=infer"
        return self.export_refusal(settings) or other_precision(definition, settings)

    def full_precision(self, definition: Definition, settings: Settings) -> str:
        """It runs only as it was saved."""
        return settings.dtype

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        self.report(definition, workspace)
        return super().job(definition, workspace)

    def native_job(self, definition: Definition, workspace: Workspace) -> Job:
        spec = KerasFileSpec(
            str(workspace.locate(definition.name).absolute()), definition.dtypes(workspace.settings)
        )
        return workspace.job("keras_file", spec=spec, preload=keras_objects.preload(workspace))


KIND = SavedKeras()
