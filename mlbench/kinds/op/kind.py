"""Planning an operator."""

import functools
import json

from mlbench.core.plan import Definition
from mlbench.errors import Invalid, unknown
from mlbench.graphs import indices
from mlbench.graphs.builder import Builder
from mlbench.graphs.operators import OPERATORS, Operator, operator
from mlbench.graphs.operators.arguments import one_spelling
from mlbench.kinds.shared.graph_kind import GraphKind
from mlbench.worker import Graph, Settings


class Op(GraphKind):
    key = "op"
    help = "One operator. `mlbench list ops` shows them."

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        record = operator(written.target)
        names = _in_order(record, list(written.inputs))
        inputs = indices.typed({name: written.inputs[name] for name in names}, [(record.name, names, ())])
        definition = written.model_copy(update={"inputs": inputs, "args": one_spelling(written.args)})
        inputs = indices.bounded(inputs, self.outline(definition, settings))
        return definition.model_copy(update={"inputs": inputs})

    def takes(self, written: Definition, argument: str) -> bool:
        known = isinstance(written.target, str) and written.target in OPERATORS
        return known and argument in OPERATORS[written.name].arguments

    def graph(self, definition: Definition, settings: Settings, dtype: str) -> Graph:
        inputs = tuple((name, spec.shape, spec.dtype) for name, spec in definition.inputs.items())
        return _graph(definition.name, inputs, json.dumps(definition.args), dtype, settings.view)


# Planning asks for a workload's graph several times in a row.
@functools.lru_cache(maxsize=16)
def _graph(
    op: str, inputs: tuple[tuple[str, tuple[int, ...], str | None], ...], args: str, dtype: str, view: bool
) -> Graph:
    builder, specs = Builder(dtype), {spec[0]: spec for spec in inputs}
    tensors = [builder.input(*specs[name]) for name in _in_order(OPERATORS[op], list(specs))]
    builder.add(op, tensors, json.loads(args))
    return builder.finish(view=view)


def _in_order(record: Operator, written: list[str]) -> list[str]:
    """The inputs' names, in the order of the signature."""
    if record.variadic:
        return written
    for name in written:
        if name not in record.input_names:
            problem = unknown(f"{record.name} input", name, record.input_names)
            raise Invalid(f"inputs.{name}", f"{problem} The signature is {record.signature}")
    for name in record.input_names[: record.required_inputs]:
        if name not in written:
            raise Invalid(f"inputs.{name}", f"is missing; the signature is {record.signature}")
    return [name for name in record.input_names if name in written]


KIND = Op()
