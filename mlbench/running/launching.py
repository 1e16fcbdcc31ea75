"""Deciding where comparisons run."""

from typing import Any

from mlbench.running.sweep import Assignment, Watcher, execute


def dispatch(assignment: Assignment, launcher: Any, watcher: Watcher) -> None:
    execute(assignment, watcher)
