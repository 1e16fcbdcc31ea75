"""The manual stays true: its experiments plan and run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from docs import tables
from mlbench.cli.doctor import ONE_CALL
from mlbench.config.sweep import plan
from mlbench.core import catalog
from tests import harness

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples():
    for page in PAGES:
        for number, text in enumerate(re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.M | re.S), 1):
            yield pytest.param(text, id=f"{page.stem}-{number}")


@pytest.mark.parametrize("text", list(examples()))
def test_each_example_runs(text, user, monkeypatch):
    """All of it is planned, and one case of each benchmark is run and checked."""
    user.write("conf/experiment/example.yaml", text)
    monkeypatch.chdir(user.folder)
    comparisons = plan(["+experiment=example"]).plan.comparisons
    firsts = {comparison.benchmark: comparison for comparison in reversed(comparisons)}
    for comparison in firsts.values():
        case = next((c for c in comparison.cases if c.settings.backend == "torch"), comparison.cases[0])
        one = comparison.model_copy(update={"cases": (case,), "measure": ONE_CALL.measure})
        (record,) = harness.engine().run(one, calibrate=False)
        assert record.status == "ok", record.reason


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.stem)
def test_the_generated_tables_are_current(page):
    assert tables.updated(page) == page.read_text(encoding="utf-8"), "run `make docs`"


def test_every_setting_is_in_a_table():
    text = "".join(page.read_text(encoding="utf-8") for page in tables.PAGES)
    assert [key for key in catalog.ROWS if f"| `{key}`" not in text] == []


def test_the_architecture_example_runs(tmp_path, monkeypatch):
    (source,) = re.findall(r"^```py\n(.*?)^```", (ROOT / "docs/architecture.md").read_text(), re.M | re.S)
    monkeypatch.chdir(tmp_path)
    names = {**vars(harness), "Path": Path}
    exec(source.replace('"backend": "jax"', '"backend": "numpy", "tag": "twin"'), names)
    assert [(record.status, bool(record.ratio)) for record in names["records"]] == [
        ("ok", False),
        ("ok", True),
    ]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [page.relative_to(ROOT) for page in PAGES[1:] if page.parent.name != "backends"]
    assert [page for page in pages if f"({page})" not in readme] == []
