"""Building a graph one operator at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from mlbench.errors import Invalid, unknown
from mlbench.graphs.operators import OPERATORS, Operator, operator
from mlbench.graphs.operators.record import ITEM_BYTES
from mlbench.worker import Graph, Node, Tensor


class MixedDtypes(Invalid):
    """An operator's inputs differ in dtype. They might match under another `dtype` setting."""


class Builder:
    """Makes the graph for one float dtype. Its methods raise Invalid."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.tensors: dict[str, Tensor] = {}
        self._inputs: list[Tensor] = []
        self._nodes: list[Node] = []
        self._weights: list[str] = []
        self._frozen: list[str] = []
        self._scope = ""
        self._shard = 0

    def input(self, name: str, shape: Sequence[int], dtype: str | None = None) -> Tensor:
        if dtype is not None and dtype not in ITEM_BYTES:
            raise Invalid(f"inputs.{name}.dtype", unknown("dtype", dtype, ITEM_BYTES))
        if any(length < 1 for length in shape):
            problem = f"the shape {list(shape)} holds no values; use sizes of 1 or more"
            raise Invalid(f"inputs.{name}", problem)
        self._inputs.append(self._declare(Tensor(name, tuple(shape), dtype or self.dtype)))
        return self._inputs[-1]

    def weight(self, name: str, shape: Sequence[int], frozen: bool = False) -> Tensor:
        """An input that is a model's parameter. Its name begins with the scope."""
        tensor = self.input(self._scoped(name), shape)
        self._weights.append(tensor.name)
        if frozen:
            self._frozen.append(tensor.name)
        return tensor

    @contextmanager
    def scope(self, name: str = "", shard: int | None = None) -> Iterator[None]:
        """The part of a model, and the shard, that the nodes and weights made inside belong to."""
        outer = self._scope, self._shard
        self._scope = self._scoped(name)
        self._shard = self._shard if shard is None else shard
        try:
            yield
        finally:
            self._scope, self._shard = outer

    def apply(self, op: str, *inputs: Tensor, **args: Any) -> Tensor:
        """The result of an operator with one output."""
        (output,) = self.add(op, inputs, args)
        return output

    def add(
        self, op: str, inputs: Sequence[Tensor], args: Mapping[str, Any], names: Sequence[str] | None = None
    ) -> tuple[Tensor, ...]:
        """All the results of an operator, under `names` if given."""
        record = operator(op)
        most = len(inputs) if record.variadic else len(record.inputs)
        if not record.required_inputs <= len(inputs) <= most:
            raise Invalid("inputs", f"{len(inputs)} given, but the signature is {record.signature}")
        given = record.read(args)
        shapes, fitted = record.fit(*(tensor.shape for tensor in inputs), **given)
        data = self._data_dtype(record, inputs)
        dtypes = record.dtypes(data, given) if record.dtypes else (data,) * len(shapes)
        if names is None:
            # A collision with a user's name is unlikely, and `_declare` would report it.
            names = [self._scoped(f"{op}:{len(self._nodes)}:{index}") for index in range(len(shapes))]
        if len(names) != len(shapes):
            problem = (
                f"{op} gives {len(shapes)} tensors here, but {list(names)} names {len(names)}; give one "
                "name for each"
            )
            raise Invalid("out", problem)
        outputs = tuple(map(self._declare, map(Tensor, names, shapes, dtypes)))
        kept = {name: value for name, value in given.items() if name not in record.folded}
        self._nodes.append(Node(op, tuple(inputs), outputs, {**kept, **fitted}, self._scope, self._shard))
        return outputs

    def finish(self, outputs: Sequence[Tensor] | None = None, view: bool = False) -> Graph:
        """The graph. By default its outputs are the tensors that nothing consumes."""
        consumed = {tensor.name for node in self._nodes for tensor in node.inputs}
        for tensor in self._inputs:
            if tensor.name not in consumed:
                raise Invalid(f"inputs.{tensor.name}", "no operator takes this input; use it or remove it")
        if outputs is None:
            outputs = [t for node in self._nodes for t in node.outputs if t.name not in consumed]

        def materialised(node: Node) -> Node:
            copies = not view and OPERATORS[node.op].views(node) and any(t in outputs for t in node.outputs)
            return replace(node, copy=True) if copies else node

        nodes = tuple(map(materialised, self._nodes))
        return Graph(tuple(self._inputs), nodes, tuple(outputs), tuple(self._weights), tuple(self._frozen))

    def _scoped(self, name: str) -> str:
        return "/".join(part for part in (self._scope, name) if part)

    def _declare(self, tensor: Tensor) -> Tensor:
        if tensor.name in self.tensors:
            raise Invalid("out", f"there is a tensor named {tensor.name!r} already; choose another name")
        self.tensors[tensor.name] = tensor
        return tensor

    def _data_dtype(self, record: Operator, inputs: Sequence[Tensor]) -> str:
        """The one dtype of the inputs that are not indices."""
        op, data = record.name, list(inputs)
        if record.index_limit and (index := data.pop()).is_float:
            raise Invalid("inputs", f"{op} takes {index.name} as indices, so it must be int32 or int64")
        for tensor in data:
            if not (tensor.is_float or record.moves):
                raise Invalid("inputs", f"{op} takes floats, but {tensor.name} is {tensor.dtype}")
            if tensor.dtype != data[0].dtype:
                raise MixedDtypes(
                    "inputs",
                    f"{op} takes one dtype, but {data[0].name} is {data[0].dtype} and "
                    f"{tensor.name} is {tensor.dtype}; give them the same dtype, or cast one",
                )
        return data[0].dtype if data else self.dtype
