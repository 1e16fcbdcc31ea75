"""Tiny Hugging Face models with random weights, one of each sort of input."""

from pathlib import Path

SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}


def save(folder):
    import torch
    import transformers as t

    text = {**SMALL, "vocab_size": 50, "max_position_embeddings": 18, "initializer_range": 0.2}
    whisper = {
        f"{side}_{key}": 1
        for side in ("encoder", "decoder")
        for key in ("layers", "attention_heads", "ffn_dim")
    }
    tokens = {
        "vocab_size": 9,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 1,
        "decoder_start_token_id": 1,
    }
    torch.manual_seed(0)
    models = {
        "bert": t.BertModel(t.BertConfig(**text)),
        "roberta": t.RobertaForSequenceClassification(t.RobertaConfig(**text, num_labels=5)),
        "resnet": t.ResNetForImageClassification(
            t.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1], num_labels=10)
        ),
        "vit": t.ViTModel(t.ViTConfig(**SMALL, image_size=12, patch_size=4, num_channels=1)),
        "wav2vec2": t.Wav2Vec2ForCTC(
            t.Wav2Vec2Config(
                **SMALL, conv_dim=[8], conv_stride=[50], conv_kernel=[50], num_conv_pos_embeddings=4
            )
        ),
        "whisper": t.WhisperModel(
            t.WhisperConfig(**whisper, **tokens, d_model=8, num_mel_bins=4, max_source_positions=6)
        ),
    }
    for name, model in models.items():
        model.save_pretrained(Path(folder, name))
