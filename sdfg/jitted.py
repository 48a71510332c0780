"""`sdfg.jit`: compiles a NumPy function as it stands."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from types import FunctionType
from typing import Any, overload

from sdfg.capture.history import History
from sdfg.capture.outside import AlreadySymbolic
from sdfg.capture.standins import Bound, Transparent
from sdfg.capture.tracer import Call, trace
from sdfg.capture.wrapper import MISS, wrapper
from sdfg.codegen.llvm.dispatcher import Dispatcher
from sdfg.codegen.llvm.forwarder import METHOD_DESCRIPTOR, set_type_flag
from sdfg.codegen.locks import COMPILING, interruptible, uncollected
from sdfg.codegen.program import submit
from sdfg.codegen.reports import Profile
from sdfg.codegen.targets import compile
from sdfg.device_array import DeviceArray
from sdfg.errors import UnsupportedError
from sdfg.ir.graph import Graph
from sdfg.versions import Compiled, Version, Versions, keywords

MOST_WRAPPERS = 128  # for one function; the oldest are forgotten

_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


@overload
def jit(function: Callable[..., Any], /, *, target: str | None = None, dynamic: bool = False) -> Jitted: ...
@overload
def jit(*, target: str | None = None, dynamic: bool = False) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(function: Callable[..., Any] | None = None, /, *, target: str | None = None, dynamic: bool = False) -> Any:
    """Compile a NumPy function when it is called.

    The first call specialises on sizes and integer arguments, and those that change become symbols. With `dynamic`
    they are symbols from the start. Without a `target` it runs where its arrays live.
    """
    if function is None:
        return functools.partial(jit, target=target, dynamic=dynamic)
    if not callable(function):
        raise TypeError(f"sdfg.jit takes a function, and its options by name; got {function!r}")
    return Jitted(function, target, dynamic)


class Jitted(Transparent):
    """A function that `sdfg.jit` has wrapped. `compilations` counts the versions that it has needed."""

    __slots__ = ("__call__",)  # comes to hold the native entry, so that a plain call runs no Python

    runs_uncompiled = True  # the function works on plain arrays, so SDFG_DISABLE_JIT applies to it

    def __init__(self, function: Callable[..., Any], target: str | None, dynamic: bool) -> None:
        self.__name__ = type(function).__name__
        functools.update_wrapper(self, function, updated=())
        self.target, self.dynamic = target, dynamic
        self.compilations = 0
        self._history = History(dynamic)
        self._versions: list[Versions] = []  # newest first. Replaced and never changed, as calls take no lock
        self.__call__: Callable[..., Any] = self._first_call

    def __init_subclass__(cls) -> None:
        set_type_flag(cls, METHOD_DESCRIPTOR)

    def __repr__(self) -> str:
        return f"<sdfg.jit {self.__name__}>"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        from sdfg.pickling import reduced

        return reduced(self)

    @interruptible
    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        """The graph for these arguments. It stands alone: captured arrays and defaults are constants in it."""
        with COMPILING:
            return trace(self._bind(args, kwargs, standalone=True), self._history.copy()).graph

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """The kernels for these arguments, what was fused into each, and what was not and why."""
        program, values, _ = self._version(args, kwargs)
        text: str = program.explain(**values)
        return text

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The generated code for these arguments."""
        program, values, _ = self._version(args, kwargs)
        text: str = program.source(**values)
        return text

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Run one call, and time each of its kernels."""
        program, values, _ = self._version(args, kwargs)
        profile: Profile = program.profile(**values)
        return profile

    def submit(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Start a call and return at once."""
        return submit(self, *args, **kwargs)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        is_function = isinstance(self.__wrapped__, FunctionType)
        return inspect.signature(self.__wrapped__, follow_wrapped=False) if is_function else _ANY_ARGUMENTS

    @functools.cached_property
    def _dispatcher(self) -> Dispatcher:
        return Dispatcher(self._dispatch, *keywords(self._signature), miss=MISS)

    def _first_call(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.runs_uncompiled and os.environ.get("SDFG_DISABLE_JIT", "") not in ("", "0"):
            return self.__wrapped__(*args, **kwargs)
        with COMPILING:
            self.__call__ = self._dispatcher.call
        return self(*args, **kwargs)

    @interruptible
    def _dispatch(self, /, *args: Any, **kwargs: Any) -> Any:
        """For a call that no route and none of the dispatcher's wrappers has taken."""
        for versions in (each for each in self._versions if each.attempts > 0):
            if (result := versions.shortcut(self._dispatcher, args, kwargs, self._signature)) is not MISS:
                return result
        try:
            self._version(args, kwargs)
        except AlreadySymbolic:
            return self.__wrapped__(*args, **kwargs)
        with COMPILING:
            self._dispatcher.wrappers[:] = [versions.run for versions in self._versions if versions.attempts <= 0]
        return self._dispatcher.call(*args, **kwargs)

    def _bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any], standalone: bool = False) -> Call:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None
        given = frozenset(bound.arguments if standalone else self._signature.parameters)
        bound.apply_defaults()
        return Call(self.__wrapped__, self.__name__, bound, given, standalone)

    def _version(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Version:
        """The version for a call, traced now if there is none."""
        with COMPILING:
            found = (versions.find(args, kwargs) for versions in self._versions)
            return next(filter(None, found), None) or self._trace(args, kwargs)

    @uncollected
    def _trace(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Version:
        history = self._history.copy()  # a call that fails teaches nothing
        traced = trace(self._bind(args, kwargs), history)
        made = wrapper(traced, self._signature)
        versions = next((known for known in self._versions if known.wrapper == made), None) or Versions(made, traced)
        on_device = any(guard.operand is DeviceArray for guard in traced.guards)
        program = compile(traced.graph, self.target or ("opencl" if on_device else "cpu"))
        if program.on_device:
            versions.attempts = 0  # shortcuts lead to native code
        compiled = Compiled(program, traced.feeds)
        versions.programs = [compiled, *versions.programs]
        version = versions.find(args, kwargs)
        if version is None:
            versions.programs = versions.programs[1:]
            if (fed := versions.fed(args, kwargs)) is not None and (real := compiled.real(fed)) is not None:
                # Let the program say what it has against the call, such as that an argument is read-only.
                program(**dict(zip(compiled.names, real, strict=True)))
            raise UnsupportedError(
                f"{self.__name__} reads a value that is different each time it is looked at. Pass it as an argument"
            )
        others = (known for known in self._versions if known is not versions)
        self._versions = [versions, *others][:MOST_WRAPPERS]
        history.traces += 1
        self._history = history
        self.compilations += 1
        return version


set_type_flag(Jitted, METHOD_DESCRIPTOR)  # so that `model.step(x)` makes no `Method`


class Method(Bound):
    """A jitted function that was looked up on an instance."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__func__, name)
        return functools.partial(value, self.__self__) if inspect.ismethod(value) else value

    def __reduce__(self) -> tuple[Any, ...]:
        return Method, (self.__func__, self.__self__)
