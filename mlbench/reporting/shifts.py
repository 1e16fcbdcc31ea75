"""The operators or scopes behind a change in time, as a sentence and as a Markdown table."""

from collections.abc import Sequence

from mlbench.reporting import figures, markdown
from mlbench.reporting.text import plain
from mlbench.results.attribution import Attribution, Doubt, Shift

# Each has at least a tenth of the change, so the rest are few. JSON has them all.
MOST_SHOWN = 3
# Inductor names a kernel after all that it computes.
LONGEST_NAME = 120
# Times that are scaled from one profile are good for no more.
DIGITS = 2
DOUBTS: dict[Doubt, str] = {
    "missing": "If the backend has a profiler, profile=true shows which operators changed.",
    "unlike": (
        "No operator is named: other programs may have disturbed a profile, "
        "or its total is far from the measured time."
    ),
    "even": "No operator stands out: the change is spread evenly, or is within the profiles' noise.",
    "unexplained": "No operator is named: the profiles do not account for the change.",
}


def sentence(shifts: Sequence[Shift], heading: str = "Operators") -> str:
    """As "Operators: Elu, 430 µs to 1.3 ms (91% of the change)." It is empty if there are none."""
    parts = ["{}, {} to {} ({} of the change)".format(*_cells(shift)) for shift in shifts[:MOST_SHOWN]]
    more = [f"and {len(shifts) - len(parts)} more"] if len(shifts) > len(parts) else []
    return f"{heading}: {'; '.join([*parts, *more])}." if parts else ""


def table(shifts: Sequence[Shift], heading: str = "operator") -> str:
    """In Markdown. It is empty if there are none."""
    rows = [[markdown.escape(cell) for cell in _cells(shift)] for shift in shifts]
    return markdown.table([heading, "old", "new", "share of the change"], rows) if rows else ""


def sentences(found: Attribution) -> list[str]:
    """The operators, or why none is named, and then the scopes."""
    first = DOUBTS[found.doubt] if found.doubt else sentence(found.operators)
    return [first, *filter(None, [sentence(found.scopes, "Scopes")])]


def blocks(found: Attribution) -> list[str]:
    """The same as paragraphs of Markdown."""
    first = DOUBTS[found.doubt] if found.doubt else table(found.operators)
    return [first, *filter(None, [table(found.scopes, "scope")])]


def _cells(shift: Shift) -> list[str]:
    name = plain(shift.name)
    times = (figures.duration(each, DIGITS) if each else "0" for each in (shift.before, shift.after))
    return [name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}...", *times, f"{shift.share:.0%}"]
