"""Which copy of the user's package runs, in real little environments."""

import json
import shutil
from pathlib import Path

import pytest

from tests.gate.test_recipe import environment
from tests.user import User

BRIEF = ("backend=numpy", "measure=quick", "measure.seconds=0.02", "measure.warmup_seconds=0.01")
# As setuptools installs an editable package: a finder that comes after those that search sys.path.
FINDER = """
import sys
from importlib.machinery import PathFinder

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [{folder!r}]) if name == {name!r} else None

sys.meta_path.append(Finder)
"""
SCRIPT = "{}\ndef run(x):\n    return {}(x)\n"
DEFERRED = """
import importlib

__getattr__ = lambda name: getattr(importlib.import_module(".{}", __name__), name)
"""
# Each benchmark's target, and the top-level name whose installed copy it must run.
INSTALLED = {
    "dotted": ("package.core:f", "package"),
    "script": ("bench.py:run", "package"),
    "attribute": ("scripts/attribute.py:run", "package"),
    "lazy": ("lazy.py:run", "package"),
    "own_path": ("own_path.py:run", "nested"),
    "file": ("package/core.py:f", "package"),
    "src_file": ("src/nested/core.py:f", "nested"),
    "module": ("single:f", "single"),
    "module_file": ("single.py:f", "single"),
    "editable": ("editable.core:f", "editable"),
    "namespace": ("space.core:f", "space"),
    "namespace_file": ("space/core.py:f", "space"),
    "star": ("starred:f", "starred"),
    "star_script": ("star_bench.py:run", "starred"),
    "on_demand": ("deferred:f", "deferred"),
}
# These share only their name with something installed, or are not installed at all.
LOCAL = {
    "other_form": ("kernels.py:f", "kernels"),
    "other_modules": ("utils.core:f", "utils"),
    "other_names": ("helped.py:run", "helpers"),
    "other_star": ("common:f", "common"),
    "standard": ("colorsys.py:rgb_to_hls", "colorsys"),
    "script_in_package": ("package/scripts/inner.py:run", "inner"),
    "absent": ("absent.core:f", "absent"),
    "one_checkout": ("linked.core:f", "linked"),
}


def function(name="f", version=""):
    return f"VERSION = {version!r}\ndef {name}(x):\n    return x * 2\n"


def write_package(user, folder, version):
    user.write(f"{folder}/__init__.py", "from .core import f\n")
    user.write(f"{folder}/core.py", function(version=version))


def write_indirect_packages(user, folder, version):
    """The name is not spelled out where it is imported from, and every version has it in another file."""
    user.write(f"{folder}/starred/__init__.py", f"from .{version} import *\n")
    user.write(f"{folder}/deferred/__init__.py", DEFERRED.format(version))
    for package in "starred", "deferred":
        user.write(f"{folder}/{package}/{version}.py", function(version=version))


def write_checkout(user):
    write_indirect_packages(user, ".", "checkout")
    user.write("star_bench.py", SCRIPT.format("from starred import f", "f"))
    user.write("common/__init__.py", function())
    for folder in "package", "src/nested", "editable", "utils", "absent", "linked":
        write_package(user, folder, "checkout")
    for file in "single.py", "space/core.py", "kernels.py", "helpers.py":
        user.write(file, function(version="checkout"))
    user.write("package/recent.py", function())
    user.write("colorsys.py", function("rgb_to_hls"))
    user.write("bench.py", SCRIPT.format("from package.core import f", "f"))
    user.write("package/scripts/inner.py", SCRIPT.format("from package.core import f", "f"))
    user.write("scripts/attribute.py", SCRIPT.format("import package as p", "p.f"))
    user.write("lazy.py", SCRIPT.format("import importlib", "importlib.import_module('package.core').f"))
    user.write(
        "own_path.py", SCRIPT.format("import sys; sys.path.insert(0, 'src'); import nested", "nested.f")
    )
    user.write("helped.py", SCRIPT.format("import helpers", "helpers.f"))


def install(user, side):
    site = environment(user.folder / side)
    for folder in site / "package", site / "nested", f"{side}/source/editable":
        write_package(user, folder, side)
    for file in "single.py", "space/core.py", "kernels/__init__.py", "utils/__init__.py":
        user.write(site / file, function(version=side))
    write_indirect_packages(user, site, side)
    user.write(site / "common/__init__.py", "from .other import *\n")
    user.write(site / "common/other.py", function("unrelated"))
    user.write(site / "helpers.py", function("unrelated"))
    for name, folder in ("editable", user.folder / side / "source"), ("linked", user.folder):
        user.write(site / f"finds_{name}.py", FINDER.format(name=name, folder=str(folder)))
        user.write(site / f"{name}.pth", f"import finds_{name}\n")
    return site


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("checkout").resolve())
    write_checkout(user)
    install(user, "old")
    shutil.copy(user.folder / "package/recent.py", install(user, "new") / "package")
    targets = {name: target for name, (target, _) in (INSTALLED | LOCAL).items()}
    targets["recent"] = "package/recent.py:f"
    benchmarks = {name: {"function": {"numpy": t}, "inputs": {"x": [4]}} for name, t in targets.items()}
    user.write("conf/experiment/mine.yaml", json.dumps({"benchmarks": benchmarks}))
    return user


@pytest.fixture(scope="module")
def both(owner):
    records = owner.sweeps(
        "+experiment=mine", *BRIEF, "python=old:old/bin/python,new:new/bin/python", status=1
    )
    return {(each["benchmark"], each["contender"]["python"]): each for each in records}


def place(owner, record, name):
    assert record["status"] == "ok", record["reason"]
    return Path(record["imports"][name]["path"]).relative_to(owner.folder).parts[0]


@pytest.mark.parametrize("benchmark", INSTALLED)
def test_each_interpreter_runs_its_own_installed_copy(owner, both, benchmark):
    name = INSTALLED[benchmark][1]
    old, new = both[benchmark, "old"], both[benchmark, "new"]
    assert (place(owner, old, name), place(owner, new, name)) == ("old", "new")
    assert old["imports"][name]["sha256"] != new["imports"][name]["sha256"]
    assert "shadowed" not in old["notes"]


@pytest.mark.parametrize("benchmark", LOCAL)
def test_what_only_shares_a_name_is_the_users_own(owner, both, benchmark):
    record = both[benchmark, "old"]
    assert place(owner, record, LOCAL[benchmark][1]) not in ("old", "new")
    assert "shadowed" not in record["notes"]


def test_a_version_that_lacks_the_module_does_not_borrow_it(both):
    assert (both["recent", "old"]["status"], both["recent", "new"]["status"]) == ("unavailable", "ok")
    assert "runs its own installed package" in both["recent", "old"]["reason"]


def test_only_what_the_users_code_brought_in_is_recorded(both):
    assert set(both["lazy", "new"]["imports"]) == {"lazy", "package"}


def test_the_gate_says_where_both_sides_ran_the_same_files(owner, both):
    found = json.loads(owner.types("compare", "out", "--by", "python", "--format", "json", status=2))
    warned = {case["benchmark"] for case in found["cases"] if "very same files" in str(case["warnings"])}
    assert warned == LOCAL.keys() - {"script_in_package"}
    assert found["changed_code"] == sorted({name for _, name in INSTALLED.values()})


def test_one_interpreter_runs_the_checkout_and_notes_what_it_hides(owner):
    site = install(owner, "third")
    shutil.copy(owner.folder / "single.py", site)
    only = "only=dotted,file,editable,module,other_modules,one_checkout"
    records = owner.sweeps("+experiment=mine", *BRIEF, "python=third:third/bin/python", only, out="one")
    for each in records:
        assert place(owner, each, (INSTALLED | LOCAL)[each["benchmark"]][1]) != "third"
    noted = {each["benchmark"]: each["notes"]["shadowed"] for each in records if "shadowed" in each["notes"]}
    assert noted.keys() == {"dotted", "file", "editable"} and str(site / "package") in noted["dotted"]
    assert "shadowed the installed one" in owner.types("compare", "one", "one", "--format", "json", status=2)
