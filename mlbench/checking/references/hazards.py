"""Finding the places in a graph where correct contenders may differ from the reference."""

from mlbench.checking import tolerances
from mlbench.graphs.operators import OPERATORS
from mlbench.worker import Graph, Node, recurrence


def precision(graph: Graph, tf32: bool) -> dict[str, str]:
    """For each tensor, the coarsest dtype that its values have passed through."""
    found = {tensor.name: tolerances.coarsest([tensor.dtype]) for tensor in graph.inputs}
    for node in graph.nodes:
        before = [found[tensor.name] for tensor in node.inputs]
        if tf32 and node.outputs[0].dtype == "float32":
            before.append(tolerances.TF32)
        found.update((tensor.name, tolerances.coarsest([*before, tensor.dtype])) for tensor in node.outputs)
    return found


def _only_selects(node: Node) -> bool:
    """Whether each output value is zero or, up to its sign, an input value."""
    record = OPERATORS[node.op]
    if node.op in recurrence.OPERATORS:
        return False
    if node.op == "cast":
        return node.inputs[0].dtype == node.args["to"]
    return record.moves or record.picks or (record.kinked(node) and node.op != "dropout")


def _computed(graph: Graph) -> set[str]:
    """The tensors whose values depend on a contender's rounding."""
    found: set[str] = set()
    for node in graph.nodes:
        if not _only_selects(node) or any(tensor.name in found for tensor in node.inputs):
            found.update(tensor.name for tensor in node.outputs)
    return found


def computed_values_meet_kinks(graph: Graph) -> bool:
    computed = _computed(graph)
    # In a recurrent layer, the kink always acts on values that the layer computed.
    return any(
        OPERATORS[node.op].kinked(node)
        and (node.inputs[0].name in computed or node.op in recurrence.OPERATORS)
        for node in graph.nodes
    )


def inputs_at_kinks(graph: Graph) -> set[str]:
    """The tensors whose zeros and ties reach a kink: unchanged, or through a function of each value alone."""
    found: set[str] = set()
    for node in reversed(graph.nodes):
        pointwise = len(node.inputs) == 1 and node.inputs[0].shape == node.outputs[0].shape
        passes = (_only_selects(node) or pointwise) and any(t.name in found for t in node.outputs)
        if passes or OPERATORS[node.op].kinked(node):
            found.update(tensor.name for tensor in node.inputs)
    return found


def visible_choices(graph: Graph) -> dict[int, int]:
    """For each node whose gradient follows a contender's own choice, the output that shows that choice."""
    outputs = {tensor.name: index for index, tensor in enumerate(graph.outputs)}
    computed = _computed(graph)
    return {
        number: outputs[node.outputs[-1].name]
        for number, node in enumerate(graph.nodes)
        if node.outputs[-1].name in outputs
        and (node.op == "dropout" or (node.op == "topk" and node.inputs[0].name in computed))
    }


def hidden_choice(graph: Graph) -> str | None:
    """Why neither the reference nor a peer can say what this graph's results should be, if so."""
    consumed = {tensor.name for node in graph.nodes for tensor in node.inputs}
    computed = _computed(graph)
    for node in graph.nodes:
        x, last = node.inputs[0], node.outputs[-1]
        if node.op == "dropout" and node.args["rate"] and last.name in consumed:
            return "later nodes use the result of a dropout, whose random mask is unknown"
        if node.op == "topk" and last.name in consumed:
            return "later nodes use topk's indices, which ties and rounding can change"
        if node.op == "cast" and x.is_float and not last.is_float and x.name in computed:
            return "a computed value is cast to an integer, which rounding can change by one"
    return None
