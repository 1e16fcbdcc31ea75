"""The rows of the manual's tables of operators and models, from their records."""

from mlbench.graphs.models import MODELS
from mlbench.graphs.operators import OPERATORS


def inputs(operator):
    if operator.variadic:
        return "one or more"
    names = zip(operator.input_names, operator.inputs, strict=True)
    return ", ".join(f"{'optional ' * written.endswith('?')}`{name}`" for name, written in names)


def arguments(record):
    return ", ".join(
        f"`{name}{argument.assignment}`" + (f" ({argument.note})" if argument.note else "")
        for name, argument in record.arguments.items()
    )


def operators():
    yield "`op`", "`inputs`", "`args`", "what it computes"
    for operator in OPERATORS.values():
        yield f"`{operator.name}`", inputs(operator), arguments(operator), operator.summary


def weights():
    yield "operators", "their weights"
    having = {}
    for operator in OPERATORS.values():
        if held := [f"`{name}`" for name in operator.input_names if name in operator.weights]:
            having.setdefault(", ".join(held), []).append(f"`{operator.name}`")
    for held, names in having.items():
        yield ", ".join(names), held


def models():
    yield "`model`", "what it is", "`args`", "default `batch_size`"
    for model in MODELS.values():
        yield f"`{model.name}`", model.summary, arguments(model), str(model.batch_size)


TABLES = {"operators": operators, "weights": weights, "models": models}
