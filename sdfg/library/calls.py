"""Calling an operator: on symbolic tensors that adds a node, and on arrays `jit` makes them symbolic first."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import sub
from typing import Any

from sdfg.capture.structures import leaves
from sdfg.errors import Error
from sdfg.frontend.builder import Builder
from sdfg.frontend.dispatch import Symbolic, active_builder, at_user_line
from sdfg.frontend.numpy import primitives
from sdfg.frontend.numpy.extents import equal, holds
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import index_value
from sdfg.ir.index import Index, Poly, maximum, substitute, symbol
from sdfg.ir.nodes import LibraryNode
from sdfg.ir.types import Array, kind
from sdfg.jitted import Jitted
from sdfg.library.captures import guard_captures, guard_expansion
from sdfg.library.connectors import Connectors
from sdfg.library.errors import OperatorTypeError
from sdfg.library.operator import Operator, Signature, signed_symbols

REMEMBERED_OPERATORS = 256  # how many instances keep their compiled code for direct calls

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2}


class JittedOperator(Jitted):
    """An operator exists only as a node, so it is compiled even under SDFG_DISABLE_JIT."""

    runs_uncompiled = False
    operator: type[Operator]  # of a short form: the class that was made from it

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, None, dynamic=False)


@functools.lru_cache(REMEMBERED_OPERATORS)
def jitted(operator: Operator) -> Callable[..., Any]:
    def call(out: Any, *inputs: Any) -> Any:
        def add() -> Any:
            tensors = tensors_of(operator, inputs)
            for choice in operator.choices():
                if choice.compute:
                    guard_captures(choice.compute, operator, *tensors)
            results = add_node(operator, tensors, out)
            for choice in operator.choices():
                if choice.expand and not choice.compute:
                    guard_expansion(choice.expand, operator, *tensors, *leaves(results))
            return results

        return in_builder_of((*inputs, out), add)

    call.__name__ = operator.name
    return JittedOperator(call)


def in_builder_of(values: Sequence[Any], action: Callable[[], Any]) -> Any:
    """Act on the builder of the first symbolic value, or else on that of the trace in progress."""
    builders = (value.builder for value in values if isinstance(value, Symbolic))
    token = active_builder.set(next(builders, None) or active_builder.get())
    try:
        return action()
    finally:
        active_builder.reset(token)


def tensors_of(operator: type[Operator] | Operator, inputs: Sequence[Any]) -> list[Tensor | None]:
    """A Python number takes the dtype of the first array that is of its kind, or of a higher one."""
    side = operator.input_connectors if isinstance(operator, Operator) else Connectors(operator.inputs)
    operands = {name: primitives.operand(value) for name, value in side.by_name(inputs).items()}
    for name in side.required:
        if name not in operands:
            raise OperatorTypeError(at_user_line(f"{operator.name} needs an array as its input {name!r}; got none"))
    arrays = [primitives.dtype_of(each) for each in operands.values() if not primitives.is_weak(each)]

    def tensor(name: str, operand: primitives.Operand) -> Tensor:
        own = primitives.dtype_of(operand)
        adapts = primitives.is_weak(operand) and kind(own) != "b" and name not in operator.unpromoted
        holders = (other for other in arrays if adapts and _RANKS[kind(other)] >= _RANKS[kind(own)])
        return primitives.convert(operand, next(holders, own))

    return side.by_position({name: tensor(name, operand) for name, operand in operands.items()})


def add_node(operator: Operator, inputs: Sequence[Tensor | None], out: Any) -> Any:
    """Add a node to the active builder, and give its result, or a tuple of several."""
    builder = active_builder.get()
    operator, tensors, signature = _fitted(builder, *_unsigned(builder, operator, inputs))
    for margin, message in signature.requirements:
        builder.require(margin, at_user_line(message))
    if out is None:
        results = [primitives.empty(builder, each.view.shape, each.dtype) for each in signature.outputs]
    else:
        results = targets(out, signature.outputs)
    sides = (operator.input_connectors.by_name(tensors), operator.output_connectors.by_name(results))
    reads, writes = (tuple((name, tensor.memlet) for name, tensor in side.items()) for side in sides)
    builder.emit(LibraryNode(operator, reads, writes))
    if out is not None:
        return out
    return results[0] if len(results) == 1 else tuple(results)


def targets(out: Any, types: Sequence[Array]) -> list[Tensor]:
    """What was passed as `out`, checked against the outputs' types."""
    given = out if isinstance(out, tuple | list) else (out,)
    if len(given) != len(types):
        raise OperatorTypeError(at_user_line(f"out must hold {len(types)} arrays; got {len(given)}"))
    tensors = list(map(primitives.output, given))
    for tensor, wanted in zip(tensors, types, strict=True):
        if tensor.dtype != wanted.dtype:
            raise OperatorTypeError(at_user_line(f"out must have the dtype {wanted.dtype}; got {tensor.dtype}"))
        primitives.demand_shape(tensor, wanted.view.shape, "out")
        primitives.demand_writeable(tensor)
    return [t.viewed(replace(t.view, shape=wanted.view.shape)) for t, wanted in zip(tensors, types, strict=True)]


def _unsigned(
    builder: Builder, operator: Operator, inputs: Sequence[Tensor | None]
) -> tuple[Operator, Sequence[Tensor | None]]:
    """A call in which each symbol that may be negative is the difference of two that cannot be."""
    reads = tuple(("", tensor.memlet) for tensor in inputs if tensor is not None)
    parts = {
        name: sub(*(builder.bind(index_value(maximum(sign * symbol(name), 0))) for sign in (1, -1)))
        for name in signed_symbols(LibraryNode(operator, reads, ()), builder.facts)
    }
    if not parts:
        return operator, inputs

    def change(size: Index) -> Index:
        return substitute(size, parts)

    return operator.with_sizes(change), [_resized(tensor, change) for tensor in inputs]


def _fitted(
    builder: Builder, operator: Operator, inputs: Sequence[Tensor | None]
) -> tuple[Operator, list[Tensor | None], Signature]:
    """The most general form of a call that suits the sizes at hand.

    A node is expanded with no knowledge of sizes. Where that is not enough (a size of 1 that broadcasts, a decision on
    a size), the sizes that the trace knows are written into the node.
    """

    def attempt(change: Callable[[Index], Index]) -> tuple[Operator, list[Tensor | None], Signature]:
        tensors = [_resized(tensor, change) for tensor in inputs]
        fitted = operator.with_sizes(change)
        types = (None if tensor is None else Array(tensor.dtype, tensor.view.shape) for tensor in tensors)
        return fitted, tensors, fitted.signature(*types)

    def pinned(size: Index) -> Index:
        value = builder.pin(size) if isinstance(size, Poly) else None
        return size if value is None else value

    for change in () if operator.static_shapes else _generalisations():
        try:
            found = attempt(change)
        except (Error, TypeError, ValueError, IndexError):
            continue  # the last attempt raises it, with the sizes in its message
        if all(holds(margin) is not False for margin, _ in found[2].requirements):
            return found
    return attempt(pinned)


def _generalisations() -> Iterator[Callable[[Index], Index]]:
    yield lambda size: size
    yield lambda size: 1 if equal(size, 1) else size


def _resized(tensor: Tensor | None, change: Callable[[Index], Index]) -> Tensor | None:
    return None if tensor is None else tensor.viewed(replace(tensor.view, shape=tuple(map(change, tensor.view.shape))))
