"""What the source model does for a benchmark: its prompt, the tokens that follow, and their logits.

Each function is for `Session.apply`, in a worker of torch.
"""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlbench.kinds.hub import loading
from mlbench.worker import Failure, Runtime, Unsupported, leaves, values
from mlbench.worker.building import Evaluated, new_folder
from mlbench.worker.messages import PeerGroup, save_arrays
from mlbench.worker.parts.llm import Checkpoint, cache_keyword, last_logits_only

TEXT = Path(__file__).with_name("prompt.txt")
# A prompt that is longer than the text repeats it, but for so many last tokens. A model would only copy
# after a passage that it has seen before, and even a badly quantised one does that well.
UNSEEN_TOKENS = 128
TOKENIZERS = (
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "vocab.json",
    "vocab.txt",
    "*.tiktoken",
)
CONTEXT_KEYS = ("max_position_embeddings", "max_seq_len", "seq_length")
# The divergence of a single step can be ten times the mean, so quality is judged on at least this many.
FEWEST_STEPS = 32
CONTINUATION = "continuation.json"


@dataclass(frozen=True)
class Wanted:
    model: Checkpoint
    # None is the shipped text, and all of the user's.
    text: str | None
    prompt_tokens: int | None
    new_tokens: int


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    is_text: bool
    # How many steps are to follow it.
    steps: int
    architecture: str
    # Which weights a step reads then depends on its tokens.
    has_experts: bool
    # The version of transformers, which decides what follows it.
    library: str


@dataclass(frozen=True)
class ToContinue:
    model: Checkpoint
    prompt: list[int]
    steps: int
    rows: int


def has_tokenizer(folder: str) -> bool:
    return any(any(Path(folder).glob(pattern)) for pattern in TOKENIZERS)


def prompt(runtime: Runtime, wanted: Wanted) -> Prompt:
    """It reads no weights."""
    import transformers

    model = wanted.model
    with loading.explained("transformers", model.folder):
        options = {"local_files_only": True, "trust_remote_code": model.trust_remote_code}
        config = _causal_config(transformers, model, options)
        text = config.get_text_config()
        _require_room(text, wanted.prompt_tokens or 1, wanted.new_tokens)
        if is_text := has_tokenizer(model.folder):
            ids = _tokenised(transformers.AutoTokenizer.from_pretrained(model.folder, **options), wanted)
        elif wanted.text is None:
            generator = values.generator(runtime.settings.seed, "prompt")
            ids = generator.randint(text.vocab_size, size=wanted.prompt_tokens).tolist()
        else:
            raise Failure("`prompt` is text, and the model has no tokenizer; save one in its folder")
    room = _require_room(text, len(ids), wanted.new_tokens)
    if max(ids) >= text.vocab_size:
        raise Failure(
            f"its tokenizer gives the id {max(ids)}, but the model has only {text.vocab_size} tokens; save "
            "the model's own tokenizer in its folder"
        )
    experts = [count for key, count in text.to_dict().items() if key.endswith("experts") and count]
    name = (config.architectures or [config.model_type])[0]
    return Prompt(
        ids,
        is_text,
        max(wanted.new_tokens, min(FEWEST_STEPS, room)),
        name,
        bool(experts),
        transformers.__version__,
    )


def _causal_config(transformers: Any, model: Checkpoint, options: dict[str, bool]) -> Any:
    written = json.loads(Path(model.folder, "config.json").read_bytes())
    own_code = written.get("auto_map") or {}
    if own_code and not (model.trust_remote_code or written.get("model_type") in transformers.CONFIG_MAPPING):
        raise Failure(loading.NEEDS_TRUST)
    config = transformers.AutoConfig.from_pretrained(model.folder, **options)
    is_known = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in own_code
    # transformers has a causal head for BERT too, which sees the later tokens unless it is a decoder.
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not written.get("is_decoder")
    if not is_known or is_encoder or config.is_encoder_decoder:
        raise Failure(
            f"a {config.model_type} model is not a causal language model; time it with `hub` instead of `llm`"
        )
    if written.get("quantization_config"):
        raise Unsupported(
            "its weights are quantised already, so there is no full-precision model to check against; name "
            "the model that it was made from, and use `quantize`"
        )
    return config


def _require_room(config: Any, prompt_tokens: int, new_tokens: int) -> int:
    """Returns how many tokens fit after the prompt."""
    limits = (getattr(config, key, None) or 0 for key in CONTEXT_KEYS)
    context = next((limit for limit in limits if limit > 0), sys.maxsize)
    if context < prompt_tokens + new_tokens:
        raise Unsupported(
            f"a prompt of {prompt_tokens} tokens and {new_tokens} new ones are beyond the model's context "
            f"of {context}; shorten the prompt, or lower new_tokens"
        )
    return context - prompt_tokens


def _tokenised(tokenizer: Any, wanted: Wanted) -> list[int]:
    text = TEXT.read_text(encoding="utf-8").strip() if wanted.text is None else wanted.text
    ids = tokenizer(text, verbose=False)["input_ids"]
    count = wanted.prompt_tokens or len(ids)
    if not ids:
        raise Failure(
            "its tokenizer turns the prompt into no tokens; check that no tokenizer file is missing"
        )
    if wanted.text is not None and count > len(ids):
        raise Failure(
            f"the prompt has {len(ids)} tokens, and prompt_tokens is {count}; "
            "give it more text, or use it whole with args.prompt_tokens=null"
        )
    if count <= len(ids):
        return ids[:count]
    split = max(len(ids) - UNSEEN_TOKENS, 1)
    return [*np.resize(ids[:split], count - len(ids[split:])).tolist(), *ids[split:]]


def continuation(runtime: Runtime, request: ToContinue) -> str:
    """Writes each row's sampled tokens, and the cache's size before each, into the folder that it gives."""
    import torch

    runtime.record_gradients(False)
    with loading.explained("transformers", request.model.folder):
        model = request.model.load()
    keyword, options = cache_keyword(model), {"use_cache": True, **last_logits_only(model)}
    ends = np.ravel(model.generation_config.eos_token_id or []).astype(int)
    seeds = [values.generator(runtime.settings.seed, f"row {row}") for row in range(request.rows)]
    fed, cache, tokens, sizes = torch.tensor([request.prompt] * request.rows), None, [], []
    for _ in range(request.steps):
        result = model(input_ids=fed, **{keyword: cache}, **options)
        logits, cache = result.logits[:, -1].numpy().copy(), result.get(keyword)
        if cache is None:
            raise Unsupported(
                f"a {type(model).__name__} keeps no cache between steps, so `llm` cannot time its decoding; "
                "time a forward pass with `hub`"
            )
        logits[:, ends[ends < logits.shape[1]]] = -np.inf
        # The largest of logits plus Gumbel noise is a sample of their softmax.
        tokens.append((logits + [each.gumbel(size=logits.shape[1]) for each in seeds]).argmax(1))
        fed = torch.from_numpy(tokens[-1][:, None])
        held = leaves([vars(layer) for layer in getattr(cache, "layers", ())])
        sizes.append(sum(each.numel() for each in held if isinstance(each, torch.Tensor)))
    folder = new_folder(runtime)
    found = {"tokens": np.stack(tokens, 1).tolist(), "cache_values": sizes}
    Path(folder, CONTINUATION).write_text(json.dumps(found), encoding="utf-8")
    return folder


def evaluate(runtime: Runtime, checkpoint: Checkpoint) -> Evaluated:
    """Each row in one pass with plain attention and no cache, which shares little with any contender."""
    import torch

    runtime.record_gradients(False)
    with loading.explained("transformers", checkpoint.folder):
        model = checkpoint.load(runtime.settings.dtype, attn_implementation="eager")
    prompt, tokens = runtime.job.array("prompt"), runtime.job.array("tokens")
    steps = tokens.shape[1] + 1
    options = dict.fromkeys(last_logits_only(model), steps)
    rows = [
        runtime.get(model(input_ids=row[None], use_cache=False, **options).logits[0, -steps:])
        for row in torch.from_numpy(np.concatenate([prompt, tokens], 1))
    ]
    return Evaluated(save_arrays({"out.0": np.stack(rows)}, runtime.job.folder), ["logits"], PeerGroup(), {})
