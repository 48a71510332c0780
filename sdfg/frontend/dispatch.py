"""The one table from what users call (NumPy's functions, ufuncs and methods, Python's operators) to what traces it."""

from __future__ import annotations

import functools
import importlib
import inspect
import operator
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sdfg.errors import UnsupportedError
from sdfg.frontend.source import user_source

if TYPE_CHECKING:
    from sdfg.frontend.builder import Builder

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
ON_COMPLEX: dict[Any, Callable[..., Any]] = {}  # in their place, where an argument is complex
BFLOAT16_TYPE = "ml_dtypes.bfloat16"  # is entered by name, so that only its users wait for that import

FOREIGN_UFUNCS: dict[str, Callable[..., Any]] = {}  # SciPy's, by name, so that it need not be imported
_COMPLEX_DTYPES = frozenset((complex, np.complex64, np.complex128, "complex", "complex64", "complex128", "c8", "c16"))

# The builder of the call in progress, since np.zeros and its like have no operand that knows it.
active_builder: ContextVar[Builder] = ContextVar("active_builder")

# Few programs need these packages of NumPy, so the modules that stand for them are imported when one does.
ON_DEMAND = {"numpy.fft": "sdfg.frontend.numpy.fourier", "numpy.linalg": "sdfg.frontend.numpy.linalg"}

WAY_AROUND = "Write it with the functions in docs/numpy.md, or do it outside the compiled code and pass the result in"


def implements(*functions: Any) -> Callable[[Implementation], Implementation]:
    """Enter a function in the table. Its parameters have NumPy's names and order; one that it lacks is refused."""

    def register(implementation: Implementation) -> Implementation:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def implements_complex(*functions: Any) -> Callable[[Implementation], Implementation]:
    def register(implementation: Implementation) -> Implementation:
        ON_COMPLEX.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def implements_for_all(*functions: Any) -> Callable[[Implementation], Implementation]:
    """For what is written with other functions of the table, and so takes real and complex arguments alike."""
    return lambda implementation: implements_complex(*functions)(implements(*functions)(implementation))


def is_complex(value: Any) -> bool:
    """Is it, or does a list hold, a complex number, array or dtype?"""
    match value:
        case Symbolic():
            return value.is_complex
        case list() | tuple():
            return any(map(is_complex, value))
        case type() | str():
            return value in _COMPLEX_DTYPES
        case np.ndarray() | np.generic() | np.dtype():
            return getattr(value, "dtype", value).kind == "c"  # type: ignore[union-attr]
    return isinstance(value, complex)


@functools.cache
def table() -> Mapping[Any, Callable[..., Any]]:
    """`IMPLEMENTATIONS`, filled. The functions are written over tensors, so they cannot be imported before those."""
    importlib.import_module("sdfg.frontend.numpy")
    return IMPLEMENTATIONS


def _unbound(function: Any) -> tuple[Any, tuple[Any, ...]]:
    """The table's key, and the arguments that are bound to it: `np.add.reduce` is `np.ufunc.reduce` of `np.add`."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc | np.ndarray):
        return getattr(np.ufunc if isinstance(owner, np.ufunc) else np.ndarray, function.__name__, None), (owner,)
    if isinstance(function, type) and name_of(function) == BFLOAT16_TYPE:
        return BFLOAT16_TYPE, (np.dtype(function),)
    return function, ()


def _look_up(key: Any) -> Callable[..., Any] | None:
    if key not in table() and (module := ON_DEMAND.get(getattr(key, "__module__", ""))):
        importlib.import_module(module)
    return table().get(key) or (FOREIGN_UFUNCS.get(key.__name__) if isinstance(key, np.ufunc) else None)


def supports(function: Any) -> bool:
    return function.__hash__ is not None and _look_up(_unbound(function)[0]) is not None


def name_of(function: Any) -> str:
    """As users write it."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"np.{owner.__name__}.{function.__name__}"
    if hasattr(function, "__objclass__"):
        return f"{function.__objclass__.__name__}.{function.__name__}"
    if isinstance(function, np.ufunc):  # SciPy's have no module
        return f"np.{function.__name__}" if hasattr(np, function.__name__) else f"the ufunc {function.__name__}"
    module = (getattr(function, "__module__", None) or "builtins").replace("math.integer", "math")  # Python 3.15
    name = f"{module.replace('numpy', 'np').lstrip('_')}.{getattr(function, '__name__', function)}"
    return name.removeprefix("builtins.")


def at_user_line(message: str) -> str:
    source = user_source()
    return message if source is None else f"{source}: {message}"


def unsupported(what: str, advice: str = WAY_AROUND) -> UnsupportedError:
    return UnsupportedError(at_user_line(f"{what} cannot be compiled. {advice}"))


def call(builder: Builder, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Trace `function(*args, **kwargs)` into the builder, whether or not an argument is symbolic."""
    key, bound = _unbound(function)
    implementation = _look_up(key)
    if implementation is None:
        raise unsupported(name_of(function))
    kwargs.pop("like", None)
    args = tuple([value.settled() if isinstance(value, Indirect) else value for value in args])
    if is_complex((args, *kwargs.values())) and (implementation := ON_COMPLEX.get(key)) is None:
        raise unsupported(f"{name_of(function)} of complex numbers", "Work on their .real and .imag")
    token = active_builder.set(builder)
    try:
        return implementation(*bound, *args, **kwargs)
    except TypeError:
        # Binding is slow, so it is only tried once a call has failed.
        try:
            inspect.signature(implementation).bind(*bound, *args, **kwargs)
        except TypeError as mismatch:
            raise unsupported(f"this call of {name_of(function)}", f"It {mismatch}. {WAY_AROUND}") from None
        raise
    finally:
        active_builder.reset(token)


def traced(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`call` from inside an implementation, for where NumPy would not hand the call over by itself."""
    return call(active_builder.get(), function, *args, **kwargs)


def _forward(function: Any) -> Callable[..., Any]:
    def method(self: Symbolic, *others: Any) -> Any:
        return call(self.builder, function, self, *others)

    return method


def _both_ways(function: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def reflected(self: Symbolic, other: Any) -> Any:
        return call(self.builder, function, other, self)

    return _forward(function), reflected


class Symbolic:
    """A value that is known only when the program runs. All that is done to it goes through the table."""

    builder: Builder
    is_complex = False
    _op_priority = 100.0  # makes sympy hand `N * x` over to x

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call(self.builder, ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(self.builder, function, *args, **kwargs)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __divmod__, __rdivmod__ = _both_ways(divmod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __iadd__ = _forward(operator.iadd)
    __isub__ = _forward(operator.isub)
    __imul__ = _forward(operator.imul)
    __itruediv__ = _forward(operator.itruediv)
    __ifloordiv__ = _forward(operator.ifloordiv)
    __imod__ = _forward(operator.imod)
    __ipow__ = _forward(operator.ipow)
    __imatmul__ = _forward(operator.imatmul)
    __iand__ = _forward(operator.iand)
    __ior__ = _forward(operator.ior)
    __ixor__ = _forward(operator.ixor)
    __ilshift__ = _forward(operator.ilshift)
    __irshift__ = _forward(operator.irshift)
    __lt__ = _forward(operator.lt)
    __le__ = _forward(operator.le)
    __gt__ = _forward(operator.gt)
    __ge__ = _forward(operator.ge)
    __eq__ = _forward(operator.eq)
    __ne__ = _forward(operator.ne)
    __neg__ = _forward(operator.neg)
    __pos__ = _forward(operator.pos)
    __invert__ = _forward(operator.invert)
    __abs__ = _forward(abs)
    __round__ = _forward(round)


class Indirect(Symbolic):
    """Stands for a value that it gives when a function needs it."""

    def settled(self) -> Any:
        raise NotImplementedError
