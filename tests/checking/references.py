"""The oracle of a reference function, in the test's own process."""

from types import SimpleNamespace

from mlbench.checking.references.function import FunctionReference
from mlbench.worker import Settings
from mlbench.worker.messages import save_arrays
from mlbench.worker.user.loading import Code
from tests.harness import definition


def function_oracle(function, arrays, folder, tolerance=None, **settings):
    """Its inputs are called x0, x1 and so on."""
    named = {f"x{number}": array for number, array in enumerate(arrays)}
    workspace = SimpleNamespace(
        settings=Settings("numpy", **settings),
        folder=folder,
        paths=save_arrays(named, str(folder)),
        load=named.get,
        call=lambda work, request: work(request),
    )
    written = definition("f", {name: array.shape for name, array in named.items()}, kind="function")

    class Loaded(Code):
        def load(self):
            return function

    code = Loaded("references", "function", {}, str(folder), [])
    return FunctionReference(written, lambda _: code, lambda _: ()).oracle(workspace, tolerance)
