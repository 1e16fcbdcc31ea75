"""The manual's tables of operators and models are those that `make docs` writes from the records."""

import re

import pytest

from docs import operators, tables
from mlbench.graphs.models import MODELS
from mlbench.graphs.operators import OPERATORS

RECORDS = [*OPERATORS.values(), *MODELS.values()]


def row(record):
    """The cells of its row in the first generated table of its page."""
    page = tables.REFERENCE / ("operators.md" if record.name in OPERATORS else "models.md")
    table = tables.TABLE.search(page.read_text(encoding="utf-8"))[0]
    (line,) = [line for line in table.splitlines() if line.startswith(f"| `{record.name}` |")]
    return [cell.strip() for cell in line.split("|")[1:-1]]


def test_each_table_is_on_a_page():
    text = "".join(page.read_text(encoding="utf-8") for page in tables.PAGES)
    found = [name for _, source, name in tables.TABLE.findall(text) if source == "records"]
    assert sorted(found) == sorted(operators.TABLES)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_each_record_has_a_whole_row(record):
    cells = row(record)
    assert len(cells) == 4, "a | in a summary would split its cell"
    assert record.summary and record.summary in cells
    for name, argument in record.arguments.items():
        assert re.search(rf"`{name}[=`]", cells[2])
        assert argument.default is not None or argument.note, f"say what the default of {name} stands for"


def test_a_row_shows_what_is_optional_what_is_required_and_the_defaults():
    assert row(OPERATORS["conv2d"])[1] == "`x`, `w`, optional `b`"
    assert row(OPERATORS["concat"])[1] == "one or more"
    assert row(OPERATORS["pool2d"])[2] == (
        "`type=max` (or `avg`), `kernel`, `stride=null` (the kernel), `padding=0`, `ceil_mode=false`"
    )
