"""The names and arguments of Keras's layers, read from its source: importing it takes seconds."""

import ast
import functools
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# A module's name, and a name in it.
Place = tuple[str, str]


@dataclass(frozen=True)
class Signature:
    arguments: frozenset[str]
    required: tuple[str, ...]
    # The parameters of its `call`, in order.
    called_with: tuple[str, ...]


@functools.cache
def layers() -> dict[str, Place] | None:
    """Where each name of `keras.layers` is defined. None if this interpreter has no Keras 3."""
    found = {name: place for name, place in _imports("keras.layers").items() if name[0].isupper()}
    # It is a function.
    found.pop("Input", None)
    return found if _imports("keras").keys() >= {"ops", "layers"} and "Dense" in found else None


@functools.cache
def signature(name: str) -> Signature | None:
    """None where the source does not tell."""
    place = (layers() or {}).get(name)
    classes = list(_lineage(place)) if place else []
    constructors = list(_methods(classes, "__init__"))
    if not constructors:
        return None
    arguments: set[str] = set()
    # What a subclass gives its parent itself cannot also come through **kwargs.
    fixed: set[str] = set()
    for constructor in constructors:
        arguments |= {*_parameters(constructor), *_read_from_kwargs(constructor)} - fixed
        if constructor.args.kwarg is None:
            break
        fixed |= _given_to_parent(constructor)
    own = constructors[0].args
    required = tuple(each.arg for each in own.args[1 : len(own.args) - len(own.defaults)])
    call = next(_methods(classes, "call"), None)
    return Signature(frozenset(arguments), required, _parameters(call) if call else ())


@functools.cache
def _module(name: str) -> ast.Module:
    """One of Keras's modules. It is empty if there is none of that name."""
    spec = importlib.util.find_spec("keras")
    package, *inner = name.split(".")
    if spec and spec.origin and package == "keras":
        path = Path(spec.origin).parent.joinpath(*inner)
        for file in (path / "__init__.py", path.with_suffix(".py")):
            if file.is_file():
                return ast.parse(file.read_bytes())
    return ast.Module([], [])


def _imports(module: str) -> dict[str, Place]:
    statements = (node for node in _module(module).body if isinstance(node, ast.ImportFrom))
    return {
        alias.asname or alias.name: (statement.module or "", alias.name)
        for statement in statements
        for alias in statement.names
    }


def _lineage(place: Place) -> Iterator[ast.ClassDef]:
    """A class and its ancestors, as far as they are Keras's own."""
    module, name = place
    defined = {node.name: node for node in _module(module).body if isinstance(node, ast.ClassDef)}
    if name not in defined:
        if origin := _imports(module).get(name):
            yield from _lineage(origin)
        return
    yield defined[name]
    for base in defined[name].bases:
        match base:
            case ast.Name(id=parent):
                yield from _lineage((module, parent))
            case ast.Attribute(value=ast.Name(id=alias), attr=parent) if alias in _imports(module):
                yield from _lineage((".".join(_imports(module)[alias]), parent))


def _methods(classes: list[ast.ClassDef], name: str) -> Iterator[ast.FunctionDef]:
    members = (member for each in classes for member in each.body)
    return (member for member in members if isinstance(member, ast.FunctionDef) and member.name == name)


def _parameters(method: ast.FunctionDef) -> tuple[str, ...]:
    return tuple(each.arg for each in (*method.args.args[1:], *method.args.kwonlyargs))


def _read_from_kwargs(method: ast.FunctionDef) -> Iterator[str]:
    for node in ast.walk(method):
        match node:
            case ast.Call(ast.Attribute(ast.Name("kwargs"), "pop" | "get"), [ast.Constant(str(name)), *_]):
                yield name


def _given_to_parent(method: ast.FunctionDef) -> set[str]:
    for node in ast.walk(method):
        match node:
            case ast.Call(ast.Attribute(ast.Call(ast.Name("super")), "__init__"), _, keywords):
                return {keyword.arg for keyword in keywords if keyword.arg}
    return set()
