"""Planning a saved Keras model."""

from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.kinds.keras_file import KerasFileSpec, reading
from mlbench.kinds.shared import keras_objects
from mlbench.kinds.shared.saved_model import SavedModel
from mlbench.worker import Job


class SavedKeras(SavedModel, keras_objects.KerasKind):
    suffix = ".keras"
    help = "A saved .keras model."
    read = staticmethod(reading.read)

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        spec = KerasFileSpec(
            str(workspace.locate(definition.name).absolute()), definition.dtypes(workspace.settings)
        )
        return workspace.job("keras_file", spec=spec, preload=keras_objects.preload(workspace))


KIND = SavedKeras()
