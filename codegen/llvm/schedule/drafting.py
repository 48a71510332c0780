"""Writes new loops during scheduling, in the way that operators write their expansions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from sdfg.codegen.llvm.schedule.threads import share
from sdfg.codegen.loops import Call, scope
from sdfg.codegen.nesting import Nesting
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, Poly
from sdfg.ir.nodes import Axis, Body, Map, Source
from sdfg.ir.types import Shape
from sdfg.library.emitter import Buffer, Emitter
from sdfg.passes.parallelize import in_order
from sdfg.passes.scope import Declarations


class Draft(Emitter):
    """No pass checks what it writes: maps must be independent, and indices that are not expressions in range."""

    def __init__(self, declarations: Declarations, facts: Facts, source: Source | None) -> None:
        super().__init__(declarations.names, ())
        self.declarations, self.facts, self.source = declarations, facts, source

    def finish(self) -> Body:
        return scope(self.body, tuple(self._scopes[0].locals))

    def declare(self, container: Container) -> None:
        super().declare(container)
        self.declarations.containers[container.name] = container

    def call(self, routine: str, *arguments: Buffer | Memlet | Expr | Index, result: Buffer | None = None) -> None:
        """A buffer is passed as the address of its first element."""

        def passed(argument: Buffer | Memlet | Expr | Index) -> Memlet | Expr:
            if isinstance(argument, Buffer):
                return argument.at((0,) * len(argument.shape))
            return argument if isinstance(argument, Memlet) else self.value(argument)

        self.add(Call(routine, tuple(map(passed, arguments)), None if result is None else result.at(())))

    def scope(self) -> AbstractContextManager[None]:
        """Transients that are made inside last only that long."""
        return self._inside(Map((), ()))

    @contextmanager
    def let(self, value: Expr) -> Iterator[Poly]:
        """Transients inside may have its symbol for their size."""
        with super().let(value) as name, self.scope():
            yield name

    @contextmanager
    def each(self, *extents: Index, work: Index | None) -> Iterator[Shape]:
        """Independent iterations that never become lanes. Threads share them if the `work` of one is given."""
        axes = tuple(map(Axis, self._loop_names(len(extents)), extents))
        moving = tuple(axis for axis in axes if axis.extent != 1)
        with self.scope():
            yield tuple(axis.at if axis in moving else 0 for axis in axes)
        body: Body = (self._scopes[-1].statements.pop(),)
        nesting = Nesting(self.facts, self.names)
        if moving and work is not None:
            share(nesting, moving, work)
        else:
            body = in_order(Map(moving, body))
        self._scopes[-1].statements += nesting.close(body)

    def _loop_names(self, count: int) -> list[str]:
        return [self.names.fresh("i") for _ in range(count)]
