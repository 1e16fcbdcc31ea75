"""Running a runtime's converter, in a worker. Each function is for `Session.apply`."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from pathlib import Path

from mlbench.kinds.llm.source import has_tokenizer
from mlbench.worker import Runtime, building, errors, parts
from mlbench.worker.parts.llm import Checkpoint
from mlbench.worker.parts.llm_conversion import Converted, LlmConversionPart


def recipe(runtime: Runtime, _: None) -> dict[str, str]:
    part = parts.load(runtime.backend, LlmConversionPart)
    return building.tools(part, [*part.PACKAGES, "torch", "transformers"])


def convert(runtime: Runtime, model: Checkpoint) -> tuple[str, Converted]:
    part, folder = parts.load(runtime.backend, LlmConversionPart), building.new_folder(runtime)
    with errors.needing_packages():
        if not has_tokenizer(model.folder):
            model = _with_tokenizer(model, Path(runtime.job.folder, "model"))
        return folder, part.convert(runtime, model, folder)


def _with_tokenizer(model: Checkpoint, folder: Path) -> Checkpoint:
    """Converters insist on one. This one's words are the ids, as in `7`."""
    import tokenizers
    import transformers

    config = transformers.AutoConfig.from_pretrained(model.folder, trust_remote_code=model.trust_remote_code)
    words = {str(index): index for index in range(config.get_text_config().vocab_size)}
    folder.mkdir()
    for file in Path(model.folder).iterdir():
        if not file.name.startswith("tokenizer"):
            os.symlink(file.absolute(), folder / file.name)
    tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "0")).save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"}
    settings.update(dict.fromkeys(("bos_token", "eos_token", "unk_token"), "0"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8")
    return replace(model, folder=str(folder))
