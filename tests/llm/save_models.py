"""Tiny language models with random weights, which are large enough for positions to matter."""

from pathlib import Path

CONTEXT, VOCABULARY = 48, 288
SMALL = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": CONTEXT,
    "initializer_range": 0.1,
}


def tokenizer():
    """Its tokens are bytes, and a space both pads and ends a sequence, so every prompt has some of those."""
    import tokenizers
    import transformers

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    made = tokenizers.Tokenizer(tokenizers.models.BPE({each: i for i, each in enumerate(alphabet)}, []))
    made.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    special = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "Ġ")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made, **special)


def save(folder):
    import torch
    import transformers as t

    words = tokenizer()
    ends = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), words.eos_token_id)

    def llama(base):
        rope = {"rope_type": "default", "rope_theta": base}
        return t.LlamaForCausalLM(t.LlamaConfig(**SMALL, **ends, rope_parameters=rope))

    def offset(scale):
        """Its logits lie around -100, as those of GPT-2 do."""
        model = t.PhiForCausalLM(t.PhiConfig(**SMALL))
        model.lm_head.weight.data *= scale
        model.lm_head.bias.data -= 100
        return model

    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 1024, "vocab_size": VOCABULARY}
    models = {
        "llama": lambda: llama(10_000.0),
        "other_base": lambda: llama(20_000.0),
        "gpt2": lambda: t.GPT2LMHeadModel(t.GPT2Config(**sizes, **ends, initializer_range=0.1)),
        "no_tokenizer": lambda: t.Qwen2ForCausalLM(t.Qwen2Config(**SMALL, tie_word_embeddings=True)),
        "sliding": lambda: t.MistralForCausalLM(t.MistralConfig(**SMALL, sliding_window=16)),
        "offset": lambda: offset(1.0),
        "offset_flattened": lambda: offset(0.2),
        "headless": lambda: t.LlamaModel(t.LlamaConfig(**SMALL)),
        "bert": lambda: t.BertModel(t.BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=9)),
    }
    for name, make in models.items():
        torch.manual_seed(0)
        make().save_pretrained(Path(folder, name))
        if name != "no_tokenizer":
            words.save_pretrained(Path(folder, name))
