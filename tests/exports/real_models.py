"""`make hub`: real models from Hugging Face, each `ok` against its source on every runtime."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import mlbench

FAMILIES = """
benchmarks:
  roberta: {hub: FacebookAI/roberta-base}
  mpnet: {hub: sentence-transformers/all-mpnet-base-v2}
  distilbert: {hub: distilbert/distilbert-base-uncased-finetuned-sst-2-english}
  t5: {hub: google-t5/t5-small}
  gpt2: {hub: distilbert/distilgpt2}
  vit: {hub: google/vit-base-patch16-224}
  dinov2: {hub: facebook/dinov2-small}
  whisper: {hub: openai/whisper-tiny}
  wav2vec2: {hub: facebook/wav2vec2-base-960h, args: {seconds: 2}}
"""
SWEEPS = (["+experiment=hub_models", "quantize=none,int8"], ["+experiment=families"])


def main():
    failed = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("conf/experiment").mkdir(parents=True)
        Path("conf/experiment/families.yaml").write_text(FAMILIES)
        for number, sweep in enumerate(SWEEPS):
            more = ["backend=torch,onnxruntime,openvino", "measure=quick", f"out={number}"]
            subprocess.run([sys.executable, "-m", "mlbench", *sweep, *more], check=False)
            failed += [
                f"{record.benchmark} on {record.contender}"
                for record in mlbench.load(str(number)).records
                if (record.backend, record.settings["quantize"]) != ("torch", "int8")
                and (record.status, record.check.against) != ("ok", "source")
            ]
    sys.exit("Not ok against the source: " + ", ".join(failed) if failed else 0)


if __name__ == "__main__":
    main()
