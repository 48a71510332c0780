"""The hooks that rewritten code calls, and with them the rule for every call that a traced function makes."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import BuiltinMethodType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.capture import complex_numbers, integers, numbers  # noqa: F401 - they add to the table
from sdfg.capture.builtins import OVERRIDES
from sdfg.capture.control import equivalents, folds  # noqa: F401 - the second adds to the overrides
from sdfg.capture.control.flow import Exit
from sdfg.capture.control.lists import METHODS
from sdfg.capture.control.loops import for_, while_
from sdfg.capture.control.ranges import Generated, with_arrays
from sdfg.capture.functions import Functions, Globals
from sdfg.capture.operations import Operations
from sdfg.capture.origins import LOOKED_THROUGH, Origin, origin, package_of
from sdfg.capture.paths import Path
from sdfg.capture.standins import Subject, class_member, is_proxy, subject_of, with_traced_methods
from sdfg.capture.structures import leaves
from sdfg.errors import UnsupportedError
from sdfg.frontend import dispatch
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import Symbolic, unsupported
from sdfg.frontend.source import user_source
from sdfg.frontend.tensor import Tensor
from sdfg.ir.types import View

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

# These make arrays from nothing. As nodes they cost no memory, where a constant would.
_BUFFERS = (np.empty, np.ndarray, np.zeros, np.ones, np.full)
_TABLES = (np.arange, np.linspace, np.eye, np.identity, np.tri, np.indices, np.fromfunction)
_SCALAR_MODULES = ("math", "cmath")


def _on_known_numbers(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function that the table lacks can still take what comes from sizes."""
    if any(isinstance(value, Tensor) and not value.ndim and value.recipe is None for value in args):
        raise unsupported(f"{dispatch.name_of(function)} of a number that is known only when the program runs")
    return function(*args, **kwargs)


class Calls(Operations):
    Exit, Generated = Exit, Generated

    def __init__(self, tracer: Tracer) -> None:
        super().__init__(tracer)
        self.functions = Functions(tracer)
        self.for_, self.while_ = (functools.partial(run, self.loops) for run in (for_, while_))

    def callee(self, function: Any) -> Any:
        if is_proxy(function):
            return self.through(subject_of(function))
        if isinstance(function, MethodType):
            return functools.partial(self.callee(function.__func__), function.__self__)
        if isinstance(function, functools.partial):
            return functools.partial(self.callee(function.func), *function.args, **function.keywords)
        if isinstance(function, View):
            raise unsupported("ndarray.view", "Use astype or reshape")
        owner = function.__self__ if isinstance(function, BuiltinMethodType) else None
        if type(owner) is list and function.__name__ in METHODS:
            return functools.partial(self.lists.call, function)
        if isinstance(owner, dict) and function.__name__ == "get":
            return functools.partial(self.get, owner)
        if function is np.vectorize:
            return lambda pyfunc, *args, **options: self.vectorized(pyfunc, np.vectorize(abs, *args, **options))
        if not callable(function) or isinstance(getattr(function, "__globals__", None), Globals):
            return function
        if id(function) in OVERRIDES:
            return functools.partial(OVERRIDES[id(function)], self.tracer)
        if origin(function) is Origin.PURE:
            return self._pure(function)
        return self.through(Subject(self.tracer, function, Path.held(function)))

    def through(self, subject: Subject) -> Any:
        """What to call in place of an object that is not known to be pure."""
        target, proxy = subject.target, subject.proxy
        if isinstance(target, functools.partial):
            return functools.partial(self.callee(proxy.func), *proxy.args, **proxy.keywords)
        if isinstance(target, LOOKED_THROUGH):
            assert subject.path is not None
            self.tracer.outside.guard(subject.path, "is", target)
            return self.callee(target.__wrapped__)
        if origin(target) is Origin.USER:
            if isinstance(target, FunctionType):
                assert subject.path is not None
                return self.functions.twin(target, subject.path)
            if isinstance(target, type):
                return functools.partial(self._construct, target)
            if isinstance(class_member(type(target), "__call__"), FunctionType):
                return functools.partial(subject.special, "__call__")
        raise unsupported(
            f"the call of {getattr(target, '__qualname__', type(target).__name__)}",
            "It may have an effect, or a new result each time, and would run only once, while tracing. Call it "
            "outside the compiled function and pass the result in, or set SDFG_DISABLE_JIT=1 to debug",
        )

    def run(self, equivalent: Callable[..., Any], terms: Any, *args: Any) -> Any:
        """Trace one of `equivalents`. Each place that calls it has its own plan for the loop."""
        with self.loops.called_from((user_source(), terms.position)):
            return self.callee(equivalent)(terms, *args)

    def vectorized(self, function: Any, options: np.vectorize) -> Callable[..., Any]:
        if options.signature or options.excluded or len(options.otypes or "") > 1:
            raise unsupported("np.vectorize with a signature, exclusions or several results")
        return functools.partial(equivalents.vectorized, function, options.otypes and options.otypes[0])

    def _construct(self, cls: type, /, *args: Any, **kwargs: Any) -> Any:
        initialize = class_member(cls, "__init__")
        if class_member(cls, "__new__") is not object.__new__ or not isinstance(initialize, FunctionType):
            instance = cls(*args, **kwargs)
            is_plain = class_member(cls, "__new__") is object.__new__
            return (
                Subject(self.tracer, instance, None).proxy if is_plain else with_traced_methods(self.tracer, instance)
            )
        proxy = Subject(self.tracer, object.__new__(cls), None).proxy
        self.callee(initialize)(proxy, *args, **kwargs)
        for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
            if field.default_factory is list and type(items := getattr(proxy, field.name)) is list and not items:
                subject_of(proxy).set(field.name, self.lists.made(field, items), object.__setattr__)
        return proxy

    def _pure(self, function: Any) -> Callable[..., Any]:
        if dispatch.supports(function) or package_of(function) in ("numpy", "sdfg"):
            return functools.partial(self.compute, function)
        return functools.partial(_on_known_numbers, function) if package_of(function) in _SCALAR_MODULES else function

    def compute(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Add nodes for a call on symbolic values. Any other is worked out now."""
        if package_of(function) == "numpy" and function is not np.block:  # to which a list and an array differ
            args = with_arrays(args)
        if dispatch.supports(function):
            is_symbolic = any(isinstance(leaf, Symbolic) for leaf in leaves((args, tuple(kwargs.values()))))
            makers = _BUFFERS if self.tracer.choices.plain_tables else _BUFFERS + _TABLES
            if is_symbolic or any(function is maker for maker in makers):
                return dispatch.call(self.tracer.builder, function, *args, **kwargs)
        return self.lift(function(*args, **kwargs))

    def holder(self, value: Any) -> Any:
        """What to take an attribute from. Classes cannot have stand-ins, so theirs are guarded here."""
        if isinstance(value, type) and not is_proxy(value) and origin(value) is not Origin.PURE:
            return Subject(self.tracer, value, Path.held(value)).proxy
        return value

    def in_text(self, value: Any) -> Any:
        if any(isinstance(leaf, Tensor | Complex) for leaf in leaves(value)):
            raise unsupported("formatting an array's values as text", "Return the array, and format it outside")
        return value

    def in_message(self, value: Any) -> Any:
        return _Unknown() if self._is_unknown(value) else value

    @contextmanager
    def trying(self, *caught: Any) -> Iterator[None]:
        """The body of a `try`. Its handlers exist only while tracing, so no check in it may need them."""
        errors = self.tracer.builder.errors
        start = len(errors)
        yield
        for error in errors[start:]:
            if issubclass(error, caught):
                raise unsupported(f"catching a {error.__name__} that depends on data", "Test for the case with an if")

    def caught(self) -> None:
        """A refusal must not send the function down a path that NumPy would not take."""
        error = sys.exception()
        if isinstance(error, UnsupportedError | self.tracer.Restart):
            raise error


class _Unknown:
    """A run-time value in an error's message."""

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return "..."
