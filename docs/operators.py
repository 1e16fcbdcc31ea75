"""Rewrites the manual's tables of operators and models from their records. `make docs` runs it."""

import re
from pathlib import Path

from mlbench.graphs.models import MODELS
from mlbench.graphs.operators import OPERATORS

REFERENCE = Path(__file__).with_name("reference")
PAGES = [REFERENCE / "operators.md", REFERENCE / "models.md"]
TABLE = re.compile(r"(<!-- records: (\w+) -->\n)(?:\|.*\n)*")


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


def table(name):
    heading, *rows = TABLES[name]()
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    lines.insert(1, "|---" * len(heading) + "|")
    return "\n".join(lines) + "\n"


def updated(page):
    return TABLE.sub(lambda found: found[1] + table(found[2]), page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(updated(page), encoding="utf-8")
