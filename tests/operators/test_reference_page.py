"""The manual's tables of operators and models are those that `make docs` writes from the records."""

import re

import pytest

from docs import operators as manual
from mlbench.graphs.models import MODELS
from mlbench.graphs.operators import OPERATORS

RECORDS = [*OPERATORS.values(), *MODELS.values()]


def row(record):
    """The cells of its row in the first generated table of its page."""
    page = manual.REFERENCE / ("operators.md" if record.name in OPERATORS else "models.md")
    table = manual.TABLE.search(page.read_text(encoding="utf-8"))[0]
    (line,) = [line for line in table.splitlines() if line.startswith(f"| `{record.name}` |")]
    return [cell.strip() for cell in line.split("|")[1:-1]]


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.stem)
def test_the_tables_are_current(page):
    assert manual.updated(page) == page.read_text(encoding="utf-8"), "run `make docs`"


def test_each_table_is_on_a_page():
    text = "".join(page.read_text(encoding="utf-8") for page in manual.PAGES)
    assert sorted(name for _, name in manual.TABLE.findall(text)) == sorted(manual.TABLES)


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
