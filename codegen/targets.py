"""`sdfg.compile`, and the table of targets."""

from sdfg.codegen.llvm.program import CpuProgram
from sdfg.codegen.program import Program
from sdfg.ir.graph import Graph

TARGETS: dict[str, type[Program]] = {"cpu": CpuProgram}


def compile(graph: Graph, target: str = "cpu", optimize: bool = True) -> Program:
    """A callable that runs `graph`. `optimize=False` runs the plain expansion: no fusion, vectors or threads."""
    if not isinstance(graph, Graph):
        raise TypeError(f"expected a Graph, such as builder.finish() returns; got {type(graph).__name__}")
    if target not in TARGETS:
        raise ValueError(f"unknown target {target!r}; expected one of {', '.join(TARGETS)}")
    return TARGETS[target](graph, optimize)
