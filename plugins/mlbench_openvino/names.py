"""The names in the models that this plugin saves. The controller imports this module too."""

NAME = "model.xml"
# The inputs of a language model.
IDS, MASK, POSITIONS, BEAMS = "input_ids", "attention_mask", "position_ids", "beam_idx"
