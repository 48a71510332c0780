"""Lets two arrays trade their memory where a loop copies one to the other, and copies only what must stay.

    for t: old = u; u[1:-1] = f(old)      =>      for t: swap old, u; u[0] = old[0]; u[-1] = old[-1]
                                                         u[1:-1] = f(old)

After a swap the source holds stale values, so all of it must be dead, or be overwritten next but for a border that is
restored. The loop works on copies of the arrays that it does not own. They are written back even if it raises.
"""

from dataclasses import replace

from sdfg.codegen.llvm.reorder.borders import assignment, border, covered, is_most, next_overwrite
from sdfg.codegen.llvm.reorder.outside import OutsideMaps
from sdfg.codegen.loops import Attempt, Buffers, Swap
from sdfg.ir.access import accesses, exits, span
from sdfg.ir.cost import likely, trips
from sdfg.ir.coverage import Box, box_symbols, contiguous, whole
from sdfg.ir.expr import Memlet, Read, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import product
from sdfg.ir.nodes import Axis, Body, For, Loop, Map, Statement, Tasklet, While, read_counts, walk
from sdfg.ir.rewrite import MapMemlets, splice
from sdfg.ir.threads import fence
from sdfg.ir.types import Array, View
from sdfg.passes.scope import Declarations, Rename

LEAST_ELEMENTS = 256
FEW_STEPS = 2  # these would not pay for the copies before and after


def rotate_buffers(graph: Graph, facts: Facts) -> Graph:
    return _Rotator(graph).run(facts)


class _Rotator(OutsideMaps):
    def loop(self, loop: Statement, facts: Facts) -> Statement | None:
        count = trips(loop)
        if not isinstance(loop, For | While) or (isinstance(count, int) and count <= FEW_STEPS):
            return None
        return _Rotation(self.declarations, loop, facts).result() if any(map(assignment, walk(loop.body))) else loop


class _Rotation:
    """Of one loop, and of the sequential loops inside it."""

    def __init__(self, declarations: Declarations, loop: For | While, facts: Facts) -> None:
        self.declarations, self.loop, self.facts = declarations, loop, facts
        self.bound = {name for statement in walk((loop,)) for name in statement.bound}
        self.reads = read_counts(declarations.graph.body)
        self.unseen: set[str] = set()  # the transients that only the loop at hand reads
        self.swapped: set[str] = set()
        self.prepared: list[Statement] = []  # runs before the loop

    def result(self) -> Statement:
        declarations, source = self.declarations, self.loop.source
        loop = self.statement(self.loop, self.facts)
        if not self.swapped:
            return loop

        outer = [declarations[name] for name in sorted(self.swapped - loop.private)]
        copies = {each.name: declarations.add(each.name, each.type) for each in outer}
        rename = Rename({name: copy.name for name, copy in copies.items()})

        def moved(statement: Statement) -> Body:
            if isinstance(statement, Loop):
                return (replace(statement, locals=tuple(n for n in statement.locals if n not in self.swapped)),)
            return (Swap(tuple(map(rename.memlet, statement.arrays))) if isinstance(statement, Swap) else statement,)

        body = rename.body(splice((*self.prepared, loop), moved))
        before = (self.copy(copies[each.name], each) for each in outer)
        after = (
            self.copy(each, copies[each.name]) for each in outer if self.facts.ranges or each.name not in self.unseen
        )
        locals = (*sorted(self.swapped & loop.private), *(copy.name for copy in copies.values()))
        return Buffers((), (*before, Attempt(body), *after), locals=locals, source=source)

    def statement(self, statement: Statement, facts: Facts) -> Statement:
        if isinstance(statement, Map) or not statement.has_loops:
            return statement
        own = read_counts((statement,))
        statement = facts.descend(statement, lambda body, within: tuple(self.statement(each, within) for each in body))
        self.unseen = {name for name in own if own[name] == self.reads[name] and self.declarations.is_transient(name)}
        if not isinstance(statement, For | While):
            return statement
        within = facts.within(statement)
        rotated = apart = replace(statement, body=tuple(new for old in statement.body for new in _copies(old)))
        for candidate in filter(assignment, apart.body):
            rotated = self.rotated(rotated, candidate, within)
        statement = statement if rotated is apart else rotated
        for position in reversed(range(len(statement.body))):
            statement = self.trimmed(statement, position, within)
        return statement

    def rotated(self, loop: For | While, copy: Statement, facts: Facts) -> For | While:
        """The loop with a swap for one of its statements, if that is a copy which allows it."""
        position = next((at for at, each in enumerate(loop.body) if each is copy), None)
        match assignment(copy):
            case Tasklet(output, Read(memlet=taken)) if position is not None and taken.container != output.container:
                target, source = self.declarations[output.container], self.declarations[taken.container]
            case _:
                return loop
        assert isinstance(copy, Map)
        box, is_alike = self.box(copy, output, facts), source.view == target.view and taken.linear == output.linear
        if box is None or not self.may_swap(target, facts) or not is_most(box, target, facts):
            return loop
        if is_alike and box == whole(target) and isinstance(source.type, Array):
            return self.swapped_whole(loop, position, target, source, facts)
        is_temporary = source.name in loop.locals and source.name not in self.swapped
        is_whole = taken.index == tuple(axis.at for axis in copy.axes) and taken.view.shape == copy.indices
        views = {use.memlet.view for use in accesses(loop.body, facts, (source.name,))}
        is_dead = not any(source.name in each.touches for each in loop.body[position + 1 :])
        if not (is_temporary and is_whole and is_dead and views == {taken.view} and contiguous(taken.view)):
            return loop
        # A temporary for the inside of the target moves into the inside of a buffer like the target's.
        inside = View(taken.view.shape, target.view.strides, target.view.linear(tuple(start for start, _ in box)))
        source = self.declarations.containers[source.name] = replace(source, type=target.type)
        body = MapMemlets((source.name,), lambda memlet: replace(memlet, view=inside)).body(loop.body)
        if sum(m.container == target.name for each in walk((self.loop,)) for m in each.stores) == 1:
            self.prepared.append(self.copy(source, target))  # nothing writes the border, so both keep it
            repairs: Body = ()
        else:
            repairs = border(self.copy(target, source), box)
        return replace(loop, body=(*body[:position], self.swap(target, source), *repairs, *body[position + 1 :]))

    def swapped_whole(
        self, loop: For | While, position: int, target: Container, source: Container, facts: Facts
    ) -> For | While:
        """A snapshot first waits for as long as its source stays the same and nothing needs it."""
        body = list(loop.body)
        while target.name in loop.locals and position + 1 < len(body):
            following = body[position + 1]
            if target.name in following.touches or source.name in following.writes or exits(following):
                break
            body[position : position + 2], position = (following, body[position]), position + 1
        dead = self.dead_part(replace(loop, body=tuple(body)), position, source, facts)
        if dead is None or not is_most(dead, source, facts):
            return loop
        body[position : position + 1] = (self.swap(target, source), *border(self.copy(source, target), dead))
        return replace(loop, body=tuple(body))

    def trimmed(self, loop: For | While, position: int, facts: Facts) -> For | While:
        """An array that is filled or copied, and then overwritten but for a border, needs only that."""
        fill, tasklet = loop.body[position], assignment(loop.body[position])
        if tasklet is None or not isinstance(fill, Map) or not fill.writes.isdisjoint(fill.reads):
            return loop
        target = self.declarations[tasklet.output.container]
        if self.box(fill, tasklet.output, facts) != whole(target) or not self.may_swap(target, facts):
            return loop
        dead = next_overwrite(loop.body[position + 1 :], target, facts)
        if dead is None or not is_most(dead, target, facts):
            return loop
        return replace(loop, body=(*loop.body[:position], *border(fill, dead), *loop.body[position + 1 :]))

    def dead_part(self, loop: For | While, position: int, array: Container, facts: Facts) -> Box | None:
        """What nothing will read of an array after one statement of a loop."""
        later = loop.body[position + 1 :]
        if any(array.name in each.touches for each in later):
            return next_overwrite(later, array, facts)
        if array.name in loop.locals:
            return whole(array)
        # The next iteration starts by overwriting it, if there is one, and nothing else looks.
        users = [each for each in loop.body if array.name in each.touches]
        dead = next_overwrite(users[:1], array, facts) if array.name in self.unseen else None
        return dead if dead and self.bound.isdisjoint(box_symbols(dead)) else None

    def may_swap(self, array: Container, facts: Facts) -> bool:
        return (
            isinstance(array.type, Array)
            and contiguous(array.view)
            and span(array.view)[0] == 0  # a buffer of the same type has nothing before its first element
            and self.bound.isdisjoint(array.view.symbols)
            and likely(product(array.view.shape), LEAST_ELEMENTS, facts)
        )

    def box(self, nest: Map, memlet: Memlet, facts: Facts) -> Box | None:
        box = covered(nest, memlet, self.declarations[memlet.container], facts)
        return box if box and self.bound.isdisjoint(box_symbols(box)) else None

    def swap(self, *arrays: Container) -> Swap:
        self.swapped.update(array.name for array in arrays)
        return Swap(tuple(fence(array.name, array.dtype) for array in arrays))

    def copy(self, target: Container, source: Container) -> Map:
        axes = tuple(Axis(self.declarations.names.fresh("i"), size) for size in target.view.shape)
        index = [axis.at for axis in axes]
        tasklet = Tasklet(target.at(*index), read(source.at(*index)), source=self.loop.source)
        return Map(axes, (tasklet,), source=self.loop.source)


def _copies(statement: Statement) -> Body:
    """A map for each, where several copies have been merged into one."""
    match statement:
        case Map(_, body, locals=()) if all(
            isinstance(each, Tasklet) and isinstance(each.value, Read) for each in body
        ):
            return tuple(replace(statement, body=(each,)) for each in body)
    return (statement,)
