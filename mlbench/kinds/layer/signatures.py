"""The names and arguments of Keras's layers. Importing Keras takes seconds, so its answer is kept on disk."""

import contextlib
import functools
import importlib.metadata
import os
import subprocess
import sys
import zlib
from pathlib import Path

import platformdirs
from pydantic import TypeAdapter

from mlbench.core import backends
from mlbench.core.plan import Frozen

SCRIPT = Path(__file__).with_name("inspection.py")


class Signature(Frozen):
    arguments: frozenset[str]
    required: tuple[str, ...]
    # The parameters of its `call`, in order.
    called_with: tuple[str, ...]


@functools.cache
def layers() -> dict[str, Signature]:
    """Empty if this interpreter cannot import Keras 3. The worker then checks the names."""
    parse = TypeAdapter(dict[str, Signature]).validate_json
    usable = [each.keras for each in backends.loadable() if each.keras and backends.installed(each.name)]
    installed = next(iter(importlib.metadata.distributions(name="keras")), None)
    if not installed:
        return {}
    name = f"keras-{installed.version}-{zlib.crc32(SCRIPT.read_bytes()):x}.json"
    kept = platformdirs.user_cache_path("mlbench") / name
    with contextlib.suppress(OSError, ValueError):
        return parse(kept.read_bytes())
    for backend in "numpy", *usable:
        variables = os.environ | {"KERAS_BACKEND": backend}
        done = subprocess.run([sys.executable, "-P", SCRIPT], env=variables, capture_output=True)
        if done.returncode == 0:
            answer = done.stdout.splitlines()[-1]
            with contextlib.suppress(OSError):
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_bytes(answer)
            return parse(answer)
    return {}
