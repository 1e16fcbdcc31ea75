"""`mlbench.benchmark`: live callables and arrays, as an experiment."""

import inspect
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlbench.api import pickling, running, subjects
from mlbench.api.archives import Archive
from mlbench.config.expanding.benchmarks import COMMON_KEYS
from mlbench.config.sweep import Sweep
from mlbench.core import backends, scratch
from mlbench.errors import ConfigError, mapping, unknown
from mlbench.kinds import common, registry
from mlbench.kinds.shared import live
from mlbench.results import user_files, writing
from mlbench.sweeps.execution import Assignment, describe

# Unless `measure` is given. Someone is waiting, but fewer processes would say little of the noise.
MEASURE = {"seconds": 0.1, "processes": 4}
# The keywords that may be callables and are pickled with each variant, since they may share its state.
BESIDE = ("reset", "loss")
ELSEWHERE = (
    "live callables run only in this interpreter, on this machine. Put them in a file, and name them as "
    "file.py:name in an experiment for mlbench.run"
)


def benchmark(
    callables: Mapping[str, Callable[..., Any]] | Callable[..., Any],
    inputs: Mapping[str, Any] | None = None,
    *,
    backend: str | list[str] | Mapping[str, str] | None = None,
    name: str = "benchmark",
    progress: bool = True,
    **settings: Any,
) -> Archive:
    """Check and time functions or torch modules against each other, and return the archive.

    `callables` are the variants by name, the first being the baseline. Each runs in fresh processes, on the
    `inputs` in their order: arrays, tensors, numbers, or shapes such as (8, 64). Any other keyword is a
    setting, as in threads=[1, 2] or out="folder", or a key of a benchmark, such as `reference` or `reset`.
    """
    named = _named(callables)
    if not isinstance(inputs, Mapping | None):
        raise ConfigError(f"inputs: expected a mapping, as in {{'x': array}}, not a {type(inputs).__name__}")
    for key in settings.keys() & {"python", "install", "rev", "hydra", "defaults"}:
        raise ConfigError(f"{key}: {ELSEWHERE}")
    with scratch.folder() as temporary:
        draft = Draft(temporary, named, subjects.saved(inputs or {}, temporary), settings)
        inline = running.experiment(name, draft.experiment(name, backend))
        with live.holding(draft.held):
            return running.carry_out(_begin(running.planned([], inline)), None, progress)


def _named(callables: Any) -> dict[str, Callable[..., Any]]:
    if callable(callables):
        return {getattr(callables, "__name__", type(callables).__name__).strip("<>"): callables}
    if not (isinstance(callables, Mapping) and callables):
        raise ConfigError("benchmark takes a callable, or several by name, as in {'old': f, 'new': g}")
    for name, each in callables.items():
        if not (isinstance(name, str) and name.strip()) or "${" in name:
            raise ConfigError(f"the name of a callable must be text without ${{, as in 'old', not {name!r}")
        if not callable(each):
            raise ConfigError(
                f"{name} is a {type(each).__name__}; pass the function itself, without calling it"
            )
    return dict(callables)


class Draft:
    """The experiment of one call, and the pickles that its targets stand for."""

    def __init__(
        self, folder: Path, callables: dict[str, Any], inputs: subjects.Inputs, keywords: dict[str, Any]
    ) -> None:
        self.folder, self.callables, self.inputs = folder, callables, inputs
        self.held: dict[str, live.Held] = {}
        self.modules = {k: m for k, each in callables.items() if (m := subjects.module_of(each)) is not None}
        own = {*COMMON_KEYS, *registry.options("function"), *registry.options("factory")}
        given = {key: value for key, value in keywords.items() if value is not None}
        self.keys = {key: value for key, value in given.items() if key in own}
        self.settings = {key: value for key, value in given.items() if key not in own}
        if args := {**mapping(self.keys.get("args", {}), "args"), **inputs.numbers}:
            self.keys["args"] = args

    def experiment(self, name: str, backend: Any) -> dict[str, Any]:
        for key in self.settings.keys() & {"benchmarks", *registry.by_key()}:
            raise ConfigError(
                f"{key}: mlbench.benchmark measures only the callables that it is given. For this key, "
                "use mlbench.run"
            )
        variants = {variant: self._variant(variant) for variant in self.callables}
        chosen = self._backends(backend)
        for variant, written in variants.items():
            # On other backends a module runs as an export.
            native = ["torch"] if variant in self.modules else chosen[variant]
            written[self._kind(variant)] = dict.fromkeys(native, live.target("call", variant))
        entry = {**self._shared(), "variants": variants}
        return {**self._settings(chosen), "benchmarks": {name: entry}}

    def _kind(self, variant: str) -> str:
        return "factory" if variant in self.modules else "function" if self.inputs.written else "micro"

    def _variant(self, variant: str) -> dict[str, Any]:
        kind, function = self._kind(variant), self.callables[variant]
        self._require_parameters(variant)
        beside = {key: self.keys[key] for key in BESIDE if callable(self.keys.get(key))}
        written: dict[str, Any] = self._hold(variant, {"call": function, **beside})
        target, caveats = written.pop("call"), {}
        if self.inputs.rearranged:
            caveats["rearranged"] = (
                f"the input {self.inputs.rearranged[0]} is not in C order, and is timed as a copy that is; "
                "to time a view, take it inside the function"
            )
        code = self.held[target].code
        code = replace(code, is_made=kind != "function", caveats=code.caveats | caveats)
        self.held[target] = replace(self.held[target], code=code)
        return written | (
            {"keep_weights": True} if kind == "factory" and "keep_weights" not in self.keys else {}
        )

    def _require_parameters(self, variant: str) -> None:
        """A worker would find these two mistakes as well, and word them less clearly."""
        function, args, arrays = self.callables[variant], self.keys.get("args", {}), self.inputs.written
        if args and variant in self.modules:
            raise ConfigError(
                f"{next(iter(args))}: the module {variant} takes tensors only. Pass this input as a tensor, "
                "or wrap the module in a lambda"
            )
        if arrays and (not args or self.keys.get("keywords")):
            return
        try:
            signature = inspect.signature(getattr(function, "forward", function))
        except (TypeError, ValueError):
            return
        try:
            (signature.bind_partial if arrays else signature.bind)(*arrays, **args)
        except TypeError:
            advice = "give its inputs, as in inputs={'x': array}"
            if args:
                advice = (
                    "it is called with the arrays first, in their order, "
                    f"and then with {', '.join(args)} by name"
                )
            raise ConfigError(f"inputs: {variant} takes {signature}; {advice}") from None

    def _hold(self, label: str, callables: Mapping[str, Any]) -> dict[str, str]:
        """The target of each role."""
        sent = pickling.send(label, callables, self.folder / f"{len(self.held)}.pickle")
        self.held |= {live.target(role, label): held for role, held in sent.items()}
        return {role: live.target(role, label) for role in sent}

    def _shared(self) -> dict[str, Any]:
        keys = {key: value for key, value in self.keys.items() if not (key in BESIDE and callable(value))}
        kinds = set(map(self._kind, self.callables))
        for key in self.keys.keys() - {
            *COMMON_KEYS,
            *(each for kind in kinds for each in registry.options(kind)),
        }:
            what = (
                "a torch module"
                if self.modules
                else "a function"
                if self.inputs.written
                else "a call without `inputs`"
            )
            raise ConfigError(f"{key}: it does not apply to {what}. Leave it out")
        if callable(reference := keys.get("reference")):
            keys |= self._hold("reference", {"reference": reference})
        if isinstance(quality := keys.get("quality"), Mapping) and callable(metric := quality.get("metric")):
            keys["quality"] = {**quality, **self._hold("metric", {"metric": metric})}
        return keys | ({"inputs": self.inputs.written} if self.inputs.written or self.modules else {})

    def _backends(self, backend: Any) -> dict[str, list[str]]:
        """Those of each variant."""
        if backend is None:
            used = {each: self.held[live.target("call", each)] for each in self.callables}
            backend = subjects.backend(self.inputs, used)
        if not isinstance(backend, Mapping):
            backend = dict.fromkeys(self.callables, backend)
        if backend.keys() != self.callables.keys():
            raise ConfigError(f"backend: a mapping needs an entry for each of {', '.join(self.callables)}")
        return {variant: _backend_names(backend[variant]) for variant in self.callables}

    def _settings(self, chosen: Mapping[str, list[str]]) -> dict[str, Any]:
        settings, matrix = dict(self.settings), self.settings.get("matrix", {})
        if not isinstance(matrix, Mapping):
            raise ConfigError(
                f"matrix: expected names and their values, as in {{'n': [8, 64]}}, not {matrix!r}"
            )
        settings |= subjects.implied(self.inputs, self.modules, [*settings, *matrix])
        settings["backend"] = every = list(dict.fromkeys(each for own in chosen.values() for each in own))
        if others := [
            {"variant": k, "backend": b} for k, own in chosen.items() for b in every if b not in own
        ]:
            settings["matrix"] = {**matrix, "exclude": [*others, *matrix.get("exclude", [])]}
        settings.setdefault("measure", MEASURE)
        if "jax" in every and "jax" in sys.modules and sys.modules["jax"].config.jax_enable_x64:
            # Without it, the float64 arrays that a callable holds would arrive as float32.
            settings["hydra"] = {"job": {"env_set": {"JAX_ENABLE_X64": "1"}}}
        return settings


def _backend_names(written: Any) -> list[str]:
    names = []
    for word in written if isinstance(written, list | tuple) and written else [written]:
        if (name := backends.by_alias(str(word))) is None:
            raise ConfigError(f"backend: {unknown('backend', word, backends.registered())}")
        names.append(name)
    return names


def _begin(sweep: Sweep) -> Assignment:
    """An archive that cannot be run again gets no copies of files, and no command."""
    # The user's own conf/mlbench.yaml may ask for any of these.
    if sweep.launcher or any(case.interpreter or case.origin for case in sweep.plan.cases):
        raise ConfigError(f"python, install, rev and launchers do not apply: {ELSEWHERE}")
    files = {
        file: Path(file).absolute() for case in sweep.plan.cases for file in common.files(case.definition)
    }
    folder = writing.create(sweep.out, sweep.plan, describe(sweep.plan, []), {})
    comparisons = [(comparison, 1) for comparison in sweep.plan.comparisons]
    return Assignment(folder, comparisons, user_files.Locator(files, Path(os.getcwd())))
