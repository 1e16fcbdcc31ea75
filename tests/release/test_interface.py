"""The shipped plugins use only what a third party may, and their parts satisfy the Protocols.

`make lint` checks which modules they import. This checks the names.
"""

import ast
import importlib
import importlib.util
import pkgutil
import re

import pytest

from mlbench.worker import parts
from tests.harness import ROOT

FILES = sorted((ROOT / "plugins").rglob("*.py"))
MODULES = [f"{parts.__name__}.{each.name}" for each in pkgutil.iter_modules(parts.__path__)]


def tree(module):
    with open(importlib.util.find_spec(module).origin, encoding="utf-8") as file:
        return ast.parse(file.read())


def exported(module):
    """From the source, since some of these modules import Keras."""
    lists = (node for node in tree(module).body if isinstance(node, ast.Assign))
    return next(
        (ast.literal_eval(each.value) for each in lists if ast.unparse(each.targets[0]) == "__all__"), []
    )


def is_module(name):
    return (ROOT / name.replace(".", "/")).with_suffix(".py").is_file() or (
        ROOT / name.replace(".", "/")
    ).is_dir()


def private_uses(source):
    nodes, modules, used = list(ast.walk(ast.parse(source))), {}, []
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "mlbench":
            for alias in node.names:
                if is_module(f"{node.module}.{alias.name}"):
                    modules[alias.asname or alias.name] = f"{node.module}.{alias.name}"
                else:
                    used.append((node.module, alias.name))
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in modules:
            module = modules[node.value.id]
            # A local variable may have the module's name.
            if re.search(
                rf"^(def |class |from .* import .*\b)?{node.attr}\b", ast.unparse(tree(module)), re.M
            ):
                used.append((module, node.attr))
    return [f"{module}.{name}" for module, name in used if name not in exported(module)]


def test_plugins_use_only_public_names():
    assert {str(path): found for path in FILES if (found := private_uses(path.read_text()))} == {}


def test_a_private_name_would_be_found():
    source = "from mlbench.worker import Node, layout\nfrom mlbench.worker.graph import tuples\nlayout._moves"
    assert private_uses(source) == ["mlbench.worker.graph.tuples", "mlbench.worker.layout._moves"]


PROTOCOLS = [
    getattr(importlib.import_module(module), name)
    for module in MODULES
    for name in exported(module)
    if name.endswith("Part")
]


@pytest.mark.parametrize("part", PROTOCOLS, ids=parts.name)
def test_each_part_is_documented_and_has_its_members_in_every_plugin(part):
    assert (
        f"| `{parts.name(part)}` | `{part.__name__}` |" in (ROOT / "docs/reference/backends.md").read_text()
    )
    # `mlbench_onnx` has no runtime: it is a library that plugins share.
    backends = [path.parent for path in FILES if path.name == "runtime.py"]
    shipped = [path for path in FILES if path.stem == parts.name(part) and path.parent in backends]
    assert shipped
    for path in shipped:
        body = ast.parse(path.read_text()).body
        defined = {
            node.name if hasattr(node, "name") else ast.unparse(node).partition(" =")[0] for node in body
        }
        assert {name for name in {**vars(part), **part.__annotations__} if name[0] != "_"} <= defined, path
