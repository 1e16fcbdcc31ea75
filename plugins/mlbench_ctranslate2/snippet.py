"""Lines that run a case on CTranslate2."""

from __future__ import annotations

import os

from mlbench.worker.parts.snippet import LanguageModel, Writer, filled, keywords
from mlbench_ctranslate2 import generator_options


class CTranslate2Writer(Writer):
    applied_settings = (*Writer.applied_settings, "device", "quantize")

    def llm(self, model: LanguageModel) -> list[str]:
        options = keywords(generator_options(self.settings))
        search = keywords({"max_length": model.steps + 1, "include_prompt_in_result": False, "end_token": []})
        return [
            "import json",
            "import ctranslate2",
            filled("generator = ctranslate2.Generator(", [repr(model.path), *options], ")"),
            f"with open({os.path.join(model.path, 'vocabulary.json')!r}, 'rb') as file:",
            "    prompts = np.array(json.load(file), object)[inputs['prompt']].tolist()",
            filled("results = generator.generate_batch(", ["prompts", *search], ")"),
            "outputs = [each.sequences_ids[0] for each in results]",
        ]


writer = CTranslate2Writer
