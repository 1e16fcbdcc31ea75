"""Valid inputs for a hub model, from its config."""

import difflib
from collections.abc import Mapping
from typing import Any

from mlbench.core.plan import Input
from mlbench.errors import unknown
from mlbench.kinds.hub.loading import Description
from mlbench.worker import Failure, Unsupported

SEQUENCE, IMAGE_SIZE, SECONDS, SAMPLING_RATE = 128, 224, 5, 16_000
SPECIAL_TOKENS = ("pad", "bos", "eos", "sep", "cls", "mask", "unk")
# The inputs that go with `input_ids`, and the value of each.
PER_TOKEN = {"attention_mask": 1, "token_type_ids": 0}
# These number their positions from just after the padding token's id.
OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet", "longformer", "data2vec-text")
# The argument that sizes each main input.
SIZED_BY = {
    "input_ids": "sequence",
    "pixel_values": "image_size",
    "x": "image_size",
    "input_values": "seconds",
}


def complete(
    model: Description,
    processor: Mapping[str, Any],
    written: Mapping[str, Input],
    args: Mapping[str, Any],
    batch: int,
    has_spare_inputs: bool,
) -> dict[str, Input]:
    """The inputs that the model needs, with what is `written` in their place or after them."""
    config = model.config
    for name in written.keys() - model.parameters:
        # Its forward pass would take any name, and ignore it.
        if not has_spare_inputs or difflib.get_close_matches(name, model.parameters, cutoff=0.9):
            raise Failure(f"inputs: {unknown('input of the model', name, model.parameters)}")
    # A model of texts and images, such as CLIP, takes both.
    is_paired = "text_config" in config and "vision_config" in config
    mains = ["input_ids", "pixel_values"] if is_paired else model.parameters[:1]
    for argument in args.keys() & set(SIZED_BY.values()):
        sized = [name for name in mains if SIZED_BY.get(name) == argument and name not in written]
        if not sized:
            raise Unsupported(
                f"args.{argument} does not apply to any of this model's inputs ({', '.join(mains)}); leave "
                "it out"
            )
    batch = next((spec.shape[0] for spec in written.values() if spec.shape), batch)
    made: dict[str, Input] = {}
    for name in mains:
        shape = written[name].shape if name in written else None
        if name == "input_ids":
            made |= _text(model, config.get("text_config", config), shape, batch, args.get("sequence"))
        elif name in ("pixel_values", "x"):
            size = _image(config.get("vision_config", config), processor, args.get("image_size"))
            made[name] = Input(shape=(batch, *size))
        elif name == "input_values":
            rate = processor.get("sampling_rate", SAMPLING_RATE)
            made[name] = Input(shape=(batch, round(args.get("seconds", SECONDS) * rate)))
        elif name == "input_features" and "max_source_positions" in config and "num_mel_bins" in config:
            # Whisper halves its frames, and takes a fixed number of them.
            made[name] = Input(
                shape=(batch, config["num_mel_bins"], 2 * config["max_source_positions"]), range=(-1, 1)
            )
        elif not written:
            raise Failure(f"the model's config does not give the shape of {name}; give it under `inputs`")
    for name in written.keys() & PER_TOKEN if "input_ids" in made else ():
        if len(written[name].shape) == 2 and written[name].shape != made["input_ids"].shape:
            shapes = f"{list(written[name].shape)}, and input_ids {list(made['input_ids'].shape)}"
            raise Failure(f"inputs: {name} has the shape {shapes}; give them the same shape")
    return made | {name: _over(made.get(name), spec) for name, spec in written.items()}


def _over(made: Input | None, written: Input) -> Input:
    """Where it says nothing of its values, they stay valid ones."""
    if made is None or written.range or written.is_given:
        return written
    return made.model_copy(update={"shape": written.shape, "dtype": written.dtype or made.dtype})


def _text(
    model: Description,
    config: Mapping[str, Any],
    shape: tuple[int, ...] | None,
    batch: int,
    sequence: int | None,
) -> dict[str, Input]:
    longest = config.get("max_position_embeddings") or config.get("n_positions")
    if longest and config.get("model_type") in OFFSET_POSITIONS:
        longest -= 2
    shape = shape or (batch, sequence or min(SEQUENCE, longest or SEQUENCE))
    if longest and shape[-1] > longest:
        raise Unsupported(f"the model takes at most {longest} tokens, not {shape[-1]}; lower args.sequence")
    # Special tokens lie at either end of a vocabulary. Padding, for one, would be masked or skipped.
    size = config["vocab_size"]
    special = [token for name in SPECIAL_TOKENS if isinstance(token := config.get(f"{name}_token_id"), int)]
    low = max((token + 1 for token in special if token < size / 2), default=0)
    high = min((size, *(token for token in special if token >= size / 2)))
    made = {"input_ids": Input(shape=shape, dtype="int64", range=(low, high))}
    if "attention_mask" in model.parameters:
        made["attention_mask"] = Input(shape=shape, dtype="int64", value=PER_TOKEN["attention_mask"])
    if "token_type_ids" in model.parameters and config.get("type_vocab_size", 0) > 1:
        made["token_type_ids"] = Input(shape=shape, dtype="int64", value=PER_TOKEN["token_type_ids"])
    return made


def _image(
    config: Mapping[str, Any], processor: Mapping[str, Any], asked: int | None
) -> tuple[int, int, int]:
    """Channels, height and width. The image processor says what the model really gets."""
    channels, *size = config.get("input_size") or (config.get("num_channels", 3),)
    cropped = processor.get("crop_size") if processor.get("do_center_crop", True) else None
    found: Any = asked or size or cropped or processor.get("size") or config.get("image_size") or IMAGE_SIZE
    if isinstance(found, dict):
        found = [found.get(side) or found.get("shortest_edge") or IMAGE_SIZE for side in ("height", "width")]
    height, width = found if isinstance(found, list) else (found, found)
    return channels, height, width
