"""Greedy generation with each runtime's own API, on the files that its own documented command writes.

Each function loads a model and returns `generate(count)`, which gives the time at which each token came.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

# OpenVINO does without its telemetry package where that does not import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def torch(folder, prompt, threads, compiled):
    import torch
    import transformers

    torch.set_num_threads(threads)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids, options = torch.tensor([prompt]), {}
    if compiled:
        config = transformers.CompileConfig(mode="default")
        # Otherwise it compiles on a GPU only.
        config._compile_all_devices = True
        options = {"cache_implementation": "static", "compile_config": config}

    class Times(list):
        def put(self, _):
            self.append(time.perf_counter())

        def end(self):
            pass

    def generate(count):
        times = Times()
        with torch.no_grad() if compiled else torch.inference_mode():
            lengths = {"min_new_tokens": count, "max_new_tokens": count}
            model.generate(ids, attention_mask=torch.ones_like(ids), streamer=times, **lengths, **options)
        # The first is the prompt's.
        return times[1:]

    return generate


def onnxruntime(folder, prompt, threads, _):
    import onnxruntime_genai as genai

    config = genai.Config(folder)
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = genai.Model(config)

    def generate(count):
        parameters, times = genai.GeneratorParams(model), []
        parameters.set_search_options(min_length=len(prompt) + count, max_length=len(prompt) + count)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(prompt)
        while not generator.is_done():
            generator.generate_next_token()
            times.append(time.perf_counter())
        return times

    return generate


def openvino(folder, prompt, threads, _):
    import openvino as ov
    import openvino_genai as genai

    config = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False, "ENABLE_HYPER_THREADING": True}
    floats = dict.fromkeys(("INFERENCE_PRECISION_HINT", "KV_CACHE_PRECISION"), "f32")
    # Its other attention keeps the cache of a prompt for the next call.
    pipeline = genai.LLMPipeline(folder, "CPU", **config, **floats, ATTENTION_BACKEND="SDPA")
    ids = ov.Tensor(np.array([prompt]))

    class Times(genai.StreamerBase):
        def __init__(self):
            super().__init__()
            self.times = []

        def write(self, _):
            self.times.append(time.perf_counter())
            return genai.StreamingStatus.RUNNING

        def end(self):
            pass

    def generate(count):
        streamer = Times()
        pipeline.generate(ids, streamer=streamer, max_new_tokens=count, ignore_eos=True, do_sample=False)
        return streamer.times

    return generate


def ctranslate2(folder, prompt, threads, _):
    import ctranslate2

    generator = ctranslate2.Generator(folder, intra_threads=threads, compute_type="float32")
    vocabulary = json.loads(Path(folder, "vocabulary.json").read_bytes())
    words = [vocabulary[index] for index in prompt]

    def generate(count):
        return [
            time.perf_counter() for _ in generator.generate_tokens(words, min_length=count, max_length=count)
        ]

    return generate


def loop(backend, threads, phase, new_tokens, folder, prompt, compiled):
    """It returns its own seconds: to the first token, or from there on for `new_tokens` more."""
    generate = globals()[backend](folder, prompt, threads, compiled)
    count = 1 if phase == "prefill" else new_tokens + 1

    def once():
        start, times = time.perf_counter(), generate(count)
        assert len(times) == count
        return times[-1] - (start if phase == "prefill" else times[0])

    return lambda calls: sum(once() for _ in range(calls))
