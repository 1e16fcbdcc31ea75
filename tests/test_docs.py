"""The manual stays true: its experiments plan and run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from mlbench.cli.doctor import ONE_CALL
from mlbench.config.sweep import plan
from tests import harness

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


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
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in readme] == []


def test_the_example_backend_plugs_in(user):
    (source,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/backends.md").read_text(), re.M | re.S)
    user.write("plugin/mlbench_mine.py", source)
    user.write("plugin/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    user.write(
        "plugin/mine-1.dist-info/entry_points.txt", "[mlbench.backends]\nmine = mlbench_mine:backend\n"
    )
    user.variables["PYTHONPATH"] = str(user.folder / "plugin")
    records = user.sweeps("+experiment=ops", "only=abs", "backend=numpy,mine", "measure=quick")
    assert [(r["backend"], r["check"]["against"]) for r in records] == [
        ("numpy", "reference"),
        ("mine", "reference"),
    ]
