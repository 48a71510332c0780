"""What every step of scheduling one graph needs."""

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.panels import Packer
from sdfg.ir.dependence import runs_in_step
from sdfg.ir.nodes import Map
from sdfg.passes.scope import Declarations


class Context:
    def __init__(self, declarations: Declarations, cpu: Cpu) -> None:
        self.declarations, self.cpu = declarations, cpu
        self.packer = Packer(declarations)
        # All other containers stay in the caches.
        self.in_memory = declarations.graph.containers.keys() - declarations.graph.private

    def has_even_loops(self, nest: Map, lane: str) -> bool:
        return nest.has_loops and runs_in_step(nest, lane, self.declarations.containers)
