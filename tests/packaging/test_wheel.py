"""The wheel, with the checkout out of sight. `make installs` does the same in whole new environments."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    (wheel,) = folder.glob("*.whl")
    venv.create(folder / "env")
    (site,) = (folder / "env").glob("lib/*/site-packages")
    with zipfile.ZipFile(wheel) as packed:
        packed.extractall(site)
    # The dependencies come from the test environment. Its own .pth files, and so the checkout, do not.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "env/bin/python", site


def test_the_wheel_has_only_our_packages(installed):
    names = {path.name for path in installed[1].iterdir()} - {"dependencies.pth"}
    assert [name for name in names if not name.startswith("mlbench")] == []


def test_shipped_and_own_experiments_run_from_the_wheel(installed, user):
    python, site = installed
    where = subprocess.check_output(
        [python, "-c", "import mlbench; print(mlbench.__file__)"], cwd=user.folder
    )
    assert where.decode().startswith(str(site))
    words = [
        "+experiment=conv_sweep,tiny",
        "only=[depthwise*,small]",
        "backend=numpy",
        "measure=quick",
        "out=out",
    ]
    subprocess.run([python, "-m", "mlbench", *words], cwd=user.folder, check=True)
    assert [(r["experiment"], r["status"]) for r in user.records()] == [("conv_sweep", "ok"), ("tiny", "ok")]
