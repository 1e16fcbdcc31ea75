"""Rewrites the manual's generated tables from the code. `make docs` runs it."""

import re
from pathlib import Path
from typing import get_args

from docs import operators
from mlbench.core import catalog

REFERENCE = Path(__file__).with_name("reference")
PAGES = [REFERENCE / f"{name}.md" for name in ("settings", "backends/popart", "operators", "models")]
TABLE = re.compile(r"(<!-- (settings|records): (\w+) -->\n)(?:\|.*\n)*")
BOUNDS = {"gt": "over", "ge": "at least", "lt": "under", "le": "at most"}


def keys(section):
    by_role = {"contender": catalog.CONTENDER, "workload": catalog.WORKLOAD, "run": catalog.RUN}
    return (
        [key for key in by_role[section] if "." not in key]
        if section in by_role
        else catalog.members(section)
    )


def values(key):
    default = catalog.typed(catalog.DEFAULTS[key])
    words = [f"`{word}`" for word in dict.fromkeys([default, *catalog.suggestions(key)])]
    if len(words) > 1:
        return ", ".join(words)
    if key in catalog.MAPPINGS:
        return f"{words[0]}, `{{NAME:value}}`"
    if catalog.takes(key, str):
        return f"{words[0]}, text"
    hint = get_args(catalog.TYPES[key])[0] if catalog.ROWS[key].bounds else catalog.TYPES[key]
    number = "a whole number" if int in (hint, *get_args(hint)) else "a number"
    limits = " and ".join(f"{BOUNDS[name]} {bound}" for name, bound in catalog.ROWS[key].bounds.items())
    return f"{words[0]}, {number} {limits}".strip()


def settings(section):
    yield "key", "values", "meaning"
    for key in keys(section):
        row = catalog.ROWS[key]
        yield f"`{key}`{' †' * row.if_used}", values(key), row.help


def table(source, name):
    heading, *rows = settings(name) if source == "settings" else operators.TABLES[name]()
    lines = [f"| {' | '.join(cells)} |" for cells in (heading, *rows)]
    lines.insert(1, "|---" * len(heading) + "|")
    return "\n".join(lines) + "\n"


def updated(page):
    return TABLE.sub(lambda found: found[1] + table(found[2], found[3]), page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(updated(page), encoding="utf-8")
