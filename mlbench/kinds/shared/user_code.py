"""What the kinds that run the user's code have in common."""

import importlib.util
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.kinds.base import ANY, Kind, Work
from mlbench.kinds.shared import calling, live, resetting, sources, targets
from mlbench.worker import Backend, Job, Settings
from mlbench.worker.user.calls import CodeSpec
from mlbench.worker.user.loading import Code, nested

# Libraries that are slow to import and start no threads. A thread started before a fork can hang the child.
SAFE_TO_PRELOAD = ("keras", "timm", "torchvision", "scipy")
IMAGE_AXES = 4


class UserCode(Kind):
    applied_settings: Mapping[str, Collection[object] | None] = {
        **dict.fromkeys(("compile", "dtype", "cache", "mode", "autocast", "compile_options"), ANY),
        "layout": ("native", "nchw"),
    }

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        entries = targets.per_backend(written.target, written.kind, written.args)
        return written.model_copy(update={"target": entries})

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        return ["layout"] if has_images(definition) else []

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if backend.name not in targets.entries(definition):
            listed = ",".join(targets.entries(definition))
            return f"`{definition.kind}` has no entry for {backend.name}; add one, or use backend={listed}"
        if "eager" not in backend.compile:
            return f"{backend.name} runs whole graphs and no Python code; save the model and use `file`"
        return calling.refusal(definition, settings) or resetting.refusal(definition, settings)

    def work(self, definition: Definition, settings: Settings) -> Work:
        leading = next((spec.shape[0] for spec in definition.inputs.values() if spec.shape), None)
        return Work(items=settings.batch_size or leading)

    def files(self, definition: Definition) -> dict[str, bool]:
        code = {file: True for target in self.named(definition) for file in sources.local_files(target)}
        return code | calling.files(definition)

    def named(self, definition: Definition) -> list[str]:
        """Every target in the definition."""
        return [
            *(name for each in targets.entries(definition).values() for name in _named_by(each)),
            *resetting.named(definition),
        ]

    def code(self, definition: Definition) -> list[str]:
        return [*UserCode.named(self, definition), *calling.named(definition)]

    def modules(self, definition: Definition, backend: Backend) -> Collection[str]:
        if not (entry := targets.entries(definition).get(backend.name)):
            return ()
        # A file of kernels may import each framework inside its own function.
        others = {name for each in backends.loadable() if each is not backend for name in each.modules}
        named = [*_named_by(entry), *resetting.named(definition), *calling.named(definition)]
        return {name for always, maybe in map(sources.imported, named) for name in always | (maybe - others)}

    def identity(self, definition: Definition) -> object:
        entries = targets.entries(definition).items()
        code = {name: [targets.without_folders(entry["call"]), entry["args"]] for name, entry in entries}
        return code | calling.identity(definition) | resetting.identity(definition)

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        return self.job_of(targets.entries(definition)[workspace.settings.backend], definition, workspace)

    def job_of(self, entry: targets.Entry, definition: Definition, workspace: Workspace) -> Job:
        code = sources.located(entry["call"], definition.args | entry["args"], workspace)
        # Otherwise every interpreter would run the working directory's copy, and all would seem alike.
        code = replace(code, prefers_installed=workspace.compares_interpreters and not workspace.checkout)
        code = replace(code, may_not_import=bool(workspace.settings.install or workspace.settings.rev))
        keep_weights = definition.options.get("keep_weights", False)
        dtypes, how = definition.dtypes(workspace.settings), calling.of(definition, workspace)
        if isinstance(reset := resetting.of(definition, workspace), Code):
            reset = replace(reset, prefers_installed=code.prefers_installed)
        spec = CodeSpec(code, dtypes, keep_weights, how, is_model=self.key == "factory", reset=reset)
        return workspace.job(self.key, spec=spec, preload=self.preload(definition, entry["call"], workspace))

    def preload(self, definition: Definition, target: str, workspace: Workspace) -> tuple[str, ...]:
        """The heavy libraries that the target imports, and the plugin's parts that its mode needs."""
        backend = backends.backend(workspace.settings.backend)
        # A file of kernels for several backends imports them all.
        wanted = slow_imports(target, map(backends.backend, targets.entries(definition)), workspace)
        libraries = [] if workspace.interpreter else [n for n in wanted if n not in backend.modules]
        return (
            *libraries,
            *(part_to_preload("training", workspace) if workspace.settings.mode == "train" else ()),
        )


def _named_by(entry: targets.Entry) -> list[str]:
    return [entry["call"], *nested(entry["args"])]


def slow_imports(target: str, frameworks: Iterable[Backend], workspace: Workspace) -> list[str]:
    """The libraries and these frameworks, as far as the target imports them and a server may."""
    safe = set(SAFE_TO_PRELOAD)
    if workspace.settings.device == "cpu":
        safe.update(backend.modules[0] for backend in frameworks if backend.modules)
    libraries = sources.of_target(target, workspace).libraries
    imported = {library.partition(".")[0] for library in libraries}
    # SciPy loads its parts on demand. Only for a live callable are these names sure to be modules.
    parts = {".".join(name.split(".")[:2]) for name in libraries if name.startswith("scipy.")}
    # A missing one is left to the worker, whose error shows the line that imports it.
    found = [name for name in sorted(imported & safe) if importlib.util.find_spec(name)]
    return [*found, *(sorted(parts) if live.is_live(target) else ())]


def has_images(definition: Definition) -> bool:
    return any(len(spec.shape) == IMAGE_AXES for spec in definition.inputs.values())


def part_to_preload(name: str, workspace: Workspace) -> tuple[str, ...]:
    """The module of one of the plugin's parts, if it has it. On a GPU the plugin decides what is safe."""
    backend = backends.backend(workspace.settings.backend)
    wanted = workspace.settings.device == "cpu" and backend.has_part(name)
    return (f"{type(backend).__module__}.{name}",) if wanted else ()
