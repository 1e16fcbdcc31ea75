"""Converting a language model with CTranslate2's converter."""

from __future__ import annotations

from typing import Any

from mlbench.worker import Unsupported
from mlbench.worker.parts.llm import Checkpoint
from mlbench.worker.parts.llm_conversion import Converted
from mlbench_ctranslate2.runtime import CTranslate2Runtime

PACKAGES = ("ctranslate2",)


def convert(runtime: CTranslate2Runtime, model: Checkpoint, folder: str) -> Converted:
    from ctranslate2.converters import TransformersConverter

    specs = []

    class Converter(TransformersConverter):
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            # In the dtype of its files, whatever the converter works out from the weights would be rounded.
            return super().load_model(model_class, name, **{**options, "dtype": "float32"})

        def _load(self) -> Any:
            spec = super()._load()
            # For some architectures it refuses a tokenizer with more or fewer tokens than the model has.
            size, words = spec.get_vocabulary_size(), spec._vocabulary
            spec.register_vocabulary([*words[:size], *(f"<unused {i}>" for i in range(len(words), size))])
            specs.append(spec)
            return spec

    converter = Converter(model.folder, trust_remote_code=model.trust_remote_code)
    try:
        converter.convert(folder, quantization=runtime.compute_type, force=True)
    except (NotImplementedError, ValueError) as error:
        cause, listed, _ = str(error).partition(" (supported configurations")
        if isinstance(error, ValueError) and not listed:
            raise
        raise Unsupported(
            f"ctranslate2's converter lacks this architecture, so use backend=torch: {cause}"
        ) from error
    method = f"ctranslate2's TransformersConverter, {runtime.compute_type}"
    return Converted("model.bin", method, _weight_bytes(specs[0].variables()))


def _weight_bytes(variables: dict[str, Any]) -> int:
    """A variable that is text names another with the same values."""
    read = (each for name, each in variables.items() if "embeddings" not in name and "encodings" not in name)
    return sum((variables[each] if isinstance(each, str) else each).num_bytes() for each in read)
