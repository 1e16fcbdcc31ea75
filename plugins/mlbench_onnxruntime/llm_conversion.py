"""Converting a language model with onnxruntime-genai's model builder."""

from __future__ import annotations

import math
import os

from mlbench.worker import Unsupported
from mlbench.worker.parts.llm import Checkpoint
from mlbench.worker.parts.llm_conversion import Converted
from mlbench_onnxruntime.runtime import OrtRuntime

PACKAGES = ("onnxruntime-genai", "onnxruntime", "onnx-ir")
NAME = "model.onnx"
# For each `quantize`: the builder's precision, and its further options.
RECIPES = {
    "none": ("fp32", ()),
    "int8": ("int8", ()),
    "int4": ("int4", ("algo_config=rtn_last",)),
}
OPTIONS = (
    # Like the other runtimes, it is to compute only the last position's logits of a prompt.
    "prune_lm_head=true",
    "hf_token=false",
)
# These look up rows of their constants: embeddings, and the angles of positions.
LOOKUPS = ("Gather", "GatherBlockQuantized", "GroupQueryAttention", "RotaryEmbedding", "Reshape")


def convert(runtime: OrtRuntime, model: Checkpoint, folder: str) -> Converted:
    from onnxruntime_genai.models import builder

    precision, recipe = RECIPES[runtime.settings.quantize]
    common = (None, model.folder, folder, precision, "cpu", os.path.join(runtime.job.folder, "builder"))
    written = [*recipe, *OPTIONS, f"hf_remote={model.trust_remote_code}"]
    options = builder.parse_extra_options(*common, written)
    architecture = options["hf_details"]["hf_config"].architectures[0]
    try:
        builder.create_model(*common, **options)
    except NotImplementedError as error:
        cause = "" if model.folder in str(error) else f" ({error})"
        raise Unsupported(
            f"onnxruntime-genai's builder lacks this {architecture}{cause}; use backend=torch"
        ) from error
    method = ", ".join(("onnxruntime-genai's builder", precision, *recipe))
    return Converted(NAME, method, _weight_bytes(os.path.join(folder, NAME)))


def _weight_bytes(path: str) -> int:
    import onnx_ir

    constants = onnx_ir.load(path).graph.initializers.values()
    read = (each for each in constants if any(use.node.op_type not in LOOKUPS for use in each.uses()))
    return math.ceil(sum(each.const_value.nbytes for each in read))
