"""Old releases of the frameworks, with none installed. `make oldest` runs real ones."""

import re
import tomllib
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from mlbench.core import backends
from mlbench.worker import Backend, Failure, Job, Mismatch, OutOfMemory, Settings, errors
from mlbench.worker.process.session import Session
from mlbench_onnx import export, staging
from tests import harness
from tests.harness import ROOT, check, definition
from tests.oldest.environments import ENVIRONMENTS
from tests.operators.local import Local
from tests.popart.sdk import interpreter

OLDEST = {name: backends.backend(name).oldest for name in ENVIRONMENTS} | {"keras": errors.OLDEST_KERAS}
RELU = definition("relu", {"x": (4,)})
ENCODER = definition("transformer", kind="model", timesteps=3, hidden_size=8, heads=2)
OLD_NUMPY = "import numpy\nnumpy.__version__ = '1.16.6'\n"
NO_PLUGIN = "import sys\nsys.modules['mlbench_onnxruntime.runtime'] = None\n"
# It refuses a model as onnxruntime 1.17 does.
OLD_ONNXRUNTIME = """
import onnx, onnxruntime

class Session(onnxruntime.InferenceSession):
    def __init__(self, path, *args, **named):
        if (version := onnx.load(path).ir_version) > 9:
            raise RuntimeError(f"Unsupported model IR version: {version}, max supported IR version: 9")
        super().__init__(path, *args, **named)

onnxruntime.InferenceSession = Session
"""


def starting_with(folder, code):
    """An interpreter that runs this code first."""
    (folder / "sitecustomize.py").write_text(code)
    return interpreter(folder, folder)


def test_every_shipped_backend_but_popart_has_an_oldest_release():
    shipped = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][backends.GROUP]
    assert {name for name in shipped if backends.backend(name).oldest} == shipped.keys() - {"popart"}
    assert ENVIRONMENTS.keys() == shipped.keys() - {"popart"}


def test_the_docs_have_the_oldest_releases():
    section = (
        (ROOT / "docs/reference/backends.md")
        .read_text()
        .partition("## Old releases")[2]
        .partition("\n## ")[0]
    )
    assert dict(re.findall(r"^\| (\w+) \| (\d[\d.]+) \|", section, re.M)) == OLDEST


# The controller's own NumPy is a dependency, with a higher bound.
@pytest.mark.parametrize("name", sorted(OLDEST.keys() - {"numpy"}))
def test_each_extra_asks_for_the_oldest_release(name):
    extra = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][name]
    package = "keras" if name == "keras" else ENVIRONMENTS[name].package.removesuffix("-cpu")
    found = [re.match(rf"{package}(?:-cpu)?(?:>=([\d.]+))?(;|$)", each) for each in extra]
    assert {each[1] for each in found if each} == {OLDEST[name]}


@pytest.mark.parametrize(
    ("version", "is_old"),
    [
        *((version, True) for version in ("2.2.2+cu121", "1.13.1", "2", "0.4.1")),
        *((version, False) for version in ("2.3", "2.3.0a0+git12ab", "2.10.0", "2024.6.0-17404-4c0f/2024/6")),
        *((version, False) for version in ("0.0.0", "", "nightly")),
    ],
)
def test_versions_compare_by_their_numbers(version, is_old):
    backend = SimpleNamespace(modules=("frame", "framelib"), oldest="2.3.0")
    assert bool(errors.too_old(backend, {"frame": version, "framelib": "0.1"})) == is_old


def test_a_plugin_that_names_no_release_has_no_floor_but_that_of_keras():
    assert errors.too_old(Backend(), {"numpy": "0.1"}) is None
    found = errors.blaming_age(Failure("AttributeError"), Backend(), {"keras": "2.15.0"})
    assert found.status == "unsupported"
    assert f"keras 2.15.0 is older than {errors.OLDEST_KERAS}" in str(found)


@pytest.mark.parametrize("failure", [Mismatch("wrong"), OutOfMemory("full")])
def test_age_hides_no_wrong_result_or_lack_of_memory(failure):
    assert errors.blaming_age(failure, Backend(), {"keras": "2.15.0"}) is failure


def test_what_an_older_release_cannot_run_is_unsupported_and_the_rest_is_noted(tmp_path):
    python = starting_with(tmp_path, OLD_NUMPY + "numpy.tanh = None\n")
    too_old = f"numpy 1.16.6 is older than {OLDEST['numpy']}"
    (failed,) = harness.records(definition("tanh", {"x": (4,)}), [{"backend": "numpy"}], interpreter=python)
    assert failed.status == "unsupported"
    assert too_old in failed.reason and "TypeError" in failed.reason
    (ran,) = harness.records(RELU, [{"backend": "numpy"}], interpreter=python)
    assert (ran.status, ran.check.against) == ("ok", "reference")
    assert [note for note in ran.notes.values() if too_old in note]


def test_an_older_release_that_crashes_is_unsupported(tmp_path):
    python = starting_with(tmp_path, OLD_NUMPY + "import os\nnumpy.tanh = lambda x: os.abort()\n")
    (found,) = harness.records(definition("tanh", {"x": (4,)}), [{"backend": "numpy"}], interpreter=python)
    assert found.status == "unsupported"
    assert "1.16.6 is older than" in found.reason and "signal 6" in found.reason


def test_an_older_release_that_the_plugin_cannot_import_is_unsupported(tmp_path):
    python = starting_with(tmp_path, "import onnxruntime\nonnxruntime.__version__ = '1.2.0'\n" + NO_PLUGIN)
    (found,) = harness.records(RELU, [{"backend": "onnxruntime"}], interpreter=python)
    assert found.status == "unsupported"
    assert f"1.2.0 is older than {OLDEST['onnxruntime']}" in found.reason and "not import" in found.reason


def test_an_explain_that_raises_leaves_the_cases_own_error():
    session = Session()
    session.runtime = SimpleNamespace(explain=lambda error: np.NoSuchError)
    assert session.failed(ValueError("its own")) == {"status": "error", "reason": "ValueError: its own"}


def test_a_runtime_that_lacks_the_newer_opset_gets_the_operator_spelt_out(tmp_path):
    old = check(ENCODER, "onnxruntime", interpreter=starting_with(tmp_path, OLD_ONNXRUNTIME), batch_size=2)
    new = check(ENCODER, "onnxruntime", batch_size=2)
    for outcome in old, new:
        assert (outcome.status, outcome.verdict.against) == ("ok", "reference"), outcome.reason
    assert [note for note in old.inspection.notes if "fused attention of opset 23" in note]
    assert not new.inspection.notes


def test_both_models_share_one_file_of_large_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "MOST_INLINE_BYTES", 0)
    graph = Local(ENCODER).graph
    shapes = {tensor.name: tensor.shape for tensor in graph.inputs}
    monkeypatch.setattr(Job, "array", lambda _, name: np.random.rand(*shapes[name]))
    job = Job("graph", Settings("onnxruntime"), str(tmp_path))
    staging.write_model(graph, job)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data", "older.onnx"]
    new, old = onnx.load(staging.model_path(job)), onnx.load(staging.older_model_path(job))
    assert [model.opset_import[0].version for model in (new, old)] == [23, 20]
    assert old.graph.initializer and old.graph.initializer == new.graph.initializer
    onnx.checker.check_model(old, full_check=True)
