"""The environment variables of a case's workers: the user's, and those that mlbench must have its way on."""

import os

from mlbench.core import backends
from mlbench.worker import Job, Unsupported

# Runtimes size these pools from `threads` after the import, whatever the variables say.
THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC"),
    *("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
)
# The controller locks and records the GPU that its own values of these give. Where it has none,
# workers have the value here.
GPU_NUMBERING = {"CUDA_VISIBLE_DEVICES": None, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
# mlbench sends nothing, and nor may the libraries in its workers. An upload would also disturb a timing.
NO_TELEMETRY = dict.fromkeys(
    ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY"), "1"
)


def for_workers(job: Job) -> dict[str, str]:
    """What to add to the controller's own environment."""
    asked = {name: value for name, value in job.settings.variables.items() if name not in _lost(job)}
    merged = asked | _required(job)
    return {name: value for name, value in merged.items() if value is not None}


def overruled(job: Job) -> str | None:
    """A note on the variables of `hydra.job.env_set` that have no effect on this case.

    Raises Unsupported for one of `env`, since the contender would be named for a value that it never had.
    """
    lost = _lost(job)
    for name in lost:
        if name in (job.settings.env or ()):
            raise Unsupported(f"env cannot set {name}, since {lost[name]}")
    reasons = "; ".join(f"{name}, since {why}" for name, why in lost.items())
    return f"hydra.job.env_set has no effect on {reasons}" if lost else None


def _lost(job: Job) -> dict[str, str]:
    """The user's variables that a setting contradicts, each with the reason."""
    ours = dict.fromkeys(THREAD_COUNTS, str(job.settings.threads)) | _required(job)
    asked = job.settings.variables.items()
    return {name: _why(name, ours[name]) for name, value in asked if ours.get(name, value) != value}


def _required(job: Job) -> dict[str, str | None]:
    """None is a variable that must stay as the controller has it, which is unset."""
    backend = backends.backend(job.settings.backend)
    on_gpu = job.settings.device.startswith("cuda")
    numbering = {name: os.environ.get(name, unset) for name, unset in GPU_NUMBERING.items() if on_gpu}
    keras = {"KERAS_BACKEND": backend.keras} if backend.keras else {}
    return {**numbering, **backend.environment(job), **keras}


def _why(name: str, ours: str | None) -> str:
    if name in GPU_NUMBERING:
        return "the setting `device` picks the GPU, as in device=cuda:1"
    if name.endswith("_THREADS") or name in THREAD_COUNTS:
        return "the setting `threads` decides the number of threads"
    return f"this backend and its settings need it to be {ours!r}"
