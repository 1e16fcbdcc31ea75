"""The Poplar SDK is built for Python 3.8, so the worker and the plugins must run on it."""

import ast
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.popart.sdk import interpreter

ROOT = Path(__file__).parents[2]
WORKER = sorted((ROOT / "mlbench/worker").rglob("*.py"))
# Frameworks may be missing there. Any other failure to import is a fault of ours.
IMPORT_ALL = """
import importlib, sys
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        frameworks = "keras tensorflow jax torch paddle onnx openvino nncf threadpoolctl"
        if error.name not in f"{frameworks} ctranslate2 onnxruntime_genai transformers".split():
            raise
"""


def test_the_worker_and_the_plugins_parse_as_python_38():
    files = [ROOT / "mlbench/__init__.py", *WORKER, *(ROOT / "plugins").rglob("*.py")]
    assert len(files) > 50
    for path in files:
        ast.parse(path.read_text(encoding="utf-8"), str(path), feature_version=(3, 8))


@pytest.fixture(scope="module")
def python38(tmp_path_factory):
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = filter(None, [*pyenv.glob("versions/3.8*/bin/python"), shutil.which("python3.8")])
    # A shim of pyenv's may be on PATH with no interpreter behind it.
    working = (
        path for path in candidates if not subprocess.run([path, "-V"], capture_output=True).returncode
    )
    base = next(working, None)
    if base is None:
        pytest.skip("there is no Python 3.8 on PATH or under pyenv's root")
    venv = tmp_path_factory.mktemp("python38")
    subprocess.run([base, "-m", "venv", "--without-pip", venv], check=True)
    install = ["install", "-q", "--no-deps", "--no-compile", "--target", venv / "lib/python3.8/site-packages"]
    subprocess.run([base, "-m", "pip", *install, "numpy", "onnxruntime"], check=True)
    return venv / "bin/python"


def test_every_module_imports_on_python_38(python38, tmp_path):
    files = [path.relative_to(ROOT) for path in WORKER]
    files += [path.relative_to(ROOT / "plugins") for path in (ROOT / "plugins").rglob("*.py")]
    names = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in files]
    path = os.pathsep.join(map(str, [ROOT, ROOT / "plugins", ROOT / "tests/popart/double"]))
    done = subprocess.run(
        [interpreter(tmp_path, path, python38), "-c", IMPORT_ALL, *names], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_sweep_runs_on_python_38_without_onnx(python38, user):
    user.write(
        "conf/experiment/chain.yaml", "benchmarks: {chain: {model: multi_shard, args: {hidden_size: 4}}}"
    )
    overrides = ["backend=popart", "device=ipu", "mode=infer,train", "shards=2", "batches_per_step=2"]
    python = interpreter(user.folder, python=python38)
    records = user.sweeps("+experiment=chain", *overrides, f"python=sdk:{python}", "measure=quick")
    found = [(r["status"], r["check"]["against"], r["versions"]["python"][:4]) for r in records]
    assert found == [("ok", "reference", "3.8.")] * 2
