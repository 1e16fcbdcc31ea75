"""Loading a hub model from its folder, with transformers or timm. This runs in workers."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from mlbench.worker import Failure, errors

NEEDS_TRUST = (
    "it needs the repository's own code, which mlbench does not run unasked. "
    "If you have read it and trust it, add `trust_remote_code: true`"
)


@dataclass(frozen=True)
class Model:
    folder: str
    # "transformers" or "timm".
    library: str
    # The name of a class in transformers. None is the one that the model was saved from.
    architecture: str | None = None
    trust_remote_code: bool = False


@dataclass(frozen=True)
class Description:
    """What its inputs are made from."""

    # Its class.
    architecture: str
    # The class of transformers whose `from_pretrained` gave it or the model around it, or "timm".
    loader: str
    # The names that its forward pass takes, the main one first.
    parameters: list[str]
    # Its config, with the library's defaults filled in.
    config: dict[str, Any]
    notes: dict[str, str]


def load(**model: Any) -> Any:
    """The factory of every hub benchmark."""
    return _load(Model(**model))[0]


def describe(_: object, model: Model) -> Description:
    module, loader, notes = _load(model)
    name, taken = type(module).__name__, list(inspect.signature(module.forward).parameters)
    if model.library == "timm":
        config = {"input_size": list(module.pretrained_cfg["input_size"])}
        return Description(name, loader, taken[:1], config, notes)
    main = getattr(module, "main_input_name", None)
    config = json.loads(module.config.to_json_string(use_diff=False))
    return Description(name, loader, sorted(taken, key=lambda each: each != main), config, notes)


def _load(model: Model) -> tuple[Any, str, dict[str, str]]:
    """The module, its `Description.loader`, and notes."""
    with explained(model.library, model.folder):
        return _from_timm(model) if model.library == "timm" else _from_transformers(model)


@contextlib.contextmanager
def explained(library: str, folder: str) -> Iterator[None]:
    """For a block in which the library reads a model's files."""
    try:
        with errors.needing_packages():
            yield
    except (Failure, MemoryError):
        raise
    except Exception as error:
        raise Failure(
            f"{library} cannot load the model in {folder}. If a file there is corrupt, "
            f"replace it. {errors.summary(error)}"
        ) from error


def _from_timm(model: Model) -> tuple[Any, str, dict[str, str]]:
    import timm

    return timm.create_model(f"local-dir:{model.folder}", pretrained=True), "timm", {}


def _from_transformers(model: Model) -> tuple[Any, str, dict[str, str]]:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    loader = _class(model)
    module, report = getattr(transformers, loader).from_pretrained(
        model.folder,
        dtype=torch.float32,
        local_files_only=True,
        trust_remote_code=model.trust_remote_code,
        output_loading_info=True,
    )
    for config in (module.config, module.config.get_text_config()):
        # One forward pass has no use for a key-value cache.
        if getattr(config, "use_cache", False):
            config.use_cache = False
    missing, notes = sorted(report["missing_keys"]), {}
    in_body = [key for key in missing if key.startswith(f"{module.base_model_prefix}.")]
    if module.base_model is not module and missing != in_body and not model.architecture:
        # Models for embeddings often keep the config of the model that they were made from, and not its head.
        return _from_transformers(replace(model, architecture="AutoModel"))
    if missing:
        notes["missing_weights"] = (
            f"the model's files lack {len(missing)} of its weights, such as {missing[0]}, so those were set "
            "at random. If that is not meant, choose another class with args.architecture"
        )
    takes = inspect.signature(module.forward).parameters
    if module.config.is_encoder_decoder and "decoder_input_ids" in takes:
        module = module.get_encoder()
        notes["encoder"] = "the model has an encoder and a decoder, and only the encoder is timed"
    return module, loader, notes


def _class(model: Model) -> str:
    import transformers

    with open(os.path.join(model.folder, "config.json"), "rb") as file:
        config = json.load(file)
    own_code = config.get("auto_map") or {}
    if model.architecture:
        found = getattr(transformers, model.architecture, None)
        is_model = isinstance(found, type) and issubclass(found, transformers.PreTrainedModel)
        if not (is_model or (found and model.architecture.startswith("AutoModel"))):
            raise Failure(
                f"args.architecture: transformers has no model class {model.architecture}; name one such as "
                "AutoModel"
            )
        name = model.architecture
    else:
        saved = (config.get("architectures") or ["AutoModel"])[0]
        automatic = (key for key, path in own_code.items() if str(path).endswith(f".{saved}"))
        name = next(automatic, saved) if model.trust_remote_code else saved
    is_known = config.get("model_type") in transformers.CONFIG_MAPPING and hasattr(transformers, name)
    if own_code and not (model.trust_remote_code or is_known):
        raise Failure(NEEDS_TRUST)
    return name if getattr(transformers, name, None) else "AutoModel"
