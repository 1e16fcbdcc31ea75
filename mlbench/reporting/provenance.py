"""Whose code and which versions the two sides of the gate ran."""

from collections.abc import Iterator

from mlbench.reporting.text import listed, plain
from mlbench.results.gate import Gate
from mlbench.results.records import Record, version_changes
from mlbench.worker.user.imports import in_site_packages


def cautions(old: Record, new: Record, key: str | None) -> Iterator[str]:
    """Why the two sides may not have run the code that the user means to compare."""
    if key is None and "shadowed" in old.notes and "shadowed" in new.notes:
        yield (
            "Both runs imported the working directory's copy of a package, which shadowed the installed one, "
            f"so the installed versions were not compared ({new.notes['shadowed']})"
        )
    if old.installed and new.installed and (others := new.installed.since(old.installed)):
        yield f"Other packages than the named ones differ too ({listed(version_changes(others))})"
    for note in ("not_its_code", "not_imported", "borrowed", "untracked"):
        for text in dict.fromkeys(side.notes[note] for side in (old, new) if note in side.notes):
            yield text[0].upper() + text[1:]
    if key == "python":
        yield from _same_files(old, new)
        yield from _same_contents(old, new)


def _same_files(old: Record, new: Record) -> Iterator[str]:
    shared = sorted(_shared(old, new).items(), key=lambda entry: in_site_packages(entry[1]))
    if changed := _changed(old, new, together=True):
        # A script that drives two versions of a package is meant to be shared, and so may libraries be.
        shared = [
            (name, path) for name, path in shared if not (path.endswith(".py") or in_site_packages(path))
        ]
    if shared:
        files = listed([f"{name} ({path})" for name, path in shared])
        differences = [*(f"the code of {name}" for name in changed), *_upgrades(old, new)]
        rest = f"what differs is {listed(differences)}" if differences else "nothing else is known to differ"
        yield f"Both sides ran the very same files of {files}, and {rest}"


def _same_contents(old: Record, new: Record) -> Iterator[str]:
    """An interpreter that lacks the package runs the checkout, from which the other's may be installed."""
    for name, ours in old.imports.items():
        theirs = new.imports.get(name, ours)
        copies = ours.path != theirs.path and ours.sha256 == theirs.sha256
        if copies and not (in_site_packages(ours.path) and in_site_packages(theirs.path)):
            yield f"Both sides ran identical copies of {name} ({ours.path} and {theirs.path})"


def summary(gate: Gate) -> Iterator[str]:
    pairs = _pairs(gate)
    if upgrades := dict.fromkeys(each for pair in pairs for each in _upgrades(*pair)):
        yield plain(f"Versions changed: {', '.join(upgrades)}.")
    if changed := changed_code(gate):
        yield plain(f"Modules that changed: {', '.join(changed)}.")
        if gate.key and (shared := sorted({name for pair in pairs for name in _shared(*pair)})):
            yield plain(f"Shared by both sides: {listed(shared)}.")


def changed_code(gate: Gate) -> list[str]:
    return sorted({name for pair in _pairs(gate) for name in _changed(*pair, together=bool(gate.key))})


def _pairs(gate: Gate) -> list[tuple[Record, Record]]:
    """The pairs whose sides may have had different things installed."""
    pairs = (
        judgement.pair for judgement in gate.judgements if gate.key in (None, "python", "install", "rev")
    )
    return [(old, new) for old, new in pairs if old and new]


def _shared(old: Record, new: Record) -> dict[str, str]:
    paths = {name: each.path for name, each in new.imports.items()}
    return {name: each.path for name, each in old.imports.items() if paths.get(name) == each.path}


def _changed(old: Record, new: Record, together: bool) -> list[str]:
    # In one sweep a folder shows two digests only if the sides import different files of it.
    same = _shared(old, new) if together else {}
    both = (name for name in old.imports if name in new.imports and name not in same)
    return [name for name in both if old.imports[name].sha256 != new.imports[name].sha256]


def _upgrades(old: Record, new: Record) -> Iterator[str]:
    for package, version in old.all_versions.items():
        if new.all_versions.get(package, version) != version:
            yield f"{package} {version} to {new.all_versions[package]}"
