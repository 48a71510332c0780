"""`sdfg.compile`, and the table of targets."""

import functools
from collections.abc import Callable

from sdfg.codegen.instances import TemplateProgram
from sdfg.codegen.llvm.program import CpuProgram
from sdfg.codegen.program import Program
from sdfg.ir.graph import Graph, demand_graph
from sdfg.library.template import template_of


def _opencl_program(graph: Graph, optimize: bool) -> Program:
    from sdfg.codegen.opencl.program import OpenclProgram  # needs PyOpenCL, which is optional

    return OpenclProgram(graph, optimize)


TARGETS: dict[str, Callable[[Graph, bool], Program]] = {"cpu": CpuProgram, "opencl": _opencl_program}


def compile(graph: Graph, target: str = "cpu", optimize: bool = True) -> Program:
    """A callable that runs `graph`. `optimize=False` runs the plain expansion: no fusion, vectors or threads."""
    demand_graph(graph)
    if target not in TARGETS:
        raise ValueError(f"unknown target {target!r}; expected one of {', '.join(TARGETS)}")
    if template := template_of(graph):
        return TemplateProgram(graph, template, functools.partial(compile, target=target, optimize=optimize), optimize)
    return TARGETS[target](graph, optimize)
