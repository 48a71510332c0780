"""Runs an operator's `compute` on symbolic tensors: to learn its types and requirements, and to expand it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sdfg.frontend.builder import Builder
from sdfg.frontend.dispatch import active_builder, at_user_line
from sdfg.frontend.numpy.primitives import as_tensor
from sdfg.frontend.tensor import Tensor
from sdfg.ir.graph import Graph
from sdfg.ir.nodes import Body
from sdfg.ir.rewrite import splice
from sdfg.ir.sizes import Sizes
from sdfg.ir.types import Array, Pointer
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.errors import OperatorTypeError, OperatorValueError
from sdfg.library.operator import Operator, Signature

REMEMBERED_SIGNATURES = 1024  # a model's layers repeat a few, and validation asks again for each


class _Fragment(Builder):
    """The statements of one operator. It knows no sizes, so what it builds is right for all of them."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(operator.name)
        self.operator = operator
        self._caller = at_user_line("")

    def require(self, condition: Any, message: str) -> None:
        # The line that happens to be checking or compiling the graph has nothing to do with the message.
        super().require(condition, f"{self.operator.name}: {message.removeprefix(self._caller)}")

    def results(self, compute: Callable[..., Any], inputs: Sequence[Tensor | None]) -> list[Tensor]:
        token = active_builder.set(self)
        try:
            found = compute(self.operator, *inputs)
        finally:
            active_builder.reset(token)
        values = found if isinstance(found, tuple | list) else [found]
        if not values or any(value is None for value in values):
            raise OperatorTypeError(f"{self.operator.name} must return an array for each output; got {found!r}")
        return [as_tensor(self, value) for value in values]

    def graph(self) -> Graph:
        """Not validated, since it stands in another graph's loops and on that one's containers."""
        return self._freeze()


def _inputs(builder: Builder, types: Sequence[Array | None]) -> list[Tensor | None]:
    def tensor(array: Array) -> Tensor:
        return Tensor(builder, builder.add_container(builder.names.fresh("_x"), array, "argument"), writeable=False)

    return [None if array is None else tensor(array) for array in types]


def placeholders(types: Sequence[Array | None], sizes: Sizes | None) -> list[Tensor | None]:
    """Tensors that are only asked about. A question on a size is answered for the call at hand, and guarded."""
    return _inputs(Builder(sizes=sizes), types)


@functools.lru_cache(REMEMBERED_SIGNATURES)
def traced_signature(operator: Operator, compute: Callable[..., Any], inputs: tuple[Array | None, ...]) -> Signature:
    fragment = _Fragment(operator)
    tensors = _inputs(fragment, inputs)
    types = tuple(Array(result.dtype, result.view.shape) for result in fragment.results(compute, tensors))
    return Signature(types, fragment.graph().requirements)


def traced_body(
    emit: Emitter,
    operator: Operator,
    compute: Callable[..., Any],
    inputs: Sequence[Buffer | None],
    outputs: Sequence[Buffer | None],
) -> Body:
    """The statements of `compute` on these buffers. Their containers and requirements go to the emitter."""
    fragment = _Fragment(operator)
    dtypes = {buffer.memlet.container: buffer.dtype for buffer in (*inputs, *outputs) if buffer is not None}
    operands = {name: fragment.add_container(name, Pointer(dtype), "argument") for name, dtype in dtypes.items()}
    fragment.names = emit.names

    def tensor(buffer: Buffer, writeable: bool = False) -> Tensor:
        return Tensor(fragment, operands[buffer.memlet.container], buffer.memlet.view, writeable=writeable)

    results = fragment.results(compute, [None if buffer is None else tensor(buffer) for buffer in inputs])
    for position, buffer in enumerate(outputs):
        if buffer is not None:
            if position >= len(results) or results[position].ndim != len(buffer.shape):
                raise OperatorValueError(f"compute of {operator.name} gave {results}, which is not what infer says")
            tensor(buffer, writeable=True).assign(results[position])

    graph = fragment.graph()
    emit.adopt((container for container in graph.declarations if container.name not in operands), graph.body)
    for requirement in graph.requirements:
        emit.require(*requirement)
    return splice(graph.body, lambda statement: (replace(statement, source=emit.source),))
