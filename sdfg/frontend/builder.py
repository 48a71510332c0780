"""The builder: makes a graph node by node, from expressions, or by editing another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from sdfg.errors import GraphError
from sdfg.frontend.blocks import AccessNode, Connection, Connector, OpenBlock, OperatorNode, TaskletNode
from sdfg.frontend.conditions import to_condition, to_scalar
from sdfg.frontend.dispatch import call, unsupported
from sdfg.frontend.editing import Editor
from sdfg.frontend.source import user_error, user_source
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import Expr, cast
from sdfg.ir.graph import Container, Snapshot
from sdfg.ir.index import Index, ceildiv, symbol
from sdfg.ir.nodes import Axis, Break, Check, For, IfElse, Let, Map, Statement, While, walk
from sdfg.ir.symbolic import to_index, to_shape, to_sympy
from sdfg.ir.types import INT64, Array, Scalar, Type, kind
from sdfg.library import Operator


class Builder(Editor):
    """Statements run in the order in which they are added, and a block stands where `add_block` was called."""

    # Node by node

    def add_block(self) -> OpenBlock:
        block = OpenBlock(self, self.facts, user_source())
        self._levels[-1].items.append(block)
        return block

    def add_access(self, block: OpenBlock, container: str | Container) -> AccessNode:
        access = AccessNode(self._own(block), self._container(container))
        block.accesses.append(access)
        return access

    def add_library_node(self, block: OpenBlock, operator: Operator) -> OperatorNode:
        return OperatorNode(self._own(block), operator)

    def add_tasklet(self, block: OpenBlock, function: Callable[..., Any]) -> TaskletNode:
        """The function's parameters are its input connectors, and its value goes to the connector "out"."""
        return TaskletNode(self._own(block), function)

    def add_memlet(
        self,
        block: OpenBlock,
        source: AccessNode | Connector,
        target: AccessNode | Connector,
        *,
        type: Type | None = None,
        index: Any = None,
        combine: str | None = None,
        shape: Any = None,
        strides: Any = None,
        offset: Any = 0,
    ) -> None:
        """Join an access node and a connector. A tasklet takes the element at `index`, a library node a view."""
        access, connector = self._own(block).ends(source, target)
        try:
            if type is not None and getattr(type, "dtype", None) != access.container.dtype:
                container = access.container
                raise GraphError(f"the memlet has the type {type}, but {container.name!r} is {container.type}")
            if isinstance(type, Array) and shape is None and type != access.container.type:
                shape, strides = type.view.shape, type.view.strides if strides is None else strides
            if index is not None:
                index = tuple(map(self._index, index if isinstance(index, tuple | list) else (index,)))
            shape, strides = (None if sizes is None else to_shape(sizes) for sizes in (shape, strides))
            connection = Connection(access.container, index, combine, shape, strides, to_index(offset))
        except GraphError as fault:
            raise connector.node.error(f"on the connector {connector.name!r}: {fault}") from None
        connector.node.connect(connector.name, connection)
        (access.readers if access is source else access.writers).append(connector.node)

    def _index(self, value: Any) -> Index | Expr:
        return self._integer(value) if isinstance(value, Tensor | Expr) else to_index(value)

    def _integer(self, value: Any) -> Expr:
        scalar = to_scalar(value, self)
        if kind(scalar.dtype) not in "iu":
            raise user_error(f"expected an integer; {scalar} has the dtype {scalar.dtype.name}")
        return cast(scalar, INT64)

    # Loops and branches. A range is a stop, (start, stop) or (start, stop, step), as for Python's `range`.

    @contextmanager
    def map(self, /, **ranges: Any) -> Iterator[Any]:
        """Iterations that may run at once. Gives the index, or a tuple of several."""
        if not ranges:
            raise user_error("a map needs an index and its range, as in builder.map(i=N)")
        axes, indices = [], []
        for name, (start, stop, step) in zip(ranges, map(_range, ranges.values()), strict=True):
            axes.append(Axis(name, ceildiv(stop - start, step) if step > 0 else ceildiv(start - stop, -step)))
            indices.append(to_sympy(start + symbol(name) * step))
        with self.scope(Map(tuple(axes), ())):
            yield _one_or_all(indices)

    @contextmanager
    def loop(self, /, **ranges: Any) -> Iterator[Any]:
        """Iterations in order. Several ranges nest, the last innermost."""
        if not ranges:
            raise user_error("a loop needs an index and its range, as in builder.loop(t=T)")
        with ExitStack() as scopes:
            for name, given in ranges.items():
                scopes.enter_context(self.scope(For(name, *_range(given), ())))
            yield _one_or_all([self._symbol(name) for name in ranges])

    @contextmanager
    def let(self, /, **values: Any) -> Iterator[Any]:
        """Symbols whose values are read from integer scalars, for use as indices and bounds."""
        with ExitStack() as scopes:
            for name, value in values.items():
                scopes.enter_context(self.scope(Let(name, self._integer(value), ())))
            yield _one_or_all([self._symbol(name) for name in values])

    def _symbol(self, name: str) -> Any:
        """sympy simplifies by what it assumes, so it must not take a negative index for a size."""
        import sympy

        return to_sympy(symbol(name)) if self.facts.nonnegative(symbol(name)) else sympy.Symbol(name, integer=True)

    @contextmanager
    def while_(self, condition: Any) -> Iterator[None]:
        """The condition is read before each iteration. One that must be computed anew is given as a function."""
        if callable(condition) and not hasattr(condition, "is_Symbol"):
            with self.scope(While(to_condition(True, self), ())):
                with self.scope(IfElse(~to_condition(condition(), self), ())):
                    self.break_()
                yield
            return
        with self.scope(While(to_condition(condition, self), ())) as scope:
            yield
        if isinstance(condition, Tensor) and not _can_end(scope.freeze()):
            raise user_error(
                "the body of this while_ never changes its condition. To have the condition computed before each "
                "iteration, pass a function: builder.while_(lambda: ...)"
            )

    @contextmanager
    def if_(self, condition: Any) -> Iterator[None]:
        """A condition is a sympy relation, the name of a scalar container, or a tensor of one element."""
        with self.scope(IfElse(to_condition(condition, self), ())):
            yield

    def break_(self) -> None:
        """Leave the innermost `loop` or `while_`."""
        self.emit(Break())

    def check(self, condition: Any, message: str, error: type[Exception] = ValueError) -> None:
        """Have the program raise at this point unless the condition holds."""
        self.emit(Check(to_condition(condition, self), error.__name__, message))

    # From expressions

    def tensor(self, container: str | Container) -> Tensor:
        return Tensor(self, self._container(container))

    def input(self, name: str, dtype: Any, shape: Any = (), strides: Any = None) -> Tensor:
        """Declare an argument."""
        array = Array(dtype, shape, strides)
        return self.tensor(self.add_container(name, array if array.view.shape else Scalar(dtype), "argument"))

    def output(self, name: str, value: Any) -> Tensor:
        """Declare a result, and copy a value into it."""
        tensor = value if isinstance(value, Tensor) else call(self, np.asarray, value)
        if tensor.is_complex:
            raise unsupported("a complex output of a Builder", "Give its .real and .imag an output each")
        type = Array(tensor.dtype, tensor.view.shape) if tensor.ndim else Scalar(tensor.dtype)
        result = self.tensor(self.add_container(name, type, "result"))
        result.assign(tensor)
        return result

    def capture(self, array: Any) -> Tensor:
        """What stands for a plain array that an expression uses."""
        return Tensor(self, self.add_constant(Snapshot(array)), writeable=False)


def _range(given: Any) -> tuple[Index, Index, int]:
    bounds = (given.start, given.stop, given.step) if isinstance(given, range) else given
    match to_shape(bounds):
        case (stop,):
            return 0, stop, 1
        case (start, stop):
            return start, stop, 1
        case (start, stop, int(step)) if step != 0:
            return start, stop, step
    raise user_error(f"a range is stop, (start, stop) or (start, stop, step), with a fixed step but 0; got {given}")


def _can_end(loop: Statement) -> bool:
    changes = any(memlet.container in loop.writes for memlet in loop.loads)
    return changes or any(isinstance(statement, Break) for statement in walk(loop.children))


def _one_or_all(indices: list[Any]) -> Any:
    return indices[0] if len(indices) == 1 else tuple(indices)
