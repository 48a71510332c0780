"""Sorts callables and classes by where they come from, which decides what a trace does with them."""

import builtins
import enum
import functools
import heapq
import sys
import warnings
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from sdfg.capture.standins import Transparent
from sdfg.ir.nodes import Operation


class Origin(enum.Enum):
    USER = enum.auto()  # traced line by line
    PURE = enum.auto()  # its result depends only on its arguments, so it may run while tracing
    IMPURE = enum.auto()  # refused


_PURE_MODULES = frozenset(
    "abc bisect builtins cmath collections copy copyreg dataclasses decimal enum fractions functools itertools "  # noqa: SIM905
    "math ml_dtypes numbers numpy operator re sdfg statistics string struct types typing".split()
)
_STANDARD_MODULES = sys.stdlib_module_names - {"contextlib"}  # which is traced, as it calls back into user code
_IMPURE_BUILTINS = "print input open exec eval breakpoint globals"
_IMPURE_NUMPY = (
    "load loadtxt genfromtxt fromfile fromregex memmap save savez savez_compressed savetxt seterr set_printoptions"
)
_IMPURE = {
    *(id(getattr(builtins, name)) for name in _IMPURE_BUILTINS.split()),
    *(id(getattr(np, name)) for name in _IMPURE_NUMPY.split()),
}

# The rest of heapq would write to a caller's list unseen. Filters for warnings matter only while tracing.
_PURE = set(map(id, (heapq.heappush, heapq.heappop, heapq.heapify, warnings.catch_warnings, warnings.simplefilter)))
LOOKED_THROUGH = (Transparent, type(functools.cache(abs)))


def _module_of(value: Any) -> str:
    if issubclass(value if isinstance(value, type) else type(value), Operation):
        return Operation.__module__  # a user's operator too only adds a node
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))  # `__module__` may have been copied from a wrapped function
    if isinstance(value, type):
        return value.__module__
    if type(value).__module__ != "builtins" and not type(value).__name__.startswith("cython_"):
        return type(value).__module__
    owner = getattr(value, "__objclass__", None) or getattr(value, "__self__", None)
    return getattr(value, "__module__", None) or ("builtins" if owner is None else _module_of(owner))


def package_of(value: Any) -> str:
    module = _module_of(value)
    return "numpy.random" if module.startswith("numpy.random") else module.partition(".")[0].lstrip("_")


def origin(value: Any) -> Origin:
    if isinstance(value, (*LOOKED_THROUGH, functools.partial)):
        return Origin.USER
    if _module_of(value) == "sdfg.capture.control.equivalents":
        return Origin.USER
    package = package_of(value)
    if id(value) in _IMPURE or package == "numpy.random":
        return Origin.IMPURE
    if package in _PURE_MODULES or id(value) in _PURE:
        return Origin.PURE
    return Origin.IMPURE if package in _STANDARD_MODULES else Origin.USER
