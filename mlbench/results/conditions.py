"""What makes whole archives less fit to be held against each other, as sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from mlbench.results.archive import Archive
from mlbench.results.records import Record


def gaps(archive: Archive) -> Iterator[str]:
    yield from (f"{archive.path}: {problem}" for problem in archive.problems)
    if archive.missing:
        yield (
            f"{archive.path} has no record for {archive.missing} of its planned cases. "
            "`mlbench resume` runs them."
        )


def hardware(
    old: Mapping[str, Any], new: Mapping[str, Any], timed: list[tuple[Record, Record]]
) -> Iterator[str]:
    def facts(environment: Mapping[str, Any]) -> dict[str, Any]:
        cpu = environment.get("cpu") or {}
        gpus = ", ".join(str(gpu.get("name")) for gpu in environment.get("gpus") or ())
        return {"CPU": cpu.get("model"), "usable CPUs": cpu.get("usable"), "GPUs": gpus or "none"}

    before, after = facts(old), facts(new)
    differences = [
        f"{name}: {before[name] or 'unknown'}, then {after[name] or 'unknown'}"
        for name in before
        if before[name] != after[name]
    ]
    # A launcher may have run the cases on other machines than the one that wrote the archive.
    moves = dict.fromkeys((a.hardware, b.hardware) for a, b in timed if a.hardware and b.hardware)
    differences = differences or [f"{first}, then {second}" for first, second in moves if first != second]
    if differences:
        yield f"The hardware differs ({'; '.join(differences)}), so a change need not be the software's."


def variables(
    old: Mapping[str, Any], new: Mapping[str, Any], timed: list[tuple[Record, Record]]
) -> Iterator[str]:
    """Those of the shell and of `hydra.job.env_set` are in no id. Values may be secret, so names only."""

    def had(environment: Mapping[str, Any], record: Record) -> set[tuple[str, str]]:
        sources = environment.get("variables"), record.settings.get("env_set"), record.settings.get("env")
        return set({name: value for source in sources for name, value in (source or {}).items()}.items())

    if names := {name for before, after in timed for name, _ in had(old, before) ^ had(new, after)}:
        yield f"These environment variables differ between the two runs: {', '.join(sorted(names))}."


def settings_and_inputs(timed: list[tuple[Record, Record]]) -> Iterator[str]:
    """An id covers only the requested settings, so cases with the same id may have run differently."""
    settings: set[str] = set()
    inputs = 0
    for old, new in timed:
        settings |= {key for key, value in old.settings.items() if new.settings.get(key, value) != value}
        inputs += any(new.checksums.get(name, digest) != digest for name, digest in old.checksums.items())
    settings.discard("env_set")
    if settings:
        yield f"These settings had different values in effect in the two runs: {', '.join(sorted(settings))}."
    if inputs:
        yield f"The inputs of {inputs} of the cases differ between the two runs."
