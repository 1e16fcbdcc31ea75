import os

import pytest
from hypothesis import HealthCheck, settings

from tests import harness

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
