"""A few lines of Python that run a case as it was timed, without mlbench."""

from pathlib import Path

from mlbench.core.plan import Case
from mlbench.results.records import Record


def snippet(case: Case, record: Record, archive: Path) -> str | None:
    """None where the lines would run anything else than was timed."""
    return None
