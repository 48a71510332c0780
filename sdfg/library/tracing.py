"""Runs an operator's `compute` on symbolic tensors: to learn its types and requirements, and to expand it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sdfg.frontend.builder import Builder
from sdfg.frontend.tensor import Tensor
from sdfg.ir.nodes import Body
from sdfg.ir.rewrite import splice
from sdfg.ir.types import Array, Pointer
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.errors import OperatorTypeError, OperatorValueError
from sdfg.library.operator import Operator, Signature

REMEMBERED_SIGNATURES = 1024  # a model's layers repeat a few, and validation asks again for each


def _results(
    builder: Builder, operator: Operator, compute: Callable[..., Any], inputs: Sequence[Tensor | None]
) -> list[Tensor]:
    with builder.active():
        found = compute(operator, *inputs)
    values = list(found) if isinstance(found, tuple | list) else [found]
    if any(value is None for value in values):
        raise OperatorTypeError(f"compute of {operator.name} must return an array for each output; got {found!r}")
    return [as_tensor(builder, value) for value in values]


@functools.lru_cache(REMEMBERED_SIGNATURES)
def traced_signature(operator: Operator, compute: Callable[..., Any], inputs: tuple[Array | None, ...]) -> Signature:
    builder = Builder(operator.name)
    tensors = [
        None if each is None else Tensor(builder, builder.add_container(name, each, "argument"), writeable=False)
        for name, each in zip(operator.input_connectors.names(len(inputs)), inputs, strict=True)
    ]
    results = _results(builder, operator, compute, tensors)
    return Signature(tuple(Array(result.dtype, result.view.shape) for result in results), builder.requirements)


def traced_body(
    emit: Emitter,
    operator: Operator,
    compute: Callable[..., Any],
    inputs: Sequence[Buffer | None],
    outputs: Sequence[Buffer | None],
) -> Body:
    """The statements of `compute` on these buffers. Their containers and requirements go to the emitter."""
    builder = Builder(operator.name)
    operands = {buffer.memlet.container: buffer.dtype for buffer in (*inputs, *outputs) if buffer is not None}
    flat = {name: builder.add_container(name, Pointer(dtype), "argument") for name, dtype in operands.items()}
    builder.names = emit.names

    def tensor(buffer: Buffer, writeable: bool) -> Tensor:
        return Tensor(builder, flat[buffer.memlet.container], buffer.memlet.view, writeable=writeable)

    results = _results(builder, operator, compute, [buffer and tensor(buffer, False) for buffer in inputs])
    for position, buffer in enumerate(outputs):
        if buffer is not None:
            if position >= len(results) or results[position].ndim != len(buffer.shape):
                raise OperatorValueError(f"compute of {operator.name} gave {results}, which is not what infer says")
            tensor(buffer, True).assign(results[position])

    body = builder.statements()
    private = frozenset().union(*(statement.private for statement in body))
    for name, container in builder.containers.items():
        if name not in operands:
            emit.containers.append(container) if name in private else emit.declare(container)
    for requirement in builder.requirements:
        emit.require(*requirement)
    return splice(body, lambda statement: (replace(statement, source=emit.source),))
