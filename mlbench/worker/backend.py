"""A plugin's description of its framework. It does not import the framework."""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Any, Collection, Mapping

from mlbench.settings import Settings
from mlbench.worker.job import Job
from mlbench.worker.outcomes import Unsupported

if TYPE_CHECKING:
    from mlbench.worker.runtime import Runtime


class Backend:
    """An instance of a subclass is what the `mlbench.backends` entry point names.

    The controller loads it, so its module must not import the framework.
    """

    name: str
    # Other spellings that users may type, in lower case.
    aliases: tuple[str, ...] = ()
    # The framework's modules, the main one first. Importing them must start no runtime.
    modules: tuple[str, ...] = ()
    # Its Runtime subclass, as "module:Class". Only a worker imports it.
    runtime_class: str | None = None
    # What `pip install` takes to get them.
    packages: tuple[str, ...] = ()
    # The oldest release that it supports, as the `__version__` of the first of `modules`. A case that an
    # older one cannot run is `unsupported`.
    oldest: str | None = None
    # What releases need and do not declare, as in {"old<2": "numpy<2"}. `install` adds it.
    undeclared: Mapping[str, str] = {}
    # The supported values of `compile`. `auto` means the first.
    compile: tuple[str, ...] = ("eager",)
    modes: tuple[str, ...] = ("infer",)
    devices: tuple[str, ...] = ("cpu",)
    # The values of `optimizer` that it trains with. Never add to this default: an older trainer may take a
    # name that it does not know for another.
    optimizers: tuple[str, ...] = ("sgd", "momentum", "adam", "rmsprop", "adadelta")
    # The supported operators. None means all.
    operators: Collection[str] | None = None
    # The settings that its runtime applies, or raises Unsupported for. A case that sets any other is refused.
    # Never add to this default: a backend must not claim a setting that is newer than it is.
    applied_settings: tuple[str, ...] = (
        *("compile", "dtype", "tf32", "device", "threads", "layout", "view", "rnn_impl"),
        *("shards", "batches_per_step", "cache", "mode"),
    )
    # The older way to add to `applied_settings`.
    special: tuple[str, ...] = ()
    # Settings of its own, as dataclasses of `setting` fields. The field `b` of a class `A` is the key `a.b`,
    # which `Settings.group(A)` reads. The files in the package's `conf/a/` are presets for `a=`.
    setting_groups: tuple[type, ...] = ()
    # Its KERAS_BACKEND name, if Keras runs on it.
    keras: str | None = None
    # The further modules that its part `llm` needs. They are imported before the fork.
    llm_modules: tuple[str, ...] = ()
    # False where a process that has imported the framework cannot be forked.
    forks: bool = True
    # A warning that `mlbench doctor` prints, whether or not it is installed.
    caveat: str | None = None

    def start(self, job: Job) -> Runtime:
        """In the worker: import the plugin's runtime and apply the job's settings."""
        if self.runtime_class is None:
            raise NotImplementedError
        module, _, name = self.runtime_class.partition(":")
        return getattr(importlib.import_module(module), name)(self, job)

    def environment(self, job: Job) -> dict[str, str]:
        """Variables to set before the framework is imported. Each distinct set costs one more import."""
        return {}

    def preload(self, job: Job) -> tuple[str, ...]:
        """Modules to import before the fork. Any other is imported again by every process."""
        return (*self.modules, self.runtime_class.partition(":")[0]) if self.runtime_class else self.modules

    def stage(self, job: Job) -> None:
        """In the controller: write what the worker will need, such as an exported model, to `job.folder`."""

    def missing(self, python: str, problem: str) -> str:
        """The reason given when importing the framework fails with `problem`."""
        return f"{problem}. Install it with: {python} -m pip install {' '.join(self.packages)}"

    def refusal(self, settings: Settings) -> str | None:
        """Why the backend cannot run with these settings, if that is known without trying."""
        offers = [
            ("compile", settings.compile, self.compile),
            ("mode", settings.mode, self.modes),
            ("device", settings.device.partition(":")[0], self.devices),
        ]
        if "train" in self.modes:
            offers.append(("optimizer", settings.optimizer, self.optimizers))
        for key, value, offered in offers:
            if value not in offered:
                return f"{self.name} has no {key}={value}; use {key}={' or '.join(offered)}"
        # This overrides any framework's TF32 switch, which would still read back as on.
        override = settings.variables.get("NVIDIA_TF32_OVERRIDE", os.environ.get("NVIDIA_TF32_OVERRIDE"))
        if settings.tf32 and settings.device != "cpu" and override == "0":
            return "NVIDIA_TF32_OVERRIDE=0 turns TF32 off; unset it or use tf32=false"
        return None

    def llm_refusal(self, settings: Settings) -> str | None:
        """What `refusal` adds for a language model."""
        return None

    def has_part(self, part: str) -> bool:
        """Whether the plugin's package has the optional module `part`, such as `training`."""
        package = importlib.import_module(type(self).__module__)
        return hasattr(package, "__path__") and bool(importlib.util.find_spec(f"{package.__name__}.{part}"))

    def part(self, part: str) -> Any:
        """Import one of the plugin's optional modules. `mlbench.worker.parts` says what each holds."""
        if not self.has_part(part):
            raise Unsupported(f"the {self.name} backend has no support for {part}; use another backend")
        return importlib.import_module(f"{type(self).__module__}.{part}")
