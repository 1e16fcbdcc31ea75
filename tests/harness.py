"""Running one case's first call in a real worker and judging it, with no timing."""

import functools
import os
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from mlbench.cli.doctor import ONE_CALL
from mlbench.core import backends, catalog
from mlbench.core.plan import Definition, Input
from mlbench.engine.engine import Engine
from mlbench.engine.workers.pool import Pool
from mlbench.engine.workers.processes import Worker
from mlbench.kinds.hub.kind import PRELOAD
from mlbench.planning.comparisons import make_comparison
from mlbench.planning.contenders import Contender, Interpreter
from mlbench.planning.workloads import make_workload
from mlbench.settings import Options
from mlbench.worker import Job, Unsupported, parts
from mlbench.worker.messages import Inspection, Prepared
from mlbench.worker.parts.keras_steps import KerasStepsPart
from mlbench.worker.process.session import Session

TIMEOUT = 600.0
DEVICE = os.environ.get("MLBENCH_DEVICE", "cpu")

_cleanup = ExitStack()
# A process can be given another case only if these are the same.
START_UP = ("threads", "dtype", "device", "tf32", "onednn", "shards", "compile", "mode")
MOST_PARKED = 12
ROOT = Path(__file__).parents[1]
# The frameworks that take seconds to import.
SHARED = ("tf", "jax", "torch", "paddle")
LANGUAGE_MODELS = [*backends.backend("torch").llm_modules, "transformers.models.llama.modeling_llama"]
LANGUAGE_MODELS += [f"mlbench.kinds.llm.{name}" for name in ("source", "converting", "prepare")]
KINDS = [f"mlbench.kinds.{name}.prepare" for name in ("graph", "function", "factory", "micro", "task")]
# What each worker that quantises would otherwise import for itself.
QUANTIZERS = {"openvino": ("nncf",), "onnxruntime": ("mlbench_onnxruntime.quantizers",)}
# The same for most workers of any backend, and for those of references.
COMMON = ("numpy.ma", "numpy.random", "concurrent.futures.thread", "threadpoolctl")


@dataclass
class Outcome:
    status: str
    reason: str | None
    verdict: object
    settings: dict
    details: dict
    evidence: dict = field(repr=False)
    first: Prepared = field(repr=False)
    inspection: Inspection = field(repr=False)
    job: Job | None = field(repr=False)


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
    pool().reusing = not fresh
    try:
        with engine().checked(comparison(written, contenders, interpreter)) as runs:
            return [_outcome(run) for run in runs]
    finally:
        pool().reusing = False


def records(written, contenders, **options):
    """A whole comparison with next to no timing, so that later calls and new values are checked too."""
    return engine().run(comparison(written, contenders, measure=ONE_CALL.measure, **options), calibrate=False)


def comparison(written, contenders, interpreter=None, **options):
    """`written` is a definition, or a dict of variants. The first contender has the workload's settings."""
    values = {key: value for key, value in contenders[0].items() if key in catalog.WORKLOAD}
    workload = make_workload("test", written if isinstance(written, dict) else {None: written}, values)
    python = interpreter and Interpreter(str(interpreter), "other")
    own = ({key: value for key, value in each.items() if key not in values} for each in contenders)
    return make_comparison(
        workload, [Contender({"device": DEVICE} | each, python) for each in own], Options(**options)
    )


def call_beside(settings, function, payload, keras=False, preload=()):
    """Call "module:function" in a fresh process that has imported the framework."""
    case = SimpleNamespace(settings=settings, interpreter=None, checkout=None)
    log = Path(tempfile.mkdtemp(dir=pool().scratch), "log")
    worker = Worker(
        pool().server_for(case, Job("graph", settings, "", preload=("keras",) * keras + preload)),
        log,
        TIMEOUT,
    )
    try:
        return worker.ask(Session.call, function, payload)
    finally:
        worker.close()
        print(log.read_text())


def _outcome(run):
    inspection = run.first.inspection
    arrays = {name: np.load(path) for name, path in inspection.evidence.items()}
    status, reason = (run.failure.status, str(run.failure)) if run.failure else ("ok", None)
    settings = inspection.settings or run.started.settings
    return Outcome(
        status, reason, run.verdict, settings, inspection.details, arrays, run.first, inspection, run.job
    )


class ParkedWorker(Worker):
    """Closing it keeps it for another case, unless it has failed."""

    def __init__(self, key, pool, *arguments):
        self.key, self.pool, self.sound, self.unanswered = key, pool, True, 0
        super().__init__(*arguments)

    def _answer(self):
        self.sound = False
        try:
            answer = super()._answer()
        except Unsupported:
            # The answer to a request that was already on its way must not be taken for the next case's.
            self.sound = self.unanswered == 1
            raise
        finally:
            self.unanswered -= 1
        self.sound = True
        return answer

    def send(self, *request):
        self.unanswered += 1
        return super().send(*request)

    def close(self, grace=0.0):
        if not self.sound:
            return super().close(grace)
        self.pool.parked[self.key] = self
        self.pool.close_parked(MOST_PARKED)
        return None


class SessionPool(Pool):
    """Starting a framework costs more than most checks do, so servers and workers last for the session."""

    reusing = False

    def __init__(self, logs):
        super().__init__(logs)
        self.parked = {}

    def prune(self):
        pass

    def close_parked(self, keep=0):
        while len(self.parked) > keep:
            Worker.close(self.parked.pop(next(iter(self.parked))))

    def server(self, name, python=None, preload=(), environment=(), *rest):
        if python is None:
            preload = [*preload, *COMMON]
            if name == "onnxruntime":
                preload += ["tests.no_spinning"]
                environment = {"PYTHONPATH": str(ROOT)} | dict(environment)
        return super().server(name, python, preload, dict(environment), *rest)

    def server_for(self, case, job):
        """One server for all that a framework is asked to do, and one more with Keras."""
        backend = backends.backend(job.settings.backend)
        if (job.settings.quantize != "none" or job.kind == "llm") and not case.interpreter:
            job = replace(job, preload=(*job.preload, *QUANTIZERS.get(backend.name, ())))
        if job.kind == "llm" and backend.name not in SHARED:
            # Each conversion would import these anew.
            preload = [*backend.preload(job), *job.preload, *LANGUAGE_MODELS]
            return self.server(backend.name, None, preload, {"PYTHONPATH": str(ROOT)})
        if backend.name not in SHARED or case.interpreter or job.settings.variables:
            return super().server_for(case, job)
        everything = replace(job, settings=replace(job.settings, mode="train", compile="jit"))
        preload = [*backend.preload(everything), *KINDS, "pytest"]
        # Importing TensorFlow imports Keras anyway.
        if "keras" in job.preload or backend.name == "tf":
            preload += ["mlbench.worker.keras.models", parts.module(backend, KerasStepsPart)]
            # On any backend, Keras imports it to load a model, which would take seconds in each worker.
            preload += ["tensorflow"]
        if set(PRELOAD["transformers"]) & set(job.preload):
            preload += LANGUAGE_MODELS
            preload += [f"transformers.models.{name}.modeling_{name}" for name in ("bert", "resnet")]
        if backend.name == "torch":
            preload += ["torch.onnx._internal.exporter._compat", "onnxscript.optimizer"]
            preload += ["onnxscript.function_libs.torch_lib.ops"]
        variables = {"PYTHONPATH": str(ROOT), "KERAS_BACKEND": backend.keras or ""}
        return self.server(backend.name, None, preload, backend.environment(job) | variables)

    def worker(self, case, job, seconds):
        if not self.reusing:
            return super().worker(case, job, seconds)
        server = self.server_for(case, job)
        key = (server, *(getattr(case.settings, name) for name in START_UP))
        worker = self.parked.pop(key, None) or ParkedWorker(key, self, server, self.log("workers"), seconds)
        worker.seconds_left = seconds
        worker.resume()
        return worker


@functools.cache
def pool():
    """Workers' output is under `pool().logs`."""
    folder = _cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mlbench-tests-"))
    return _cleanup.enter_context(SessionPool(Path(folder, "logs")))


@functools.cache
def engine():
    return Engine(pool())


def close():
    _cleanup.close()
