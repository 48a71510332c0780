"""Writes a value straight into the array that it was made from, where no iteration needs what another overwrites.

    map i, j: t[i, j] = a[i, j] - a[i, k] * b[j]              map i: held[i] = a[i, k]
    map i, j: a[i, j] = t[i, j]                       =>      map i, j: a[i, j] = a[i, j] - held[i] * b[j]

Reads that are in the way, like the column here, are copied first if they are a small part of the whole.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sdfg.ir.contraction import volume
from sdfg.ir.cost import likely
from sdfg.ir.dependence import carried
from sdfg.ir.expr import Memlet, Read, read
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, stride_of, symbols_of
from sdfg.ir.nodes import Body, Map, Statement, Tasklet, memlets_in
from sdfg.ir.rewrite import ReplaceParts, Substitute
from sdfg.ir.types import Array, Scalar
from sdfg.passes.scope import LoopPass

SMALL_PART = 8  # a read is copied if it reaches at most one in this many of the elements that are written


def update_in_place(graph: Graph, facts: Facts) -> Graph:
    return _Updater(graph).run(facts)


class _Updater(LoopPass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.uses = Counter(memlet.container for memlet in memlets_in(graph.body))

    def statement(self, statement: Statement, before: list[Statement], facts: Facts) -> Body:
        if before and (joined := self.joined(before[-1], statement, facts)):
            del before[-1]
            return joined
        if len(before) >= 3 and (both := self.joined_pair(before[-3:-1], (before[-1], statement), facts)):
            del before[-3:]
            return (both,)
        return (self.inside(statement, facts),)

    def direct(self, producer: Statement, copy: Statement, facts: Facts) -> Map | None:
        """The producer with the copy's target for its own, if the copy is all that uses what it makes."""
        match producer, copy:
            case (
                Map(axes, (Tasklet(made) as tasklet,), schedule=None),
                Map(others, (Tasklet(output, Read(memlet=taken)),), schedule=None),
            ) if made.container == taken.container and output.container in tasklet.reads and len(axes) == len(others):
                pass
            case _:
                return None
        renamed = Substitute({other.name: axis.at for axis, other in zip(axes, others, strict=True)})
        output, taken = renamed.memlet(output), renamed.memlet(taken)
        is_plain_copy = (
            producer.indices == copy.indices
            and made == taken
            and not (made.indirections or output.indirections or output.combine)
            and self.uses[made.container] == 2
            and self.declarations.is_transient(made.container)
        )
        if not is_plain_copy or not self.is_free(replace(producer, body=(Tasklet(made, read(made)),)), facts):
            return None
        return replace(producer, body=(replace(tasklet, output=output),))

    def joined_pair(self, producers: Sequence[Statement], copies: Sequence[Statement], facts: Facts) -> Map | None:
        """Two arrays that are updated from each other, as the parts of a complex one are."""
        first, second = (self.direct(producer, copy, facts) for producer, copy in zip(producers, copies, strict=True))
        if first is None or second is None or first.indices != second.indices or first.writes == second.writes:
            return None
        renamed = Substitute({other.name: axis.at for axis, other in zip(first.axes, second.axes, strict=True)})
        (one,), (other,) = first.body, renamed.body(second.body)
        waiting = self.declarations.add("waiting", Scalar(one.stores[0].dtype)).at()
        steps = (Tasklet(waiting, one.expressions[0], source=one.source), other, Tasklet(one.stores[0], read(waiting)))
        both = replace(first, body=steps, locals=(waiting.container,))
        return both if self.is_free(both, facts) else None

    def joined(self, producer: Statement, copy: Statement, facts: Facts) -> Body:
        """What stands for the two, or nothing."""
        match update := self.direct(producer, copy, facts):
            case Map(_, (Tasklet(output, value),)):
                pass
            case _:
                return ()
        own = (memlet for memlet in dict.fromkeys(value.memlets) if memlet.container == output.container)
        clashes = [m for m in own if not self.is_free(replace(update, body=(Tasklet(output, read(m)),)), facts)]
        if not all(self.is_small(memlet, update, facts) for memlet in clashes):
            return ()
        held = {memlet: self.hold(memlet, update, facts) for memlet in clashes}
        reads = ReplaceParts({read(old): read(new) for old, (_, new) in held.items()})
        update = replace(update, body=reads.body(update.body))
        return (*(copy for copy, _ in held.values()), update) if not clashes or self.is_free(update, facts) else ()

    def is_free(self, nest: Map, facts: Facts) -> bool:
        return not any(found.ordered for found in carried(nest, facts, self.declarations.containers).values())

    def is_small(self, memlet: Memlet, nest: Map, facts: Facts) -> bool:
        """It must also exist wherever the copy is made, which it need not if the map is empty."""
        others = tuple(axis for axis in nest.axes if stride_of(memlet.linear, axis.name) == 0)
        return (
            not memlet.indirections
            and likely(volume(others), SMALL_PART, facts)
            and all(facts.nonnegative(axis.extent - 1) for axis in others)
            and all(self.capacity(axis.extent, facts) is not None for axis in nest.axes)
        )

    def capacity(self, extent: Index, facts: Facts) -> Index | None:
        """A size that uses no loop's index: see `local_sizes`."""
        size = facts.highest(extent)
        return size if size is not None and facts.nonnegative(size) else None

    def hold(self, memlet: Memlet, nest: Map, facts: Facts) -> tuple[Statement, Memlet]:
        """A copy of all that a read reaches, and the same read of that."""
        axes = tuple(axis for axis in nest.axes if axis.name in symbols_of(memlet.linear))
        shape = [self.capacity(axis.extent, facts) for axis in axes]
        container = self.local("held", Array(memlet.dtype, shape) if axes else Scalar(memlet.dtype))
        held = container.at(*(axis.at for axis in axes))
        source = Substitute({axis.name: 0 for axis in nest.axes if axis not in axes}).memlet(memlet)
        tasklet = Tasklet(held, read(source), source=nest.source)
        return Map(axes, (tasklet,), source=nest.source) if axes else tasklet, held
