"""Planning a Keras layer."""

import math
from typing import Any

from mlbench.core.plan import Definition, Input
from mlbench.core.workspace import Workspace
from mlbench.errors import Invalid, mapping, only_known, unknown
from mlbench.kinds.base import Work
from mlbench.kinds.layer import LayerSpec, signatures
from mlbench.kinds.shared import keras_objects
from mlbench.worker import Job, Settings
from mlbench.worker.parts.keras_steps import DEFAULT_SAMPLES

# Where a `call` has one of these second, it takes all its tensors as its first argument.
NOT_DATA = ("mask", "training")
# Keras holds samples as float32.
SAMPLE_BYTES = 4


class Layer(keras_objects.KerasKind):
    key = "layer"
    help = "A Keras 3 layer, by name."
    options = ("as_list",)

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        _check_layer(written.target, written.args, "")
        as_list = written.options.get("as_list", False)
        if not isinstance(as_list, bool):
            raise Invalid("as_list", f"expected true or false, not {as_list!r}.")
        if not written.inputs:
            raise Invalid("inputs", "a layer needs an input, as in {x: [batch_size, 256]}.")
        signature = signatures.layers().get(written.name)
        further = signature.called_with[1:] if signature and signature.called_with else None
        one_argument = further is not None and (not further or further[0] in NOT_DATA)
        if len(written.inputs) > 1 and one_argument and not as_list:
            problem = (
                f"{written.target} takes one input. To pass it your inputs as one list, add `as_list: true`."
            )
            raise Invalid("inputs", problem)
        inputs = {name: _as_indices(spec, written) for name, spec in written.inputs.items()}
        return written.model_copy(update={"inputs": inputs, "options": {"as_list": True} if as_list else {}})

    def takes(self, written: Definition, argument: str) -> bool:
        signature = signatures.layers().get(written.target) if isinstance(written.target, str) else None
        return argument in (signature.arguments if signature else written.args)

    def work(self, definition: Definition, settings: Settings) -> Work:
        shapes = [spec.shape for spec in definition.inputs.values()]
        items = shapes[0][0] if shapes[0] else None
        samples = settings.num_samples or DEFAULT_SAMPLES
        batches = max(samples // items, 1) if items and settings.loop == "keras" else 1
        return Work(items=items, memory=batches * SAMPLE_BYTES * sum(map(math.prod, shapes)))

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        inputs, as_list = definition.dtypes(workspace.settings), definition.options.get("as_list", False)
        spec = LayerSpec(definition.name, definition.args, inputs, as_list)
        return workspace.job("layer", spec=spec, preload=keras_objects.preload(workspace))


def _check_layer(name: Any, args: Any, key: str) -> None:
    """`key` leads to the mapping that holds `layer` and `args`."""
    if not isinstance(name, str):
        raise Invalid(f"{key}layer", f"expected the name of a Keras layer, such as Dense, not {name!r}.")
    mapping(args, f"{key}args")
    known = signatures.layers()
    if known and name not in known:
        raise Invalid(f"{key}layer", unknown("Keras layer", name, known))
    if "dtype" in args:
        raise Invalid(f"{key}args.dtype", "a layer follows the `dtype` setting. Set that instead.")
    signature = known.get(name)
    if signature:
        only_known(args, sorted(signature.arguments), f"{key}args", f"{name} argument")
    for argument, value in args.items():
        _check_nested(value, f"{key}args.{argument}")
    for argument in signature.required if signature else ():
        if argument not in args:
            raise Invalid(f"{key}args", f"{name} needs the argument {argument!r}.")


def _check_nested(value: Any, key: str) -> None:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            _check_nested(item, f"{key}.{index}")
    elif isinstance(value, dict) and "layer" in value:
        only_known(value, ("layer", "args"), key, "key of a nested layer")
        _check_layer(value["layer"], value.get("args", {}), f"{key}.")


def _as_indices(spec: Input, written: Definition) -> Input:
    """An embedding's input is integers over its whole table, unless it says otherwise."""
    rows = written.args.get("input_dim")
    if written.target != "Embedding" or not isinstance(rows, int) or rows < 1:
        return spec
    low, high = spec.range or (0, rows)
    if low < 0 or high > rows:
        raise Invalid(
            "inputs",
            f"the range [{low:g}, {high:g}) has indices outside the embedding's {rows} rows. Narrow it.",
        )
    return spec.model_copy(update={"dtype": spec.dtype or "int32", "range": (low, high)})


KIND = Layer()
