import gc
import os

# Test processes share the CPUs, where threads that spin while they wait would take most of the time.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_THREAD_TIMEOUT="4", KMP_BLOCKTIME="0")
# Otherwise Inductor first builds a test program for each instruction set, which takes 20 seconds.
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"
# Tests make their own models, and serve them themselves where a hub is needed.
os.environ["HF_HUB_OFFLINE"] = "1"
# For the tests that import it outside a worker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest
from hypothesis import HealthCheck, settings

from mlbench.kinds.hub.kind import PRELOAD
from mlbench.worker import Settings
from tests import harness
from tests.user import User

# At the default of 700, a quarter of the time that collecting the tests takes goes to collecting garbage.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# `make quick` leaves out these tests, and any test on a backend that is slow to start or compile.
SLOW = (
    *("keras/test_layers", "models/test_loops", "models/test_recurrent", "models/test_shards"),
    *("models/test_training", "tasks/test_task", "usercode/", "profiles/test_frameworks", "test_docs"),
    *("test_guide", "planning/test_hydra_keys.py::test_a_key_is_applied"),
    *(f"backends/test_{name}." for name in harness.SHARED),
    *("running/test_doctor", "running/test_launchers", "running/test_surviving", "archives/"),
    *("popart/test_commands", "popart/test_python38", "popart/test_backend", "reporting/test_report"),
    *("gate/test_recipe", "checking/test_oracle", "packaging/", "settings/test_plugins", "faults/"),
    *("running/test_measuring", "running/test_stalls", "checking/test_large", "kinds/test_file"),
    *("keras/test_planning.py::test_names_are_known", "gate/test_gate.py::test_200_unchanged"),
    *("latency/test_pass", "exports/", "llm/", "running/test_load.py::test_a_sweep"),
    *("checking/test_roughness.py::test_an_honest_gradient", "models/test_models.py::test_a_sweep"),
    *("backends/test_openvino", "backends/test_weights", "backends/test_paddle_inference"),
    *("running/test_variables_in_workers", "backends/test_onnxruntime.py::test_a_sweep"),
    "keras/test_keras2",
    *("versions/test_install", "versions/test_rev", "versions/test_search.py::test_it_names"),
)

# xdist hands out files, those with the most tests first. Each of these groups counts as one file.
TOGETHER = (
    # They share the servers with Keras, transformers or oneDNN, and the saved models and their exports.
    (
        *("keras/", "exports/", "llm/", "settings/test_every_setting", "kinds/test_file.py"),
        *("usercode/test_factory", "backends/test_tf", "test_docs", "test_guide"),
    ),
    # Their files with a few long tests would come last, and leave the other process idle.
    ("running/",),
    ("usercode/",),
    ("archives/",),
    ("popart/",),
)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class Grouping(LoadFileScheduling):
        def _split_scope(self, nodeid):
            groups = (group[0] for group in TOGETHER if nodeid.removeprefix("tests/").startswith(group))
            return next(groups, super()._split_scope(nodeid))

    return Grouping(config, log) if config.getvalue("dist") == "loadfile" else None


def pytest_collection_modifyitems(items):
    for item in items:
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        heavy = isinstance(backend, str) and backend in (*harness.SHARED, "popart", "openvino")
        if backend != "numpy" and (heavy or item.nodeid.removeprefix("tests/").startswith(SLOW)):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _own_locks_and_workers(tmp_path_factory):
    # No test relies on a real timing, so test processes need not queue for the CPUs.
    os.environ["MLBENCH_LOCKS"] = str(tmp_path_factory.mktemp("locks"))
    os.environ["MLBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HF_HOME"] = str(tmp_path_factory.mktemp("huggingface"))
    yield
    harness.close()


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture(scope="session")
def keras_models(tmp_path_factory):
    """The folder of the models that `tests/keras/save_models.py` makes."""
    folder = tmp_path_factory.mktemp("models")
    harness.call_beside(Settings("jax"), "tests.keras.save_models:save", str(folder), keras=True)
    return folder


@pytest.fixture(scope="session")
def hub_models(tmp_path_factory):
    """The folder of the tiny models that `tests/exports/save_models.py` makes."""
    folder = tmp_path_factory.mktemp("hub")
    harness.call_beside(
        Settings("torch"), "tests.exports.save_models:save", str(folder), preload=PRELOAD["transformers"]
    )
    return folder


@pytest.fixture(scope="session")
def language_models(tmp_path_factory):
    """The folder of the tiny models that `tests/llm/save_models.py` makes."""
    folder = tmp_path_factory.mktemp("llm")
    harness.call_beside(
        Settings("torch"), "tests.llm.save_models:save", str(folder), preload=PRELOAD["transformers"]
    )
    return folder
