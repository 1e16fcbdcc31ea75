"""Getting a model's files with Hugging Face's own client, in a worker."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlbench.worker import Failure, Unavailable, errors

CONFIG = "config.json"
CONFIGS = (CONFIG, "preprocessor_config.json")
# A repository often has its weights in several formats. The second is fetched only without the first.
SAFETENSORS = ("model.safetensors", "model.safetensors.index.json", "model-*.safetensors")
CHECKPOINTS = ("pytorch_model.bin", "pytorch_model.bin.index.json", "pytorch_model-*.bin")
CODE = ("*.py",)


@dataclass(frozen=True)
class Request:
    name: str
    revision: str | None
    # Of the files to get besides the weights.
    patterns: Sequence[str]
    with_weights: bool


def matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted(file for pattern in patterns for file in folder.glob(pattern))


def weights(folder: Path) -> list[Path]:
    return matching(folder, SAFETENSORS) or matching(folder, CHECKPOINTS)


def snapshot(request: Request) -> str:
    """The folder in the client's cache, whose name is the commit."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    name, patterns = request.name, [*request.patterns, *(SAFETENSORS if request.with_weights else ())]
    try:
        folder = snapshot_download(name, revision=request.revision, allow_patterns=patterns)
        if request.with_weights and not weights(Path(folder)):
            folder = snapshot_download(name, revision=os.path.basename(folder), allow_patterns=CHECKPOINTS)
    except HFValidationError as error:
        raise Failure(
            f"{name} is neither an existing folder nor a Hugging Face id such as microsoft/resnet-50"
        ) from error
    except Exception as error:
        raise _explained(request, error) from error
    return folder


def _explained(request: Request, error: BaseException) -> Failure:
    from huggingface_hub import constants
    from huggingface_hub.errors import RevisionNotFoundError

    name, cause = request.name, error.__cause__ or error
    if isinstance(error, RevisionNotFoundError):
        return Failure(f"{name} has no revision {request.revision}; give a commit, branch or tag that it has")
    name += f" at the revision {request.revision}" if request.revision else ""
    answers = (getattr(each, "response", None) for each in (error, cause))
    status = next((each.status_code for each in answers if each is not None), None)
    if status in (401, 403, 404):
        return Failure(
            f"the hub has no model {name} that you may read (HTTP {status}), and there is no such folder "
            "here. Check its spelling; for a private or gated one, run: hf auth login"
        )
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return Failure(
            f"cannot write {name} to the cache in {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Make room there, or set HF_HUB_CACHE to another folder"
        )
    return Unavailable(
        f"{name} is not in the cache, and the hub cannot be reached ({errors.summary(cause)}). Check the "
        "network and HF_HUB_OFFLINE, or name a local folder"
    )
