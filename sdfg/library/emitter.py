"""What an operator's `expand` writes its maps and loops with.

def expand(self, emit, x, y):
    with emit.map(*x.shape) as at:
        y[at] = x[at] * 2
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from sdfg.ir import expr
from sdfg.ir.expr import Expr, Memlet
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, Poly, symbol
from sdfg.ir.nodes import Axis, Body, Check, Compound, For, IfElse, Let, Loop, Map, Source, Statement, Tasklet, While
from sdfg.ir.rewrite import Names, with_bodies
from sdfg.ir.symbolic import to_index, to_shape
from sdfg.ir.types import BOOL, INT64, Array, DType, Scalar, Shape, View, to_dtype
from sdfg.library.errors import OperatorTypeError, OperatorValueError

LOOP_NAMES = "ijklmnpqrs"


@dataclass(frozen=True)
class Buffer:
    """An operand or a transient. `buffer[i, j]` is the expression that reads it, and assigning adds a tasklet.

    It broadcasts: an index may have more axes than the buffer, and is not used on an axis of size 1.
    """

    emit: Emitter
    memlet: Memlet

    @property
    def dtype(self) -> DType:
        return self.memlet.dtype

    @property
    def shape(self) -> Shape:
        return self.memlet.view.shape

    @property
    def strides(self) -> Shape:
        return self.memlet.view.strides

    def viewed(self, view: View) -> Buffer:
        return Buffer(self.emit, replace(self.memlet, view=view))

    def part(self, start: Index, length: Index) -> Buffer:
        """A stretch of a buffer with one axis. A scalar stays as it is, since it broadcasts."""
        if not self.shape:
            return self
        return self.viewed(View((length,), self.strides, self.memlet.view.offset + start * self.strides[0]))

    def at(self, index: Any, combine: str | None = None) -> Memlet:
        index = index if isinstance(index, tuple) else (index,)
        if len(index) < len(self.shape):
            raise OperatorValueError(f"expected an index for each axis of the shape {list(self.shape)}; got {index}")
        positions = tuple(map(_position, index[len(index) - len(self.shape) :], self.shape))
        return Memlet(self.memlet.container, self.dtype, self.memlet.view, positions, combine)

    def __getitem__(self, index: Any) -> Expr:
        return expr.read(self.at(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        self.combine(index, None, value)

    def combine(self, index: Any, function: str | None, value: Any) -> None:
        """`buffer[index] = function(buffer[index], value)`, which a map's iterations may do to one element."""
        value = value if isinstance(value, Expr) else self.emit.value(value, self.dtype)
        if value.dtype != self.dtype:
            raise OperatorTypeError(f"expected a value of the dtype {self.dtype}; got {value.dtype}. Use emit.value")
        self.emit.add(Tasklet(self.at(index, function), value))


def _position(at: Any, size: Index) -> Index | Expr:
    if isinstance(at, Expr):
        return expr.cast(at, INT64)
    return 0 if size == 1 else to_index(at)


@dataclass
class _Scope:
    statements: list[Statement] = field(default_factory=list)
    locals: list[str] = field(default_factory=list)
    bound: Collection[str] = ()


class Emitter:
    """Collects the statements that stand for library nodes, with the transients and requirements that they need."""

    def __init__(self, names: Names, reserved: Collection[str]) -> None:
        """`names` gives transients theirs. No loop takes one of the `reserved` names."""
        self.names = names
        self.source: Source | None = None
        self.containers: list[Container] = []
        self.requirements: dict[Index, str] = {}
        self._reserved = reserved
        self._scopes = [_Scope()]

    @property
    def body(self) -> Body:
        return tuple(self._scopes[0].statements)

    def add(self, statement: Statement) -> None:
        self._scopes[-1].statements.append(statement if statement.source else replace(statement, source=self.source))

    def declare(self, container: Container) -> None:
        """Add a container. A transient is private to each iteration of the innermost loop."""
        self.containers.append(container)
        self.names.taken.add(container.name)
        if container.role == "transient":
            self._scopes[-1].locals.append(container.name)

    def adopt(self, containers: Iterable[Container], body: Body) -> None:
        """Add the containers of statements that were made elsewhere, whose loops own some of them."""
        private = frozenset[str]().union(*(statement.private for statement in body))
        for container in containers:
            self.containers.append(container) if container.name in private else self.declare(container)

    def transient(self, dtype: Any, shape: Any = (), name: str = "tmp", strides: Shape | None = None) -> Buffer:
        """Memory that is not yet written. Inside a map or loop, each iteration has its own."""
        sizes = to_shape(shape)
        container = Container(self._transient_name(name), Array(dtype, sizes, strides) if sizes else Scalar(dtype))
        self.declare(container)
        return Buffer(self, Memlet(container.name, container.dtype, container.view, None))

    def value(self, value: Any, dtype: Any = INT64) -> Expr:
        """An expression, size, loop index or number as an expression of this dtype."""
        if isinstance(value, Poly):
            value = expr.index_value(value)
        return expr.cast(value, to_dtype(dtype)) if isinstance(value, Expr) else expr.constant(value, to_dtype(dtype))

    apply = staticmethod(expr.apply)
    select = staticmethod(expr.select)

    def require(self, margin: Index, message: str) -> None:
        """Raise ValueError if `margin` is negative: before the program starts, where this place is sure to run."""
        if isinstance(margin, int) and margin >= 0:
            return
        if len(self._scopes) == 1:
            self.requirements.setdefault(margin, message)
        else:
            self.add(Check(expr.index_value(margin) >= 0, "ValueError", message))

    def nest(self, statement: Compound, fill: Callable[[Body], None]) -> None:
        """Add a statement, with each of its bodies replaced by what `fill` emits for it."""
        private: list[str] = []

        def refilled(body: Body) -> Body:
            self._scopes.append(_Scope(locals=private, bound=statement.bound))
            fill(body)
            return tuple(self._scopes.pop().statements)

        self._close(with_bodies(statement, refilled), private)

    @contextmanager
    def _inside(self, header: Compound, part: str = "body") -> Iterator[None]:
        inner = _Scope(bound=header.bound)
        self._scopes.append(inner)
        yield
        self._scopes.pop()
        self._close(replace(header, **{part: tuple(inner.statements)}), inner.locals)  # type: ignore[arg-type]

    def _close(self, statement: Compound, private: list[str]) -> None:
        if isinstance(statement, Loop):
            statement = replace(statement, locals=(*statement.locals, *private))
        else:
            self._scopes[-1].locals += private
        self.add(statement)

    @contextmanager
    def map(self, *extents: Any, independent: bool = False) -> Iterator[tuple[Poly, ...]]:
        """Iterations that are independent, but for `combine`. With no extents the body runs once, as it stands.

        They run in order unless the compiler can prove that, or `independent` promises it.
        """
        axes = tuple(map(Axis, self._loop_names(len(extents)), to_shape(extents)))
        with self._inside(Map(axes, (), independent=independent)) if axes else nullcontext():
            yield tuple(axis.at for axis in axes)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Poly]:
        """Iterations in order, over `range(start, stop, step)`."""
        if not isinstance(step, int) or step == 0:
            raise OperatorValueError(f"a loop's step must be an int other than 0; got {step!r}")
        (name,) = self._loop_names(1)
        with self._inside(For(name, to_index(start), to_index(stop), step, ())):
            yield symbol(name)

    @contextmanager
    def let(self, value: Expr) -> Iterator[Poly]:
        """A symbol for an integer that comes from data."""
        (name,) = self._loop_names(1)
        with self._inside(Let(name, self.value(value), ())):
            yield symbol(name)

    def while_(self, condition: Expr) -> AbstractContextManager[None]:
        return self._inside(While(self.value(condition, BOOL), ()))

    def if_(self, condition: Expr) -> AbstractContextManager[None]:
        return self._inside(IfElse(self.value(condition, BOOL), ()))

    def else_(self) -> AbstractContextManager[None]:
        statements = self._scopes[-1].statements
        branch = statements.pop() if statements else None
        if not isinstance(branch, IfElse) or branch.otherwise:
            raise OperatorValueError("else_ must come straight after an if_")
        return self._inside(branch, "otherwise")

    def copy(self, source: Buffer, target: Buffer) -> None:
        """Broadcast and cast into `target`, combining if its memlet does."""
        with self.map(*target.shape) as at:
            target.combine(at, target.memlet.combine, expr.cast(source[at], target.dtype))

    def _transient_name(self, stem: str) -> str:
        return self.names.fresh(stem)

    def _loop_names(self, count: int) -> list[str]:
        candidates = (f"{letter}{number or ''}" for number in itertools.count() for letter in LOOP_NAMES)
        enclosing = {name for scope in self._scopes for name in scope.bound}
        free = (name for name in candidates if name not in enclosing and name not in self._reserved)
        return list(itertools.islice(free, count))
