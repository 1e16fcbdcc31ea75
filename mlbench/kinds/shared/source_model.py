"""The kinds whose model can be exported, so that it also runs on the runtimes that take ONNX files."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlbench.checking.references import source
from mlbench.checking.references.source import Source
from mlbench.core import backends, builds, given
from mlbench.core.plan import Definition
from mlbench.core.workspace import SavedArray, Workspace
from mlbench.kinds.base import Kind
from mlbench.kinds.shared import live, onnx_jobs
from mlbench.worker import Backend, Failure, Job, Settings, building, parts
from mlbench.worker.parts.onnx_file import OnnxFile, OnnxFilePart

# Keras runs on it too, so one exporter serves every source.
SOURCE = "torch"
# The most that an export may use. A runtime's older releases load less, and CUDA kernels lag behind.
OPSET, OLDER_OPSET = 23, 20


class SourceModel(Kind):
    """A subclass supplies `native_job`."""

    def native_job(self, definition: Definition, workspace: Workspace) -> Job:
        """The job that runs the model itself, in the framework that the workspace's settings name."""
        raise NotImplementedError

    def is_exported(self, definition: Definition, backend: Backend) -> bool:
        return parts.has(backend, OnnxFilePart)

    def is_offered(self, definition: Definition, backend: Backend) -> bool:
        return not self.is_exported(definition, backend)

    def export_refusal(self, settings: Settings) -> str | None:
        if settings.layout == "nhwc" or settings.loop == "keras":
            key = "layout" if settings.layout == "nhwc" else "loop"
            return f"{key}={getattr(settings, key)} does not apply to an ONNX export; leave it at its default"
        return None

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        if not self.is_exported(definition, backends.backend(workspace.settings.backend)):
            return self.native_job(definition, workspace)
        original = self._source(definition).exact(workspace)
        build = self._export(definition, workspace, original)
        dtype, is_random = workspace.settings.dtype, source.is_random(original)
        model = OnnxFile(
            str(build.folder / building.EXPORT),
            definition.dtypes(workspace.settings),
            axes={},
            dtype=dtype,
            has_float16=dtype == "float16",
            random=is_random,
            outputs=original.names,
            peers=original.peers,
        )
        workspace.findings.built(build, building.EXPORT)
        workspace.findings.imports = original.imports
        return onnx_jobs.job(self, definition, workspace, model)

    def needs_source(self, definition: Definition, settings: Settings) -> bool:
        return super().needs_source(definition, settings) or self.is_exported(
            definition, backends.backend(settings.backend)
        )

    def source(self, definition: Definition, settings: Settings) -> Source | None:
        return self._source(definition) if settings.mode in ("infer", "eval") else None

    def _source(self, definition: Definition) -> Source:
        return Source(functools.partial(self._ask, definition, building.evaluate, None))

    def full_precision(self, definition: Definition, settings: Settings) -> str:
        return "float64" if settings.dtype == "float64" else "float32"

    def _ask(
        self, definition: Definition, function: Any, request: Any, workspace: Workspace, dtype: str | None
    ) -> Any:
        """Call one of `building`'s functions on the model."""
        beside = self.beside(definition, workspace, dtype)
        return beside.apply(function, self.native_job(definition, beside), request)

    def beside(self, definition: Definition, workspace: Workspace, dtype: str | None) -> Workspace:
        """The workspace in which the model runs eagerly, in `dtype` or else in full precision."""
        asked = workspace.settings
        is_native = asked.backend == SOURCE
        settings = Settings(
            SOURCE,
            dtype=dtype or self.full_precision(definition, asked),  # type: ignore[arg-type]
            device=asked.device if is_native else "cpu",
            # It may change what the user's code does.
            env=asked.env if self.runs_users_code else None,
            **{key: getattr(asked, key) for key in ("mode", "batch_size", "seed", "env_set")},
        )
        # Several interpreters are held against one source, which is this one's wherever it can be.
        own = (is_native and not workspace.compares_interpreters) or not backends.installed(SOURCE)
        return replace(
            workspace,
            settings=settings,
            interpreter=workspace.interpreter if own else None,
            arrays=self._inputs(definition, workspace),
            compares_interpreters=False,
        )

    def _inputs(self, definition: Definition, workspace: Workspace) -> dict[str, SavedArray]:
        """Another variant may have another name for its one input, or lack a constant one such as a mask."""
        if len(definition.inputs) == len(workspace.arrays) == 1:
            return dict(zip(definition.inputs, workspace.arrays.values(), strict=True))
        found = {}
        for number, (name, spec) in enumerate(definition.inputs.items()):
            if name in workspace.arrays:
                found[name] = workspace.arrays[name]
            elif spec.value is not None:
                path = workspace.folder / f"constant{number}.npy"
                np.save(path, given.load(name, spec))
                found[name] = SavedArray(str(path), "", 0)
        return found

    def _export(
        self, definition: Definition, workspace: Workspace, original: building.Evaluated
    ) -> builds.Build:
        settings = workspace.settings
        is_current = settings.device == "cpu" and not (
            workspace.interpreter or workspace.compares_interpreters
        )
        request = building.ToExport(original.names, OPSET if is_current else OLDER_OPSET)

        def make() -> tuple[Path, dict[str, Any]]:
            try:
                folder, method = self._ask(definition, building.export, request, workspace, settings.dtype)
            except Failure as failure:
                raise type(failure)(f"the export to ONNX failed: {failure}") from failure
            return Path(folder), {"method": method}

        recipe = [
            self.identity(definition),
            definition.args,
            [
                [name, definition.inputs[name].shape, dtype]
                for name, dtype in definition.dtypes(settings).items()
            ],
            [settings.mode, settings.dtype, request.newest_opset, self.runs_users_code and settings.env],
            [builds.digest(workspace.code(file)) for file in self.files(definition)]
            + [live.held(each).checksum for each in self.code(definition) if live.is_live(each)],
            {name: each["sha256"] for name, each in original.imports.items()},
            self._ask(definition, building.export_recipe, None, workspace, settings.dtype),
        ]
        if self.runs_users_code and not source.is_random(original):
            # The user's code may also depend on files that it opens, or on weights that it does not show.
            recipe.append([builds.digest(Path(file)) for file in original.files.values()])
        return builds.cached(recipe, make)
