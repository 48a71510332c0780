"""Guards what a user's operator reads from outside itself, such as a global.

A node holds only its attributes, and its body runs when it is expanded, where no trace is looking. So a trace that
adds a node runs the body once apart, and keeps the guards: when one fails, the node is expanded anew.
"""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from sdfg.capture.builder import TracingBuilder
from sdfg.capture.history import History
from sdfg.capture.origins import Origin, origin
from sdfg.capture.tracer import Call, active_tracer, trace
from sdfg.frontend.dispatch import active_builder
from sdfg.frontend.integer import SymbolicInt
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index
from sdfg.ir.rewrite import Names
from sdfg.ir.sizes import Sizes
from sdfg.library.emitter import Buffer, Emitter
from sdfg.library.tracing import traced_signature

_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)
_ANY_SIZE = 2  # for one that only a running loop knows


def guard_captures(body: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Have the trace in progress, if any, guard all that this call reads beside its arguments."""
    if origin(body) is Origin.USER:
        _guard(body, *args, **kwargs)


def _guard(body: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    if not isinstance(active_builder.get(), TracingBuilder):
        return
    tracer = active_tracer.get()
    named = {name: _example(value, tracer.sizes) for name, value in kwargs.items()}
    bound = _ANY_ARGUMENTS.bind(*_example(args, tracer.sizes), **named)
    bound.apply_defaults()
    call = Call(body, "body", bound, frozenset(bound.arguments), standalone=True, guards_contents=True)
    traced_signature.cache_clear()  # the outputs' types may depend on it too
    # A fault of the body is reported when the node is added. One with effects is no fault, but cannot be followed.
    with contextlib.suppress(Exception):
        for guard in trace(call, History(dynamic=False)).guards:
            if guard.path.root.step == "held":
                tracer.outside.guard(*guard)


def guard_expansion(expand: Callable[..., Any], operator: Any, *tensors: Tensor | None) -> None:
    """As `guard_captures`, for an `expand`. It writes to an emitter that is thrown away."""
    if origin(expand) is Origin.USER:
        emit = Emitter(Names(), ())
        buffers = [None if tensor is None else Buffer(emit, tensor.memlet) for tensor in tensors]
        _guard(lambda: active_tracer.get().calls.callee(expand)(operator, emit, *buffers))


def _example(value: Any, sizes: Sizes) -> Any:
    """A plain value like a symbolic one. An array takes no memory."""

    def number(size: Index) -> int:
        return sizes.peek(size) if sizes.knows(size) else _ANY_SIZE

    match value:
        case Tensor():
            return np.broadcast_to(np.zeros((), value.dtype), tuple(map(number, value.view.shape)))
        case SymbolicInt():
            return number(value.index)
        case tuple():
            return tuple(_example(item, sizes) for item in value)
    return value
