"""Running one case's first call in a real worker and judging it, with no timing."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from mlbench import backends
from mlbench.cases import Case, Definition, Input
from mlbench.kinds import kind
from mlbench.worker import Settings

TIMEOUT = 600.0
DEVICE = os.environ.get("MLBENCH_DEVICE", "cpu")

_cleanup = ExitStack()
_pools = []
_workers = {}


@dataclass
class Outcome:
    status: str
    reason: str | None
    verdict: object
    settings: dict
    details: dict
    evidence: dict = field(repr=False)
    # The worker's whole answer: notes, metrics, unranked, peak_memory_bytes and so on.
    facts: dict = field(repr=False)


def definition(target, inputs=(), kind="op", options=(), tolerance=None, **args):
    specs = {
        name: Input(**spec) if isinstance(spec, dict) else Input(shape=tuple(spec))
        for name, spec in dict(inputs).items()
    }
    return Definition(
        kind=kind, target=target, inputs=specs, args=args, options=dict(options), tolerance=tolerance
    )


def check(written, backend, fresh=False, interpreter=None, **settings):
    """One contender. Its worker is kept for the next check that starts up alike, unless `fresh`."""
    return check_together(written, [{"backend": backend, **settings}], fresh, interpreter)[0]


def check_together(written, contenders, fresh=False, interpreter=None):
    """Several contenders, each a dict of settings, so that they can be held against each other."""
    from mlbench.running.comparison.contender import Contender
    from mlbench.running.comparison.judging import evidence, judge
    from mlbench.running.comparison.staging import Stage

    folder = Path(tempfile.mkdtemp(dir=pool().scratch))
    stage = Stage(pool(), folder, Path, TIMEOUT)
    field = []
    for number, chosen in enumerate(contenders):
        defaults = {"compile": backends.backend(chosen["backend"]).compile[0], "device": DEVICE}
        settings = Settings(**defaults | chosen)
        resolved = kind(written.kind).resolve(written, settings)
        case = Case(
            id=f"case{number}",
            definition=resolved,
            settings=settings,
            contender=chosen,
            interpreter=interpreter,
        )
        contender = Contender(case, stage.log(case), TIMEOUT)
        field.append(contender)
        with contender.attempt():
            contender.staged = stage.add(case)
            _first_call(contender, fresh)
    judge(field)
    outcomes = []
    for contender in field:
        facts, failure = contender.facts, contender.failure
        arrays = {k: np.array(v) for k, v in evidence(contender).items()} if "evidence" in facts else {}
        status, reason = (failure.status, str(failure)) if failure else ("ok", None)
        read_back, details = facts.get("settings", {}), facts.get("details", {})
        outcomes.append(Outcome(status, reason, contender.verdict, read_back, details, arrays, facts))
    shutil.rmtree(folder, ignore_errors=True)
    return outcomes


def _first_call(contender, fresh):
    from mlbench.running.workers.processes import Worker
    from mlbench.worker.outcomes import Unsupported

    staged, settings = contender.staged, contender.case.settings
    server = staged.server()
    start_up = ("threads", "dtype", "device", "tf32", "onednn", "shards", "compile", "mode")
    key = (server, *(getattr(settings, name) for name in start_up))
    worker = (not fresh and _workers.pop(key, None)) or Worker(server, pool().logs / "workers.log", TIMEOUT)
    worker.patience, keep = TIMEOUT, False
    try:
        plugin = backends.registered()[settings.backend].value
        contender.facts |= worker.ask("start", backend=plugin, job=asdict(staged.job), cpus=staged.cpus)
        contender.facts |= worker.ask("prepare", evidence=staged.job.folder, whole_run=contender.whole_run)
        keep = True
    except Unsupported:
        keep = True
        raise
    finally:
        if keep and not fresh:
            _workers[key] = worker
        else:
            worker.close()
        while len(_workers) > 12:
            _workers.pop(next(iter(_workers))).close()


def pool():
    """The test session's pool. Workers' output is under `pool().logs`."""
    from mlbench.running.workers.pool import Pool

    if not _pools:
        logs = _cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mlbench-logs-"))
        _pools.append(_cleanup.enter_context(Pool(Path(logs))))
    return _pools[0]


def close():
    _workers.clear()
    _pools.clear()
    _cleanup.close()
