"""What a record says of its environment and its commit, and whether the commit's own code ran."""

import functools
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from mlbench.core import backends
from mlbench.core.origins import Checkout, Environment
from mlbench.core.plan import Case
from mlbench.engine.run import Run
from mlbench.kinds.registry import kind_of
from mlbench.kinds.shared import targets
from mlbench.results.records import Installed, Position, Revision, version_changes
from mlbench.versions import environments, git
from mlbench.worker import Mismatch, Unavailable
from mlbench.worker.process import inventory
from mlbench.worker.user.imports import in_site_packages

NOT_ITS_CODE = "none of the commit's code ran in this case, so it cannot show a change between commits"


def verify(run: Run) -> None:
    """A case that ran other code than its commit's is `unavailable`, be its result right or wrong."""
    if run.failure and not isinstance(run.failure, Mismatch):
        return
    # An export's code runs in another process.
    imports = run.first.inspection.imports or (run.workspace.findings.imports if run.workspace else {})
    paths = {name: Path(each["path"]) for name, each in imports.items()}
    try:
        if checkout := run.case.checkout:
            _refuse_installed(checkout, paths)
            if checkout.root:
                _verify_commit(run, checkout, paths)
    except Unavailable as failure:
        run.failure = failure
    if run.case.environment and not _uses_named(run, run.case.environment, run.first.inspection.imports):
        names = ", ".join(run.case.environment.named)
        run.notes["not_imported"] = (
            f"neither your code nor the backend is known to use {names}, so its version may not affect this "
            "time. Check the name in `install`"
        )


def _uses_named(run: Run, environment: Environment, imports: Collection[str]) -> bool:
    backend = backends.backend(run.case.settings.backend)
    if not environment.named or not set(environment.named).isdisjoint(backend.packages):
        return True
    modules = environments.optional_modules(str(run.case.interpreter), environment.named)
    return modules is None or not modules.isdisjoint([*imports, *run.started.versions])


def _refuse_installed(checkout: Checkout, paths: dict[str, Path]) -> None:
    for name, path in paths.items():
        if name in checkout.packages and name not in checkout.modules and in_site_packages(str(path)):
            raise Unavailable(
                f"{name} was imported from its installed copy ({path}) and not from the commit. Import it "
                "in the file that the benchmark names, so that mlbench builds it, and keep rev_build=true"
            )


def _verify_commit(run: Run, checkout: Checkout, paths: dict[str, Path]) -> None:
    untracked = []
    for name, path in paths.items():
        is_in_working_tree = path.is_relative_to(checkout.repository) and not in_site_packages(str(path))
        if is_in_working_tree and git.tracks(checkout.repository, path):
            raise Unavailable(
                f"{name} was imported from the working tree ({path}) and not from the commit. The commit may "
                "lack it, or your code may add that folder to sys.path"
            )
        if is_in_working_tree or checkout.borrowed.get(str(path)) is False:
            untracked.append(path.name)
    later = [Path(file).name for file, is_tracked in checkout.borrowed.items() if is_tracked]
    if not _ran_its_code(run, checkout, list(paths.values())):
        if later:
            raise Unavailable(f"the commit has no {later[0]}; choose a `rev` that has that file")
        run.notes["not_its_code"] = NOT_ITS_CODE
    elif later:
        run.notes["borrowed"] = (
            f"the commit has no {later[0]}, so your working tree's copy of that file was run with the "
            "commit's code"
        )
    scripts = {
        Path(targets.split(each)[0]).name for each in kind_of(run.case.definition).code(run.case.definition)
    }
    if shared := sorted(set(untracked) - scripts):
        run.notes["untracked"] = (
            f"git does not track {', '.join(shared)}, so every commit used your working tree's copy"
        )


def _ran_its_code(run: Run, checkout: Checkout, paths: list[Path]) -> bool:
    folders = [Path(folder).resolve() for folder in (checkout.root, checkout.package) if folder]
    own = (path for path in paths if str(path) not in checkout.borrowed)
    is_framework = not set(checkout.modules).isdisjoint(run.started.versions)
    return is_framework or any(path.is_relative_to(folder) for path in own for folder in folders)


def fields(run: Run, rivals: Sequence[Run]) -> dict[str, Any]:
    origin = run.case.origin
    if origin is None:
        return {}
    return {
        "installed": _installed(run, rivals),
        "commit": origin.commit and Revision(**origin.commit.model_dump(include=set(Revision.model_fields))),
        "position": origin.point and Position(**origin.point.model_dump()),
    }


def _installed(run: Run, rivals: Sequence[Run]) -> Installed | None:
    if (ours := _built(run.case)) is None:
        return None
    alike = (each.case for each in rivals if each.case.settings.backend == run.case.settings.backend)
    first = next(case for case in alike if case.packages or not (case.environment or case.interpreter))
    # This interpreter has much that the case does not use.
    theirs = _built(first) or Installed(packages={k: v for k, v in _here().items() if k in ours.packages})
    if differing := ours.since(theirs):
        changes = ", ".join(version_changes(differing))
        run.notes["also_differ"] = (
            f"other packages had to differ too, and may be the cause of any change in time: {changes}"
        )
    return ours.model_copy(update={"also_differ": differing})


def _built(case: Case) -> Installed | None:
    if case.environment is None or case.packages is None:
        return None
    return Installed(packages=case.packages, named=case.environment.named)


@functools.cache
def _here() -> dict[str, str]:
    return inventory.take()["packages"]
