"""The shape of the source tree: what is packaged, and which layer may import which."""

import ast
import functools
import re
import tomllib
from pathlib import Path

import pytest
from processes import run_python

ROOT = Path(__file__).parent.parent
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
MODULES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(".__init__"): path
    for package, folder in SETUPTOOLS["package-dir"].items()
    for path in (ROOT / folder).rglob("*.py")
}


def layers_in_the_docs():
    """The row of each module or package in the architecture's table of folders."""
    table = (ROOT / "docs/architecture.md").read_text("utf-8").split("| folder | job |")[1].split("\n\n")[0]
    rows = (re.findall("`(.+?)`", row.split("|")[1]) for row in table.splitlines()[2:])
    return {
        "sdfg." + path.removeprefix("sdfg/").removesuffix(".py").strip("/").replace("/", "."): row
        for row, paths in enumerate(rows)
        for path in paths
    }


LAYERS = layers_in_the_docs()
ENTRY_POINTS = max(LAYERS.values())
# These stand above their folder, as the page says. So does any module at the top of the package that it does not name.
LAYERS |= {"sdfg": ENTRY_POINTS, "sdfg.library.tracing": LAYERS["sdfg.frontend"]}
LAYERS |= dict.fromkeys(
    ("sdfg.library.decorator", "sdfg.library.calls", "sdfg.library.captures", "sdfg.codegen.targets"), ENTRY_POINTS
)
# The only ways up. Each is taken on first need, and never on import.
UPWARD = {
    ("sdfg.ir.graph", "sdfg.serializers.dot"),
    ("sdfg.library.kernel", "sdfg.validation"),
    ("sdfg.library.operator", "sdfg.library.calls"),
    ("sdfg.library.operator", "sdfg.library.tracing"),
    ("sdfg.library.registry", "sdfg.ops"),
    ("sdfg.passes.expand", "sdfg.library.tracing"),
}


def is_in(module, package):
    return f"{module}.".startswith(f"{package}.")


def layer_of(module):
    return LAYERS[max((package for package in LAYERS if is_in(module, package)), key=len)]


def imports_in(nodes):
    """The modules of the package that these nodes of a syntax tree import."""
    for node in nodes:
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names if alias.name in MODULES)
            case ast.ImportFrom(module=module, names=names, level=level):
                assert level == 0, "a relative import hides its layer"
                parts = (f"{module}.{alias.name}" for alias in names if module in MODULES)
                yield from (part if part in MODULES else module for part in parts)
            case ast.Call(ast.Attribute(attr="import_module"), [ast.Constant(module)]) if module in MODULES:
                yield module


@functools.cache
def imports(nodes_of):
    trees = {module: ast.parse(path.read_text("utf-8")) for module, path in MODULES.items()}
    return {(module, imported) for module, tree in trees.items() for imported in imports_in(nodes_of(tree))}


def test_a_layer_imports_only_those_below_it():
    assert {(module, other) for module, other in imports(ast.walk) if layer_of(other) > layer_of(module)} == UPWARD
    assert imports(ast.iter_child_nodes).isdisjoint(UPWARD)


@pytest.mark.parametrize(
    ("package", "other"), [("sdfg.codegen.opencl", "sdfg.codegen.llvm"), ("sdfg.serializers", "sdfg.codegen")]
)
def test_the_back_ends_stay_apart(package, other):
    assert [pair for pair in imports(ast.walk) if is_in(pair[0], package) and is_in(pair[1], other)] == []


def test_the_docs_give_every_folder_its_layer():
    folders = {module for module, path in MODULES.items() if path.stem == "__init__" and module.count(".") == 1}
    assert folders <= LAYERS.keys() <= MODULES.keys()


def test_pyproject_lists_every_package():
    packages = {module if path.stem == "__init__" else module.rpartition(".")[0] for module, path in MODULES.items()}
    assert sorted(SETUPTOOLS["packages"]) == sorted(packages)


def test_jit_imports_no_slow_library():
    code = """
        import sys, numpy as np, sdfg
        sdfg.jit(lambda x: np.exp(x).sum())(np.ones(9))
        print(sorted({"sympy", "networkx", "pyopencl", "onnx", "ml_dtypes"} & set(sys.modules)))
    """
    assert run_python(code) == "[]"
