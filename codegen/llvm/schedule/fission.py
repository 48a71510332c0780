"""Takes out of a sequential loop the costly values that no iteration waits for. Lanes compute them a block ahead.

for i: s = s * exp(x[i]); y[i] = s      =>      for each block: map i in the block: t[i] = exp(x[i])
                                                                for i in the block: s = s * t[i]; y[i] = s
"""

from collections import Counter
from dataclasses import replace

from sdfg.codegen.nesting import Nesting
from sdfg.ir.access import exits
from sdfg.ir.cost import arithmetic_of, iterations, likely
from sdfg.ir.expr import Apply, Expr, read
from sdfg.ir.facts import Facts
from sdfg.ir.functions import DIVISION
from sdfg.ir.index import ceildiv, minimum, symbol
from sdfg.ir.nodes import Axis, Body, Check, For, IfElse, Map, Statement, Tasklet
from sdfg.ir.rewrite import MapMemlets, Substitute
from sdfg.ir.types import Array, Scalar, View
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import Declarations

BLOCK = 256
LEAST_LENGTH = 32


def computed_ahead(loop: For, declarations: Declarations, facts: Facts) -> Body | None:
    """The new loops, which are yet to be scheduled."""
    if type(loop) is not For or loop.has_loops or loop.has_effects or any(map(exits, loop.body)):
        return None
    early, late = _Splitter(loop, declarations).split()
    if not late or arithmetic_of(early) < DIVISION or not likely(iterations(loop), LEAST_LENGTH, facts):
        return None
    nesting, at = Nesting(facts, declarations.names), symbol(loop.name)
    first = BLOCK * nesting.in_order("block", 0, ceildiv(iterations(loop), BLOCK))
    length = nesting.size("length", minimum(iterations(loop) - first, BLOCK), BLOCK)
    made = [name for statement in early for name in statement.writes]
    passed = (name for name in made if any(name in statement.reads for statement in late))
    buffers = {name: declarations.add(name, Array(declarations[name].dtype, (BLOCK,))) for name in passed}
    shift = Substitute({loop.name: loop.start + loop.step * (first + at)})
    stores = (Tasklet(buffer.at(at), read(declarations[name].at())) for name, buffer in buffers.items())
    ahead = Map((Axis(loop.name, length),), (*shift.body(early), *stores), locals=tuple(made), source=loop.source)
    rest = MapMemlets(buffers, lambda memlet: buffers[memlet.container].at(at)).body(shift.body(late))
    locals = tuple(name for name in loop.locals if name not in made)
    nesting.enter(Map((), (), locals=tuple(buffer.name for buffer in buffers.values())))
    return nesting.close((ahead, For(loop.name, 0, length, 1, rest, locals=locals, source=loop.source)))


class _Splitter:
    def __init__(self, loop: For, declarations: Declarations) -> None:
        self.loop, self.declarations = loop, declarations
        self.writers = Counter(name for statement in loop.body for name in statement.writes)
        self.moving = set(loop.writes)
        self.early: list[Statement] = []
        # If an error comes early, the iterations before it are left out. Only arguments, and their buffers, show that.
        self.may_fail_early = declarations.graph.writes.isdisjoint(declarations.graph.arguments)

    def split(self) -> tuple[Body, Body]:
        late: list[Statement] = []
        for statement in self.loop.body:
            if self.is_independent(statement):
                self.early.append(statement)
                self.moving -= statement.writes
            elif isinstance(statement, Tasklet):
                index = statement.output.index or ()
                index = tuple(self.without_parts(at) if isinstance(at, Expr) else at for at in index)
                output = replace(statement.output, index=index)
                late.append(replace(statement, output=output, value=self.without_parts(statement.value)))
            elif isinstance(statement, IfElse):
                late.append(replace(statement, condition=self.without_parts(statement.condition)))
            else:
                late.append(statement)
        return tuple(self.early), tuple(late)

    def is_independent(self, statement: Statement) -> bool:
        match statement:
            case Tasklet(output):
                name = output.container
                is_value = name in self.loop.locals and self.writers[name] == 1 and output.view == View()
            case _:
                is_value = isinstance(statement, Check)
        return (
            is_value and self.moving.isdisjoint(statement.reads) and (self.may_fail_early or not may_raise(statement))
        )

    def without_parts(self, value: Expr) -> Expr:
        """With new scalars for its largest parts that are independent and costly."""
        if value.cycles < DIVISION or not isinstance(value, Apply):
            return value
        if any(memlet.container in self.moving or memlet.indirections for memlet in value.memlets):
            return value.with_children(tuple(map(self.without_parts, value.children)))
        if self.loop.name not in value.symbols and all(m.container not in self.loop.locals for m in value.memlets):
            return value  # it is the same in all iterations
        scalar = self.declarations.add("ahead", Scalar(value.dtype)).at()
        self.early.append(Tasklet(scalar, value, source=self.loop.source))
        return read(scalar)
