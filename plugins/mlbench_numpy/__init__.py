"""The NumPy backend."""

from __future__ import annotations

from mlbench.worker import Backend, Job, Settings

# Each BLAS reads one of these when NumPy is imported.
THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OMP_NUM_THREADS",
)


class NumpyBackend(Backend):
    name = "numpy"
    aliases = ("np",)
    modules = ("numpy",)
    packages = ("numpy", "scipy", "threadpoolctl")
    oldest = "1.17.3"
    runtime_class = "mlbench_numpy.runtime:NumpyRuntime"
    modes = ("infer", "eval")
    applied_settings = (*Backend.applied_settings, "weights")

    def environment(self, job: Job) -> dict[str, str]:
        return dict.fromkeys(THREAD_VARIABLES, str(job.settings.threads))

    def preload(self, job: Job) -> tuple[str, ...]:
        nodes = job.graph.nodes if job.graph else ()
        needs_erf = any(node.op == "gelu" and not node.args["approximate"] for node in nodes)
        return (*super().preload(job), "numpy.random", *(["scipy.special"] if needs_erf else []))

    def refusal(self, settings: Settings) -> str | None:
        if settings.dtype == "bfloat16":
            return "NumPy has no bfloat16; use dtype=float32 or float16"
        if settings.tf32:
            return "NumPy has no TF32; use tf32=false"
        return super().refusal(settings)


backend = NumpyBackend()
