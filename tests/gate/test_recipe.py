"""The recipe in docs/reference/gating.md, run as it is written."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy

PAGE = (Path(__file__).parents[2] / "docs/reference/gating.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def environment(folder):
    """A virtual environment that has NumPy and nothing else. Returns its site-packages."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for part in Path(numpy.__file__).parents[1].glob("numpy*"):
        (packages / part.name).symlink_to(part)
    return packages


def run_recipe(user):
    user.write("conf/experiment/upgrade.yaml", block("yaml"))
    # No real timing may decide a test, so the sweep is brief and the threshold out of any noise's reach.
    brief = "measure.processes=2 measure.max_processes=2 measure.seconds=0.05 measure.warmup_seconds=0.05"
    script = block("sh").replace("measure=thorough", f"measure=thorough {brief}")
    script = script.replace("--by python", "--by python --threshold 10000%")
    command = f'mlbench() {{ {shlex.quote(sys.executable)} -m mlbench "$@"; }}\n{script}'
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(
        ["sh", "-ec", command], cwd=user.folder, env=variables, capture_output=True, text=True, timeout=600
    )
    verdict = user.folder / "verdict.md"
    assert verdict.exists(), done.stdout + done.stderr
    return done.returncode, verdict.read_text(encoding="utf-8")


def test_a_harmless_upgrade_passes(user):
    environment(user.folder / "old")
    environment(user.folder / "new")
    status, verdict = run_recipe(user)
    assert status == 0, verdict
    assert "1 matched, 0 added, 0 missing" in verdict
    assert "The baseline (old) is python=old" in verdict


def test_an_upgrade_that_changes_results_fails(user):
    environment(user.folder / "old")
    packages = environment(user.folder / "new")
    (packages / "upgrade.pth").write_text("import numpy; numpy.matmul = lambda x, y: 2 * (x @ y)\n")
    status, verdict = run_recipe(user)
    assert status == 3, verdict
    assert "**broken**" in verdict and "mismatch" in verdict
