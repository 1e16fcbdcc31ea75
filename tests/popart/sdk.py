"""Interpreters that have the double, or something else, as their `popart`."""

import shlex
import sys
from pathlib import Path

DOUBLE = Path(__file__).parent / "double"


def interpreter(folder, path=DOUBLE, python=sys.executable, **variables):
    """A script for `python=`. Like the SDK's `enable` script, it puts `path` on PYTHONPATH."""
    variables = {"PYTHONPATH": path, **{f"POPART_DOUBLE_{key.upper()}": v for key, v in variables.items()}}
    assignments = " ".join(f"{key}={shlex.quote(str(value))}" for key, value in variables.items())
    script = Path(folder) / "python-with-popart"
    script.write_text(f'#!/bin/sh\n{assignments} exec {shlex.quote(str(python))} "$@"\n')
    script.chmod(0o755)
    return str(script)
