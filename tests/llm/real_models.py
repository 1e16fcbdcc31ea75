"""`make llm`: the KL divergence of real models, quantised and broken, beside the default budgets.

It prints the table of docs/reference/language-models.md, and fails if a float32 contender is not `ok`.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from scipy.special import log_softmax

from tests import harness
from tests.llm import faults
from tests.llm.common import RUNTIMES, llm, on

MODELS = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "openai-community/gpt2",
)
WORKLOAD = {"phase": "decode", "batch_size": 8}


def row(model, name, found, exact):
    """The mean over all steps, and the worst row, which is what a batch of 1 may meet."""
    if not found.evidence:
        return
    mine, right = (log_softmax(each.evidence["out.0"].astype(np.float64), -1) for each in (found, exact))
    kl = (np.exp(right) * (right - mine)).sum(-1)
    top1 = np.mean(mine.argmax(-1) == right.argmax(-1))
    figures = f"{kl.mean():.2g} | {kl.mean(1).max():.2g} | {top1:.0%} | {found.status}"
    print(f"| {model.rpartition('/')[2]} | {name} | {figures} |", flush=True)


def with_other_base(model, folder):
    saved = snapshot_download(model, allow_patterns=["config.json", "tokenizer*", "model.safetensors"])
    shutil.copytree(saved, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"rope_theta": 10_000}))
    return llm(folder, 128, 32)


def main():
    failed = []
    for model in sys.argv[1:] or MODELS:
        written = llm(model, 128, 32)
        exact = harness.check_together(written, on(*RUNTIMES, **WORKLOAD), fresh=True)
        failed += [f"{model}: {each.reason}" for each in exact if each.status not in ("ok", "unsupported")]
        lossy = [each for level in ("int8", "int4") for each in on(*RUNTIMES[1:], quantize=level, **WORKLOAD)]
        # On a CPU without bfloat16, GPT-2's form of matrix product would run into the timeout.
        lossy += [] if "gpt2" in model else on("torch", dtype="bfloat16", **WORKLOAD)
        for each, found in zip(lossy, harness.check_together(written, lossy, fresh=True), strict=True):
            row(model, f"{each['backend']} {each.get('quantize') or each['dtype']}", found, exact[0])
        with faults.injected("tests.llm.faults:positions_off_by_one"):
            found = harness.check(written, "openvino", fresh=True, **WORKLOAD)
        row(model, "positions off by one", found, exact[0])
        if "gpt2" not in model:
            with tempfile.TemporaryDirectory() as folder:
                variants = {"right": written, "wrong": with_other_base(model, Path(folder))}
                (found,) = harness.check_together(
                    variants, on("torch", variant="wrong", **WORKLOAD), fresh=True
                )
            row(model, "a tenth of the rotary base", found, exact[0])
    harness.close()
    sys.exit("\n".join(failed) or 0)


if __name__ == "__main__":
    main()
