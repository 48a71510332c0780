"""The library functions that would see through a stand-in, or call back without the tracer."""

from __future__ import annotations

import copy
import dataclasses
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.capture.standins import Imitation, Subject, is_proxy, python_type, subject_of
from sdfg.frontend.complex import Complex
from sdfg.frontend.constant import constant
from sdfg.frontend.dispatch import Symbolic, call, unsupported
from sdfg.frontend.tensor import Tensor

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

OVERRIDES: dict[int, Callable[..., Any]] = {}  # by id, as not every callable has a hash. Each takes the tracer first


def overrides(function: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda override: OVERRIDES.setdefault(id(function), override)


@overrides(call)
def _method(tracer: Tracer, builder: Any, method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A tensor's methods come this way."""
    override = OVERRIDES.get(id(method))
    return override(tracer, *args, **kwargs) if override else call(builder, method, *args, **kwargs)


@overrides(type)
def _type(tracer: Tracer, *args: Any) -> type:
    return python_type(args[0]) if len(args) == 1 else type(*args)


@overrides(isinstance)
def _isinstance(tracer: Tracer, value: Any, classes: Any) -> bool:
    return (
        issubclass(python_type(value), classes)
        if isinstance(value, Symbolic | Imitation)
        else isinstance(value, classes)
    )


@overrides(np.isscalar)
def _isscalar(tracer: Tracer, value: Any) -> bool:
    return value.scalar if isinstance(value, Tensor | Complex) else isinstance(value, Symbolic) or np.isscalar(value)


@overrides(bool)
def _bool(tracer: Tracer, value: Any = False) -> Any:
    return tracer.flow.boolean(value)


@overrides(getattr)
def _getattr(tracer: Tracer, value: Any, *args: Any) -> Any:
    return getattr(tracer.calls.holder(value), *args)


@overrides(setattr)
def _setattr(tracer: Tracer, value: Any, name: str, new: Any) -> None:
    setattr(tracer.calls.holder(value), name, new)


@overrides(object.__setattr__)
def _object_setattr(tracer: Tracer, value: Any, name: str, new: Any) -> None:
    subject_of(value).set(name, new, object.__setattr__)


@overrides(dataclasses.replace)
def _replace(tracer: Tracer, value: Any, /, **changes: Any) -> Any:
    names = (field.name for field in dataclasses.fields(value) if field.init and field.name not in changes)
    return tracer.calls.callee(python_type(value))(**{name: getattr(value, name) for name in names}, **changes)


@overrides(copy.copy)
def _copy(tracer: Tracer, value: Any) -> Any:
    if not is_proxy(value):
        return copy.copy(value)
    instance: Any = object.__new__(python_type(value))
    for name in subject_of(value).attributes():
        object.__setattr__(instance, name, getattr(value, name))
    return Subject(tracer, instance, None).proxy


@overrides(constant)
def _constant(tracer: Tracer, array: Any) -> Any:
    if not isinstance(array, Tensor):
        return tracer.calls.lift(constant(array))
    if array.container.role != "argument":
        return array
    path = tracer.outside.path_of(array)
    if path is None or tracer.is_given(path):
        raise unsupported("sdfg.constant of an argument or a view", "Call sdfg.constant outside the function")
    return tracer.builder.capture(tracer.inputs.arrays[array.container.name][1])


def _with_callback(function: Callable[..., Any]) -> None:
    overrides(function)(lambda tracer, callback, *args: function(tracer.calls.callee(callback), *args))


def _as_text(function: Callable[..., Any]) -> None:
    overrides(function)(lambda tracer, *args: function(*map(tracer.calls.in_text, args)))


def _without_traps(function: Callable[..., Any]) -> None:
    @overrides(function)
    def set_modes(tracer: Tracer, *args: Any, **modes: Any) -> Any:
        for mode in {"raise", "call"}.intersection(each for each in (*args, *modes.values()) if isinstance(each, str)):
            advice = "Compiled code does not notice floating-point errors. Test the results with np.isfinite"
            raise unsupported(f"np.{function.__name__} with the mode {mode!r}", advice)
        return function(*args, **modes)


for _setter in (np.errstate, np.seterr):
    _without_traps(_setter)
for _function in (filter, itertools.starmap):
    _with_callback(_function)
for _formatter in (str, repr, format):
    _as_text(_formatter)
