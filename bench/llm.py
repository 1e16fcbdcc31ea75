"""Language models: each runtime's tokens a second beside a loop on its own generation API."""

import os
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from bench import native
from bench.common import Row
from bench.contenders import staged
from mlbench.results import statistics

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The pace of decoding varies more from process to process, with where its weights lie in memory.
PROCESSES = {"prefill": 8, "decode": 20}
# These need other versions of transformers and OpenVINO, so both sides run in an environment of their own.
PEER = ("optimum-intel==2.4.0", "openvino-genai==2026.4.1.0")
CONTENDERS = {
    "torch": [],
    "onnxruntime": [],
    "openvino": ["python=peer/bin/python"],
    "ctranslate2": [],
}


def rows() -> Iterator[Row]:
    os.environ |= {
        "MLBENCH_CACHE": str(Path("cache").absolute()),
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    _convert()
    for backend, more in CONTENDERS.items():
        yield from beside_loops(backend, *more)


def _convert() -> None:
    torch, tools = "torch==" + version("torch").partition("+")[0], Path(sys.executable).parent
    builder = "onnxruntime_genai.models.builder"
    for command in (
        f"{sys.executable} -m venv peer",
        f"peer/bin/pip install --quiet {torch} {' '.join(PEER)}",
        # The one that comes with them need not suit this torch, and then transformers does not import.
        "peer/bin/pip uninstall --quiet --yes torchvision",
        f"peer/bin/optimum-cli export openvino --model {MODEL} --weight-format fp32 openvino",
        f"{tools}/ct2-transformers-converter --model {MODEL} --quantization float32 --output_dir ctranslate2",
        f"{sys.executable} -m {builder} -m {MODEL} -p fp32 -e cpu -o onnxruntime "
        "--extra_options hf_token=false prune_lm_head=true",
    ):
        subprocess.run(command.split(), check=True, capture_output=True)


def beside_loops(backend: str, *overrides: str) -> Iterator[Row]:
    with staged(
        "+experiment=llm_small", f"backend={backend}", "measure.min_slices=4", *overrides
    ) as contenders:
        for comparison, ours in contenders:
            settings, definition = ours.case.settings, ours.case.definition
            folder = MODEL if settings.backend == "torch" else str(Path(settings.backend).absolute())
            prompt, new_tokens = definition.inputs["prompt"].value, definition.args["new_tokens"]
            arguments = [settings.phase, new_tokens, folder, prompt, settings.compile == "jit"]
            hand = native.against(
                comparison.model_copy(update={"benchmark": "llm"}), ours, arguments, PROCESSES[settings.phase]
            )
            ratio = statistics.ratio(hand.samples, ours.samples)
            tokens = len(prompt) if settings.phase == "prefill" else 1
            yield Row(
                f"tokens a second over those of its own generation API: {settings.phase} on {backend}",
                f"{ratio.value:.3f} ±{ratio.margin():.1%}",
                f"{tokens / statistics.seconds(hand.samples).value:.3g} tokens/s",
                "5%",
                abs(ratio.value - 1) <= 0.05,
            )
