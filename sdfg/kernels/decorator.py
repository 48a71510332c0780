"""`sdfg.kernel`, and the operator that stands for a kernel in a graph that is built node by node."""

import functools
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from sdfg.frontend.builder import Builder
from sdfg.frontend.dispatch import active_builder
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.primitives import operand
from sdfg.ir.expr import Memlet
from sdfg.ir.symbolic import to_index
from sdfg.ir.types import Array
from sdfg.kernels.launch import Definition
from sdfg.kernels.recording import record
from sdfg.library.calls import JittedOperator, add_node, in_builder_of
from sdfg.library.connectors import Connectors
from sdfg.library.errors import OperatorTypeError, OperatorValueError
from sdfg.library.kernel import Kernel
from sdfg.library.operator import Operator, Signature, type_of
from sdfg.library.registry import KERNELS


def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    outputs: Any = None,
    global_threads: Any = None,
    local_threads: Any = None,
    tensor_dims: int = 0,
    per_element: bool = False,
    zeroed: bool = True,
    name: str | None = None,
    target: str | None = None,
) -> Any:
    """Make a kernel of `function(t, *inputs, *outputs)`, which says what the thread `t` does.

    `outputs` is an `sdfg.Array` or a tuple of them; by default there is one, like the first input. A thread runs for
    each index of `global_threads`, by default the first output's shape. With `local_threads`, whole groups of that
    shape run. All three may be functions of the inputs. The last `tensor_dims` axes of an array are each point's
    tensor, and `per_element` runs a thread for each element of it. Outputs start as zeros if they are `zeroed`.
    """

    def decorate(function: Callable[..., Any]) -> JittedOperator:
        if not isinstance(function, FunctionType) or not function.__code__.co_argcount:
            raise OperatorTypeError(f"sdfg.kernel takes a function whose first parameter is the thread; got {function}")
        label = function.__name__ if name is None else name
        definition = Definition(
            function, label, outputs, global_threads, local_threads, tensor_dims, per_element, zeroed
        )
        if not isinstance(label, str) or not label or "\0" in label:
            raise OperatorValueError(definition.fault("needs a name that is a string, not empty and without NUL"))
        if type(tensor_dims) is not int or tensor_dims < 0:
            raise OperatorValueError(definition.fault(f"needs a count of axes as tensor_dims; got {tensor_dims!r}"))
        KERNELS[label] = lambda **keywords: Untraced(definition, keywords)
        return _callable(definition, target)

    return decorate if function is None else decorate(function)


def _callable(definition: Definition, target: str | None) -> JittedOperator:
    signature = definition.signature

    @functools.wraps(definition.function)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        try:
            bound = signature.bind_partial(*args, **kwargs)
        except TypeError as mismatch:
            raise OperatorTypeError(definition.fault(f"cannot take these arguments: {mismatch}")) from None

        def add() -> Any:
            positional, named = list(map(_traced, bound.args)), {k: _traced(v) for k, v in bound.kwargs.items()}
            node, operands = record(definition, active_builder.get(), positional, named)
            results = add_node(node, operands, out)
            return None if isinstance(results, tuple) and not results else results

        return in_builder_of((*args, *kwargs.values(), out), add)

    del call.__wrapped__
    call.__name__ = definition.name
    compiled = JittedOperator(call)
    compiled.target = target
    return compiled


def _traced(value: Any) -> Any:
    """Arrays and sizes as the active builder holds them."""
    return operand(value) if isinstance(value, np.ndarray) else _sized(active_builder.get(), value)


def _sized(builder: Builder, value: Any) -> Any:
    return integer(builder, to_index(value)) if hasattr(type(value), "is_Symbol") else value


class Untraced(Operator):
    """Becomes a `Kernel` once the types on its connectors are known. `keywords` are further arguments for the body."""

    outputs: ClassVar[tuple[str, ...]] = ("*Y",)

    def __init__(self, definition: Definition, keywords: Mapping[str, Any]) -> None:
        vars(self).update(definition=definition, keywords=keywords, name=definition.name, traced={})

    definition: Definition
    keywords: Mapping[str, Any]
    traced: dict[tuple[Array | None, ...], Kernel]

    @property
    def input_connectors(self) -> Connectors:
        parameters = [p for p in self.definition.signature.parameters.values() if p.name not in self.keywords]
        plain = [f"{p.name}?" for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return Connectors([*plain, *(f"*{p.name}" for p in parameters if p.kind is p.VAR_POSITIONAL)])

    def signature(self, *inputs: Array | None) -> Signature:
        return self._for(inputs).signature()

    def resolved(self, memlets: Mapping[str, Memlet]) -> Operator:
        side = self.input_connectors
        return self._for(tuple(side.by_position({name: type_of(m) for name, m in memlets.items() if name in side})))

    def _for(self, inputs: tuple[Array | None, ...]) -> Kernel:
        if inputs not in self.traced:
            builder, types = Builder(), self.input_connectors.by_name(inputs)
            tensors = {name: builder.input(name, each.dtype, each.view.shape) for name, each in types.items()}
            named = {name: tensors.pop(name) for name in list(tensors) if name in self.definition.signature.parameters}
            keywords = {name: _sized(builder, value) for name, value in self.keywords.items()}
            leading = [named.pop(name) for name in list(named) if tensors]
            bound = self.definition.signature.bind_partial(*leading, *tensors.values(), **named, **keywords)
            self.traced[inputs] = record(self.definition, builder, bound.args, bound.kwargs).kernel
        return self.traced[inputs]
