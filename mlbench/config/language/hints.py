"""What to write instead of an unknown key or value, where nearness of spelling would not find it."""

from collections.abc import Iterable
from typing import Any

from mlbench.core import catalog
from mlbench.errors import unknown

# Other tools' words for our settings.
KEYS = {
    **dict.fromkeys(("precision", "data_type"), "dtype"),
    **dict.fromkeys(("framework", "runtime", "engine", "provider"), "backend"),
    **dict.fromkeys(("iterations", "iters", "repeat", "repeats", "runs", "number"), "steps"),
    **dict.fromkeys(("output", "output_dir", "outdir"), "out"),
    **dict.fromkeys(("cores", "cpus"), "threads"),
    "lr": "learning_rate",
    "amp": "autocast",
    "gpu": "device",
    "benchmark": "only",
}
TORCH_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
VALUES = {
    **{("compile", mode): f"compile=jit compile_options.mode={mode}" for mode in TORCH_MODES},
    ("compile", "true"): "compile=jit",
    ("compile", "false"): "compile=eager",
    ("compile", "inductor"): "backend=torch compile=jit",
    ("dtype", "tf32"): "tf32=true",
    ("dtype", "amp"): "autocast=bfloat16",
    ("mode", "forward"): "mode=infer",
    ("mode", "backward"): "mode=grad",
}


def unknown_key(what: str, key: str, valid: Iterable[str]) -> str:
    names = list(valid)
    if KEYS.get(key) in names:
        return f"unknown {what} {key!r}. Did you mean {KEYS[key]!r}?"
    return unknown(what, key, names)


def unknown_value(key: str, value: Any, valid: Iterable[str]) -> str:
    """Also where it is another setting's value, as in dtype=int8 or device=jax."""
    word = catalog.typed(value).lower()
    owners = [other for other in catalog.ROWS if word in catalog.suggestions(other) and other != key]
    instead = VALUES.get((key, word))
    if instead is None and len(owners) == 1 and word != catalog.typed(catalog.DEFAULTS[owners[0]]):
        instead = f"{owners[0]}={word}"
    return f"unknown {key} {value!r}. Write {instead} instead." if instead else unknown(key, value, valid)
