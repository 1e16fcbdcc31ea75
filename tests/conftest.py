import os

# Test processes share the CPUs, where threads that spin while they wait would take most of the time.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_THREAD_TIMEOUT="4", KMP_BLOCKTIME="0")

import pytest
from hypothesis import HealthCheck, settings

from tests import harness
from tests.user import User

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_locks_and_workers(tmp_path_factory):
    # No test relies on a real timing, so test processes need not queue for the CPUs.
    os.environ["MLBENCH_LOCKS"] = str(tmp_path_factory.mktemp("locks"))
    yield
    harness.close()


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)
