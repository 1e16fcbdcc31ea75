"""The saved model that a case ran: its entry in the record, and its copy for deployment."""

import shutil
from pathlib import Path
from typing import Any

from mlbench.engine.run import Run
from mlbench.results.records import Artifact
from mlbench.results.writing import EXPORTS

SEEDED = (
    "the model ran with random weights, so the exported file and its quality are not those of your model. "
    "To use your own weights, add `keep_weights: true` to the benchmark"
)


def described(run: Run) -> Artifact | None:
    if not (run.workspace and (findings := run.workspace.findings).files):
        return None
    made: dict[str, Any] = {}
    if findings.builds:
        made = {
            "path": findings.path,
            "method": "; ".join(build.facts["method"] for build in findings.builds),
            "build_seconds": sum(build.seconds for build in findings.builds),
        }
    return Artifact(bytes=findings.bytes, load_seconds=run.first.inspection.load_seconds, **made)


def conclude(run: Run, archive: Path | None) -> None:
    """For a case that is `ok`. With an `archive`, what was built for it is copied there."""
    if run.failure or not (run.workspace and (findings := run.workspace.findings).builds):
        return
    if not run.first.inspection.peers.as_written and (archive or run.case.settings.quantize != "none"):
        run.notes["seeded_weights"] = SEEDED
    if archive:
        folder = Path(EXPORTS, run.case.id)
        try:
            (archive / folder).mkdir(parents=True, exist_ok=True)
            for file in findings.files:
                shutil.copyfile(file, archive / folder / file.name)
        except OSError as error:
            shutil.rmtree(archive / folder, ignore_errors=True)
            run.notes["not_kept"] = (
                f"its model could not be copied to the archive ({error.strerror}), and is in {findings.path}"
            )
        else:
            findings.path = (folder / Path(str(findings.path)).name).as_posix()


def drop_damaged(runs: list[Run]) -> None:
    """A cached file that is not as it was built may be why a case failed. The next run builds it anew."""
    failed = [(run, run.workspace.findings.builds) for run in runs if run.failure and run.workspace]
    for run, builds in failed:
        if run.failure and (damaged := [build for build in builds if build.drop_if_changed()]):
            run.failure = type(run.failure)(
                f"{run.failure}. The cached model in {damaged[0].folder} had changed since it was built, "
                "and has been removed; run this again"
            )
