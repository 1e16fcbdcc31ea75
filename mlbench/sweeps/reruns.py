"""Running from an archive: finishing it, or replaying it into a new one."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlbench.core import backends, scratch
from mlbench.core.plan import Comparison, Definition, Plan
from mlbench.errors import ConfigError
from mlbench.kinds.registry import kind_of
from mlbench.kinds.shared import live
from mlbench.results import packing, user_files, writing
from mlbench.results.archive import Archive, load
from mlbench.sweeps.execution import Assignment, describe


@dataclass(frozen=True)
class Rerun:
    assignment: Assignment
    # The files from inside the archive that will be executed.
    code: list[str]
    # How this environment differs from the archive's.
    differences: list[str]


def unpacked(source: Archive, out: Path | None) -> Archive:
    """The folder that `resume` works in: the archive's own, or a new one for a packed archive."""
    _refuse_live(source)
    if source.path.is_dir():
        if out:
            raise ConfigError("resume finishes a folder in place; out= is for a packed archive or for replay")
        return source
    name = source.path.name.removesuffix(packing.ENDING)
    return packing.unpack(source.path, out or source.path.with_name(Path(name).stem + "_resumed"))


def resume(source: Archive, failed: bool) -> Rerun:
    """The comparisons that lack a record, and on request those with a failure, each as a new attempt."""
    records = {(record.experiment, record.id): record for record in source.records}
    due = []
    for comparison in _pinned(source).comparisons:
        found = [records[key] for c in comparison.cases if (key := (comparison.experiment, c.id)) in records]
        if len(found) < len(comparison.cases) or (failed and any(record.failed for record in found)):
            due.append((comparison, 1 + max((record.attempt for record in found), default=0)))
    if not due:
        return Rerun(Assignment(source.path.absolute(), [], user_files.Locator({}, Path())), [], [])
    return continued(source, source.plan, due)


def continued(source: Archive, planned: Plan, due: Sequence[tuple[Comparison, int]]) -> Rerun:
    """For adding to an archive, which is refused where its times would not be alike."""
    now = describe(planned, [])
    _refuse_other_frameworks(source, now)
    locate = user_files.locator(source, prefer_originals=True)
    models: dict[str, set[str]] = {}
    for record in source.records:
        if record.hardware and record.seconds:
            models.setdefault(record.settings["device"].partition(":")[0], set()).add(record.hardware)
    unset = {case.id for case in planned.cases if case.settings.threads is None}
    threads = {r.cpus for r in source.records if r.cpus and r.seconds and r.id in unset}
    copies = locate.working_directory.is_relative_to(source.path.resolve())
    assignment = Assignment(source.path.absolute(), due, locate, models, threads)
    return Rerun(assignment, [*user_files.code(source), *_brought_in(planned)] if copies else [], [])


def replay(source: Archive, out: Path | None, command: Sequence[str]) -> Rerun:
    """Every comparison, into a new archive that has copies of the same files."""
    _refuse_live(source)
    planned, now = _pinned(source), describe(source.plan, command)
    with scratch.folder() as folder:
        whole = source if source.path.is_dir() else packing.unpack(source.path, folder)
        # A damaged copy is refused before a new archive is made.
        user_files.locator(whole, prefer_originals=False)
        new = load(writing.create(out, planned, now, whole))
    locate = user_files.locator(new, prefer_originals=False)
    assignment = Assignment(new.path, [(comparison, 1) for comparison in planned.comparisons], locate)
    code = [*user_files.code(new), *_brought_in(planned)]
    return Rerun(assignment, code, list(differences(source.environment, now)))


def _refuse_live(source: Archive) -> None:
    definitions = (case.definition for case in source.plan.cases)
    if any(live.is_live(target) for each in definitions for target in kind_of(each).code(each)):
        raise ConfigError(
            f"{source.path} cannot be run again: mlbench.benchmark made it from live callables and arrays, "
            "and an archive keeps neither. Call mlbench.benchmark again, or put the functions in a file and "
            "name them as file.py:name"
        )


def _brought_in(planned: Plan) -> list[str]:
    """The packages that it installs, and the commits that it checks out."""
    environments = {case.environment for case in planned.cases if case.environment}
    pins = {pin for each in environments for pin in each.pins or (*each.requirements, *each.files)}
    commits = (f"commit {case.commit.hash}" for case in planned.cases if case.commit)
    return [*sorted(pins), *dict.fromkeys(commits)]


def _pinned(source: Archive) -> Plan:
    """Its plan, with each hub model at the revision that the archive has."""
    details = {record.id: record.details for record in source.records if "revision" in record.details}

    def model(definition: Definition) -> str:
        return json.dumps([definition.kind, definition.target, definition.options.get("revision")])

    known = {model(case.definition): details[case.id] for case in source.plan.cases if case.id in details}

    def pin(definition: Definition) -> Definition:
        return kind_of(definition).pinned(definition, known.get(model(definition), {}))

    def pin_all(comparison: Comparison) -> Comparison:
        cases = tuple(
            case.model_copy(update={"definition": pin(case.definition)}) for case in comparison.cases
        )
        return comparison.model_copy(
            update={"cases": cases, "standard": comparison.standard and pin(comparison.standard)}
        )

    return (
        source.plan.model_copy(update={"comparisons": tuple(map(pin_all, source.plan.comparisons))})
        if known
        else source.plan
    )


def other_inputs(source: Archive, replayed: Archive) -> list[str]:
    """The benchmarks whose inputs were not the same bytes in a replay."""
    before = {record.id: record.checksums for record in source.records if record.checksums}
    changed = (r for r in replayed.records if r.checksums and before.get(r.id, r.checksums) != r.checksums)
    return sorted({record.benchmark for record in changed})


def differences(then: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key in dict.fromkeys([*then, *now]):
        old, new = then.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from differences(old, new, f"{prefix}{key}.")
        elif old != new and (prefix or key != "command"):
            yield f"{prefix}{key}: {'none' if old is None else old} -> {'none' if new is None else new}"


def _refuse_other_frameworks(source: Archive, now: Mapping[str, Any]) -> None:
    """Only frameworks that already have a time in the archive count, so a missing one may be installed."""
    changed = set()
    for record in source.records:
        # The plan pins all that `install` builds.
        if record.seconds is None or record.installed:
            continue
        label = record.settings.get("python")
        then, here = (
            e.get("interpreters", {}).get(label, {}) if label else e for e in (source.environment, now)
        )
        if not then:
            raise ConfigError(
                f"{source.path} has lost its environment.json, so versions cannot be compared. "
                f"Use: mlbench replay {source.path}"
            )
        known = record.backend in backends.registered()
        # By prefix, since a framework may come as tensorflow-cpu, or as jax with jaxlib.
        stems = (*record.versions, *(backends.backend(record.backend).packages if known else ()))
        stems = tuple(stem for stem in stems if stem != "python")
        old, new = (
            {
                "python": e.get("python"),
                **{
                    name: version for name, version in e.get("packages", {}).items() if name.startswith(stems)
                },
            }
            for e in (then, here)
        )
        changed |= set(differences(old, {name: new.get(name) for name in old}))
    if changed:
        raise ConfigError(
            f"{source.path} was timed with other versions ({'; '.join(sorted(changed))}), and an "
            "archive never mixes them. Rebuild its environment from its requirements.txt, or use: "
            f"mlbench replay {source.path}"
        )
