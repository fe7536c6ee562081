"""Imports run one way, and only one folder has TensorFlow."""

import ast

import pytest
from support import ROOT

import tffeed

FLOORS = ["core", "convert", "encode", "order", "reading", "stores", "run", "derive", "out"]
FLOORS += ["hooks", "look", "prepare", "feeder", "images", "__init__"]
FILES = sorted((ROOT / "tffeed").rglob("*.py"))


def imports(node):
    if isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom):
        yield node.module
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_imports_run_one_way(file):
    floor = file.relative_to(ROOT / "tffeed").parts[0].removesuffix(".py")
    for module in imports(ast.parse(file.read_text())):
        package, _, rest = module.partition(".")
        assert package != "tensorflow" or "tf" in file.relative_to(ROOT).parts
        if package == "tffeed":
            assert FLOORS.index(rest.split(".")[0]) <= FLOORS.index(floor), module


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    members = [name for name in dir(tffeed.DataFeeder) if not name.startswith("_")]
    members.remove("shape")  # It only tells Keras's users to call dataset().
    assert [name for name in members + tffeed.__all__ if name not in reference] == []
