"""What the kinds have in common whose model is named by a Hugging Face id or by a folder."""

import importlib.util
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid
from mlbench.kinds.base import Kind
from mlbench.kinds.hub import download
from mlbench.worker import Failure, Unavailable


class Repository(Kind):
    """Its options have `files` for a folder, and after `downloaded` a `folder` for an id."""

    fetches = True
    # The patterns of the files that it needs besides weights and code.
    small_files: tuple[str, ...] = download.CONFIGS

    def located(self, written: Definition, options: dict[str, Any]) -> Definition:
        """The definition with these further `options`, and with its name and `revision` validated."""
        name, revision = written.name.strip(), written.options.get("revision")
        if revision is not None and not isinstance(revision, str):
            raise Invalid("revision", f"expected a commit, branch or tag in quotes, not {revision!r}")
        if (folder := Path(name).expanduser()).is_dir():
            if revision:
                raise Invalid(
                    "revision", f"{name} is a local folder, which has no revisions; remove `revision`"
                )
            files = (*download.matching(folder, self._patterns(options)), *download.weights(folder))
            options = options | {"files": list(map(str, files))}
        return written.model_copy(
            update={"target": name, "options": options | ({"revision": revision} if revision else {})}
        )

    def _patterns(self, options: Mapping[str, Any]) -> tuple[str, ...]:
        return (*self.small_files, *(download.CODE if "trust_remote_code" in options else ()))

    def files(self, definition: Definition) -> dict[str, bool]:
        return {file: file.endswith(".py") for file in definition.options.get("files", ())}

    def model_identity(self, definition: Definition) -> list[object]:
        name = Path(definition.name).resolve().name if "files" in definition.options else definition.name
        return [name, definition.options.get("revision")]

    def pinned(self, definition: Definition, details: Mapping[str, Any]) -> Definition:
        if "revision" not in details:
            return definition
        return with_options(definition, revision=details["revision"])

    def details(self, definition: Definition) -> dict[str, Any]:
        options = definition.options
        found = {key: options[key] for key in ("architecture", "loader") if key in options}
        return found | ({"revision": options["revision"]} if found and "folder" in options else {})

    def downloaded(self, definition: Definition, workspace: Workspace, weights: bool = True) -> Definition:
        options = definition.options
        if "files" in options:
            return definition
        if not importlib.util.find_spec("huggingface_hub"):
            install = f"{sys.executable} -m pip install transformers torch onnxscript"
            raise Unavailable(f"hub models need mlbench's extra `hub`. Install its packages with: {install}")
        request = download.Request(definition.name, options.get("revision"), self._patterns(options), weights)
        folder = workspace.call(download.snapshot, request, "huggingface_hub")
        return with_options(definition, folder=folder, revision=Path(folder).name)

    def folder(self, definition: Definition, workspace: Workspace) -> Path:
        if "folder" in definition.options:
            return Path(definition.options["folder"])
        return workspace.together({Path(file).name: file for file in definition.options["files"]})


def with_options(definition: Definition, **options: Any) -> Definition:
    return definition.model_copy(update={"options": definition.options | options})


def read_json(path: Path, name: str) -> dict[str, Any] | None:
    try:
        found = json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError as error:
        raise Failure(
            f"the {path.name} of {name} is corrupt ({error}); replace it in {path.parent}"
        ) from error
    return found if isinstance(found, dict) else None


def config(folder: Path, name: str, weights: bool = True) -> dict[str, Any]:
    """Raises Failure where the folder holds no model."""
    found = read_json(folder / download.CONFIG, name)
    if found is None or (weights and not download.weights(folder)):
        lacking = download.CONFIG if found is None else "model.safetensors or pytorch_model.bin"
        raise Failure(
            f"{name} has no {lacking}, so it is not a transformers or timm model; use `file` for an ONNX or "
            "Keras file, or `factory` for your own code"
        )
    return found
