"""From a script with the real frameworks, and from a real Jupyter kernel."""

import subprocess
import sys
from pathlib import Path

import pytest
from jupyter_client.manager import run_kernel

import mlbench

pytestmark = pytest.mark.slow

DEFINITIONS = """
import numpy as np, mlbench
x = np.linspace(0, 1, 64)
def broken(x):
    return x[100]
"""
CALL = 'mlbench.benchmark({"old": lambda x: x**2, "new": lambda x: x * x, "bad": broken}, inputs={"x": x})'


def test_torch_modules_and_jax_functions_from_a_script():
    script = Path(__file__).with_name("with_frameworks.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout == "" and "3/3 cases" in done.stderr


def test_a_cell_shows_its_progress_and_then_the_table(tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    messages = []
    with run_kernel(startup_timeout=120) as kernel:
        for cell in (DEFINITIONS, CALL):
            reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=300)["content"]
            assert reply["status"] == "ok", reply

    def shown(kind):
        return [each["content"]["data"] for each in messages if each["msg_type"] == kind]

    *bars, last = shown("update_display_data")
    assert "<progress" in bars[0]["text/html"] and not last["text/html"]
    (table,) = shown("execute_result")
    assert "old (baseline)" in table["text/plain"] and "old (baseline)" in table["text/html"]
    (folder,) = Path("outputs").iterdir()
    _, new, bad = mlbench.load(folder).records
    assert new.ratio.checked and new.ratio.low < new.ratio.high
    assert bad.reason.endswith(":4: return x[100])")
