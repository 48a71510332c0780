"""The shape of the source tree: what is packaged, and which layer may import which."""

import ast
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

# The graph, from the bottom up. A module may import its own layer and those before it.
GRAPH_LAYERS = ["errors", "ir", "arrays", "device_array", "library", "validation", "passes", "frontend", "capture"]
# Built on the graph, and apart from each other. Whatever else is in the package is an entry point, and sees all.
BACK_ENDS = ["codegen", "serializers"]
# Operators that are written as array expressions need the front end, and those called on arrays need jit.
ABOVE_THEIR_FOLDER = {
    "sdfg.library.tracing": "frontend",
    "sdfg.library.decorator": "ops",
    "sdfg.library.calls": "ops",
    "sdfg.library.captures": "ops",
}
# The only ways up, each taken when such an operator is first used, or when a notebook shows a graph.
UPWARD = {
    ("sdfg.library.kernel", "sdfg.validation"),
    ("sdfg.ir.graph", "sdfg.serializers.dot"),
    ("sdfg.library.operator", "sdfg.library.calls"),
    ("sdfg.library.operator", "sdfg.library.tracing"),
    ("sdfg.passes.expand", "sdfg.library.tracing"),
}


def layer_of(module):
    if module.startswith("sdfg.serializers.onnx"):
        return "onnx"  # an entry point: it builds graphs as a user would, with `sdfg.ops`
    return ABOVE_THEIR_FOLDER.get(module, [*module.split("."), "sdfg"][1])


def imports_of(path):
    """The modules of the package that a file imports, at its top or inside a function."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names if alias.name in MODULES)
            case ast.ImportFrom(module=module, names=names) if module in MODULES:
                yield from (
                    f"{module}.{alias.name}" if f"{module}.{alias.name}" in MODULES else module for alias in names
                )


@pytest.mark.parametrize("layer", GRAPH_LAYERS + BACK_ENDS)
def test_a_layer_imports_only_those_below_it(layer):
    allowed = [*GRAPH_LAYERS, layer] if layer in BACK_ENDS else GRAPH_LAYERS[: GRAPH_LAYERS.index(layer) + 1]
    upward = {
        f"{module} imports {imported}"
        for module, path in MODULES.items()
        if layer_of(module) == layer
        for imported in imports_of(path)
        if layer_of(imported) not in allowed and (module, imported) not in UPWARD
    }
    assert sorted(upward) == []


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
