"""A winner as a preset in the archive, and as a program that needs no mlbench."""

from pathlib import Path
from typing import Any

from mlbench.config.display import as_yaml
from mlbench.core import catalog
from mlbench.core.plan import Case, Plan
from mlbench.results import writing
from mlbench.results.tuning import Answer
from mlbench.sweeps.tuning.snippets import snippet

NAME = "tuned"


def hand_over(answers: list[Answer], planned: Plan, archive: Path) -> None:
    """Winners with the same settings share a preset."""
    cases = {case.id: case for case in planned.cases}
    presets: dict[str, Path] = {}
    for answer in answers:
        if answer.winner is None:
            continue
        case = cases[answer.winner.id]
        text = "# @package _global_\n" + as_yaml(_settings(case))
        if text not in presets:
            name = f"{NAME}_{len(presets) + 1}" if presets else NAME
            presets[text] = writing.add_config(archive, f"backend/{name}", text)
        answer.preset, answer.snippet = presets[text], snippet(case, answer.winner, archive)


def _settings(case: Case) -> dict[str, Any]:
    """Those that were searched are written even at their defaults, so that no experiment changes them."""
    values = catalog.dotted(case.settings)
    keys = {"backend", "compile", *case.contender, *catalog.changed(values)}
    found = {key: values[key] for key in catalog.CONTENDER if key in keys}
    found |= {key: dict(found[key]) for key in catalog.MAPPINGS if found.get(key)}
    if (label := case.settings.python) and label.isidentifier():
        found["python"] = f"{label}:{case.interpreter}"
    return found
