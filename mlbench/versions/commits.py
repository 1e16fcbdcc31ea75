"""Which commits a value of `rev` stands for."""

import os
from pathlib import Path

from mlbench.core.origins import WORKING_TREE, Commit, Origin, Point
from mlbench.errors import Invalid
from mlbench.versions import git
from mlbench.worker import Unavailable

KEY = "rev"


def expand(written: str) -> dict[str, Origin]:
    """By label: one commit, or each of a range, oldest first. Raises Invalid."""
    try:
        repository = git.top(Path.cwd())
        if written == WORKING_TREE:
            ((_, head),) = _commits(repository, "-1", _hash(repository, "HEAD"))
            changes = git.digest(repository, git.changed(repository))
            return {written: Origin(commit=head.model_copy(update={"changes": changes}))}
        if ".." not in written:
            ((_, commit),) = _commits(repository, "-1", _hash(repository, written))
            return {written: Origin(commit=commit)}
        return {
            short: Origin(commit=commit, point=Point(key="rev", index=index, label=short))
            for index, (short, commit) in enumerate(_range(repository, written))
        }
    except Unavailable as failure:
        raise Invalid(
            KEY, f"run mlbench inside the git repository whose commits it names. In {Path.cwd()}: {failure}"
        ) from failure


def _range(repository: Path, written: str) -> list[tuple[str, Commit]]:
    """Along first parents, so that each commit follows from the one before, and from where the two forked."""
    first, _, last = written.partition("..")
    if not first or last.startswith("."):
        raise Invalid(
            KEY, f"write a range as v1.0..HEAD, not {written}. To add the working tree: v1.0..HEAD,."
        )
    start, end = _hash(repository, first), _hash(repository, last or "HEAD")
    count = int(git.run(repository, "rev-list", "--first-parent", "--count", f"{start}..{end}", "--"))
    if not count:
        advice = "they are the same commit" if start == end else f"write {last or 'HEAD'}..{first}"
        raise Invalid(KEY, f"{written} has no commits after {first}; {advice}")
    found = _commits(repository, "--first-parent", f"-{count + 1}", end)
    if len(found) == count:
        raise Invalid(KEY, f"{first} is not in the history of {last or 'HEAD'}{_if_shallow(repository)}")
    return found[::-1]


def _hash(repository: Path, name: str) -> str:
    try:
        found = git.run(repository, "rev-parse", "--verify", "--end-of-options", name)
        return git.run(repository, "rev-parse", "--verify", "--end-of-options", f"{found}^{{commit}}")
    except Unavailable:
        remote = f". Did you mean origin/{name}?" if git.has(repository, f"origin/{name}") else ""
        raise Invalid(
            KEY, f"{repository} has no commit {name!r}{remote or _if_shallow(repository)}"
        ) from None


def _if_shallow(repository: Path) -> str:
    if git.run(repository, "rev-parse", "--is-shallow-repository") != "true":
        return ""
    return ". This clone is shallow: run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"


def _commits(repository: Path, *arguments: str) -> list[tuple[str, Commit]]:
    """Newest first, each after its short hash."""
    form = ("--encoding=UTF-8", "--no-show-signature", "--format=%h %H %cI %s")
    folder = Path(os.path.relpath(Path.cwd(), repository)).as_posix()
    found = []
    for line in git.paths(repository, "log", *form, *arguments, "--"):
        short, whole, date, subject = os.fsencode(line).decode(errors="replace").split(" ", 3)
        commit = Commit(hash=whole, subject=subject, date=date, repository=str(repository), folder=folder)
        found.append((short, commit))
    return found
