"""What the kinds that run a Keras object have in common."""

from mlbench.worker import Backend, Settings

MODES = ("infer", "grad", "train")
# Keras has no say in these, or takes them as a layer's arguments.
NOT_APPLIED = ("layout", "view", "rnn_impl", "shards", "batches_per_step")


def uses(settings: Settings) -> list[str]:
    """For `Kind.uses`. It names those that are refused, so that they are not dropped in silence."""
    used = {"num_samples": settings.loop == "keras", "optimizer": settings.mode == "train"}
    return [*NOT_APPLIED, *(key for key, is_used in used.items() if is_used)]


def refusal(settings: Settings, backend: Backend) -> str | None:
    if not (backend.keras and backend.has_part("keras_steps")):
        return f"Keras does not run on {backend.name}"
    if settings.mode not in MODES:
        return f"Keras benchmarks have no mode={settings.mode}; use mode={' or '.join(MODES)}"
    if settings.loop == "keras" and settings.mode == "grad":
        return "loop=keras times predict or fit; use mode=infer or train"
    if settings.loop == "keras" and settings.cache == "cold":
        return "loop=keras goes through its own samples; use cache=warm"
    plain = Settings(backend.name)
    for key in NOT_APPLIED:
        if getattr(settings, key) != getattr(plain, key):
            return f"Keras runs a layer as its arguments say; leave {key} at its default"
    return None


def preload(backend: Backend) -> tuple[str, ...]:
    return ("keras", f"{type(backend).__module__}.keras_steps")


def environment(backend: Backend) -> dict[str, str]:
    return {"KERAS_BACKEND": backend.keras} if backend.keras else {}
