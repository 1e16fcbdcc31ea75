"""Converting a language model with OpenVINO's own converter, into a model that holds its cache as state.

Only in that form does OpenVINO fuse attention with the cache, which it then extends without a copy.
"""

from __future__ import annotations

import inspect
import os
from typing import Any

import numpy as np
import openvino as ov

from mlbench.worker import HALVES, Unsupported
from mlbench.worker.parts.llm import Checkpoint, cache_keyword, last_logits_only
from mlbench.worker.parts.llm_conversion import Converted
from mlbench_openvino import quantization
from mlbench_openvino.names import BEAMS, IDS, MASK, NAME, POSITIONS
from mlbench_openvino.runtime import OpenVinoRuntime, ops

PACKAGES = ("nncf", "openvino")
# The sizes to trace with. They differ from each other and from 1, so that none is taken for a constant.
ROWS, CACHED, FED = 2, 5, 3
# What a masked score gets added. It stays finite in the half types.
MASKED = np.float32(np.finfo(np.float16).min)


def convert(runtime: OpenVinoRuntime, model: Checkpoint, folder: str) -> Converted:
    made, method = _with_state(*_traced(model.load())), "openvino.convert_model, with the cache as state"
    _add_masks(made)
    if runtime.settings.quantize != "none":
        made, how = quantization.compressed_weights(made, runtime.settings.quantize)
        method += f"; {how}"
    ov.save_model(made, os.path.join(folder, NAME), compress_to_fp16=False)
    # In the half types it rounds the weights as it compiles the model.
    return Converted(NAME, method, _weight_bytes(made) // (2 if runtime.settings.dtype in HALVES else 1))


def _traced(model: Any) -> tuple[Any, list[tuple[int, ...]]]:
    """A model that takes and gives the keys and values of each layer, and the shapes of those."""
    import torch
    import transformers

    name, keyword = type(model).__name__, cache_keyword(model)
    options = {"use_cache": True, **last_logits_only(model)}
    takes_positions = POSITIONS in inspect.signature(model.forward).parameters

    def tensors(cache: Any) -> list[Any]:
        return [each for layer in cache.layers for each in (layer.keys, layer.values)]

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: Any, mask: Any, positions: Any, past: list[Any]) -> tuple[Any, ...]:
            # Without a config every layer keeps all positions, and the mask applies any sliding window.
            cache = transformers.DynamicCache(zip(past[::2], past[1::2]))
            for layer, keys, values in zip(cache.layers, past[::2], past[1::2]):
                layer.keys, layer.values = keys, values
            given = {
                IDS: ids,
                MASK: mask,
                keyword: cache,
                **({POSITIONS: positions} if takes_positions else {}),
            }
            return (self.model(**given, **options).logits[:, -1], *tensors(cache))

    def ones(length: int) -> Any:
        return torch.ones(ROWS, length, dtype=torch.long)

    with torch.no_grad():
        cache = model(input_ids=ones(CACHED), **options)[keyword]
        if not all(isinstance(getattr(layer, "keys", None), torch.Tensor) for layer in cache.layers):
            raise Unsupported(
                f"mlbench converts only a cache of keys and values for openvino, and a {name} has other "
                "state; use backend=torch"
            )
        past = [each.new_zeros(*each.shape[:2], CACHED, each.shape[3]) for each in tensors(cache)]
        example = (ones(FED), ones(CACHED + FED), torch.arange(CACHED, CACHED + FED).repeat(ROWS, 1), past)
        try:
            traced = torch.jit.trace(Step().eval(), example, check_trace=False)
            converted = ov.convert_model(traced, example_input=example)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise Unsupported(f"openvino cannot convert a {name} ({cause}); use backend=torch") from error
    return converted, [tuple(each.shape) for each in past]


def _with_state(model: Any, shapes: list[tuple[int, ...]]) -> Any:
    from openvino.passes import MakeStateful, Manager

    pairs = {f"past.{index}": f"present.{index}" for index in range(len(shapes))}
    names = [IDS, MASK, POSITIONS, *pairs, "logits", *pairs.values()]
    for port, name in zip((*model.inputs, *model.outputs), names):
        port.tensor.set_names({name})
    sizes = {past: [-1, heads, -1, width] for past, (_, heads, _, width) in zip(pairs, shapes)}
    model.reshape({**sizes, **{name: [-1, -1] for name in (IDS, MASK, POSITIONS)}})
    # The fusion looks for a cache whose rows can be reordered, as beam search needs.
    beams = ops.parameter([-1], np.int32, name=BEAMS)
    beams.output(0).tensor.set_names({BEAMS})
    model.add_parameters([beams])
    for port in map(model.input, pairs):
        users, reordered = port.get_target_inputs(), ops.gather(port, beams, 0)
        for user in users:
            user.replace_source_output(reordered.output(0))
    manager = Manager()
    manager.register_pass(MakeStateful(pairs))
    manager.run_passes(model)
    rows = ops.gather(ops.shape_of(model.input(IDS)), [0], 0)
    for node in model.get_ops():
        if node.get_type_name() == "ReadValue":
            _, heads, _, width = node.get_output_partial_shape(0)
            empty = ops.concat([rows, np.array([heads.get_length(), 0, width.get_length()], np.int64)], 0)
            node.set_arguments([ops.broadcast(np.float32(0), empty)])
    model.validate_nodes_and_infer_types()
    return model


def _add_masks(model: Any) -> None:
    """transformers gives attention a boolean mask, with which OpenVINO takes 3 to 4 times as long."""
    added: dict[Any, Any] = {}
    for node in model.get_ops():
        if node.get_type_name() == "ScaledDotProductAttention" and node.get_input_size() > 3:
            mask = node.input_value(3)
            if mask.element_type == ov.Type.boolean:
                key = mask.get_node().get_instance_id(), mask.get_index()
                added.setdefault(key, ops.select(mask, np.float32(0), MASKED))
                node.input(3).replace_source_output(added[key].output(0))


def _weight_bytes(model: Any) -> int:
    constants = (node for node in model.get_ops() if node.get_type_name() == "Constant")
    return sum(node.get_byte_size() for node in constants if not _is_looked_up(node))


def _is_looked_up(node: Any) -> bool:
    """Whether it only leads to a Gather, if need be through the steps that decompress it."""
    users = [port.get_node() for port in node.output(0).get_target_inputs()]
    return all(
        user.get_type_name() == "Gather"
        or (user.get_type_name() in ("Convert", "Subtract", "Multiply", "Reshape") and _is_looked_up(user))
        for user in users
    )
