"""What the kinds that run the user's code have in common."""

import importlib.util
from collections.abc import Collection, Mapping
from typing import Any

from mlbench import backends
from mlbench.cases import Definition
from mlbench.kinds.base import Kind, Trial, Work
from mlbench.kinds.shared import sources, targets
from mlbench.worker import Backend, Job, Settings

# Slow to import, and they only define things. Any other library might start threads, which hangs a fork.
SAFE_TO_PRELOAD = ("keras", "timm", "torchvision", "scipy")
IMAGE_AXES = 4


class UserCode(Kind):
    # The values that the kind applies, of the settings that it does not apply in full.
    applied: Mapping[str, tuple[Any, ...]] = {
        "mode": ("infer", "grad", "train"),
        "layout": ("native", "nchw"),
        "view": (False,),
        "rnn_impl": (None,),
        "shards": (1,),
        "batches_per_step": (1,),
        "loop": ("step",),
    }

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        entries = targets.per_backend(written.target, written.kind, written.args)
        return written.model_copy(update={"target": entries})

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        return ["layout"] if has_images(definition) else []

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if backend.name not in definition.target:
            listed = ",".join(definition.target)
            return f"`{definition.kind}` has no entry for {backend.name}; add one, or use backend={listed}"
        if "eager" not in backend.compile:
            return f"{backend.name} runs whole graphs and no Python code; save the model and use `file`"
        for key, applied in self.applied.items():
            if getattr(settings, key) not in applied:
                value, choices = _typed(getattr(settings, key)), " or ".join(map(_typed, applied))
                return f"{definition.kind} benchmarks have no {key}={value}; use {key}={choices}"
        return None

    def work(self, definition: Definition, settings: Settings) -> Work:
        leading = next((spec.shape[0] for spec in definition.inputs.values() if spec.shape), None)
        return Work(items=settings.batch_size or leading)

    def files(self, definition: Definition) -> dict[str, bool]:
        return {file: True for target in self.named(definition) for file in sources.local_files(target)}

    def named(self, definition: Definition) -> list[str]:
        """Every target in the definition."""
        return [entry["call"] for entry in definition.target.values()]

    def identity(self, definition: Definition) -> Any:
        entries = definition.target.items()
        return {name: [targets.without_folders(entry["call"]), entry["args"]] for name, entry in entries}

    def job(self, trial: Trial) -> Job:
        definition, settings = trial.case.definition, trial.settings
        entry = definition.target[settings.backend]
        payload = {
            "code": located(entry["call"], definition.args | entry["args"], trial),
            "inputs": definition.dtypes(settings),
            **definition.options,
        }
        return trial.job(definition.kind, payload=payload, preload=self.preload(trial, entry["call"]))

    def preload(self, trial: Trial, target: str) -> tuple[str, ...]:
        """The heavy libraries that the target imports, and the plugin's parts that its mode needs."""
        backend = backends.backend(trial.settings.backend)
        safe = set(SAFE_TO_PRELOAD)
        if trial.settings.device == "cpu":
            # A file of kernels for several backends imports them all.
            frameworks = (backends.backend(name).modules for name in trial.case.definition.target)
            safe.update(modules[0] for modules in frameworks if modules)
        imported = {library.partition(".")[0] for library in _scan(target, trial).libraries}
        # A missing one is left to the worker, which shows the line that wants it.
        wanted = [name for name in sorted(imported & safe) if importlib.util.find_spec(name)]
        libraries = [] if trial.case.interpreter else [n for n in wanted if n not in backend.modules]
        return (*libraries, *parts(trial, ["training"] if trial.settings.mode == "train" else []))

    def environment(self, job: Job, backend: Backend) -> dict[str, str]:
        return {"KERAS_BACKEND": backend.keras} if backend.keras else {}


def has_images(definition: Definition) -> bool:
    return any(len(spec.shape) == IMAGE_AXES for spec in definition.inputs.values())


def parts(trial: Trial, names: list[str]) -> list[str]:
    """The modules of the plugin's parts, to preload. On a GPU a plugin decides what is safe by itself."""
    backend = backends.backend(trial.settings.backend)
    package = type(backend).__module__
    on_cpu = trial.settings.device == "cpu"
    return [f"{package}.{name}" for name in names if on_cpu and backend.has_part(name)]


def located(target: str, args: dict[str, Any], trial: Trial) -> dict[str, Any]:
    """The fields of a `loading.Code`."""
    source, name = targets.split(target)
    return {
        "source": str(trial.locate(source).absolute()) if targets.is_file(source) else source,
        "name": name,
        "args": args,
        "home": str(trial.locate(".").absolute()),
        "files": [str(file.absolute()) for file in _scan(target, trial).files],
    }


def _scan(target: str, trial: Trial) -> sources.Sources:
    source = targets.split(target)[0]
    return sources.scan(trial.locate(source) if targets.is_file(source) else source, trial.locate("."))


def _typed(value: Any) -> str:
    return "null" if value is None else str(value).lower()
