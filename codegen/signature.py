"""Binding a call to a graph: checking the arguments, and reading the symbols off their shapes and strides."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sdfg.codegen.call import Call, Operand
from sdfg.device_array import DeviceArray
from sdfg.ir.graph import Container, Graph
from sdfg.ir.index import Atom, Index, factor_out, name_of, product, symbols_of
from sdfg.ir.types import Array, Pointer, Scalar, View, kind

# The Python numbers that a dtype of each kind takes.
_NUMBERS: dict[str, tuple[type, ...]] = {"b": (bool,), "i": (int,), "u": (int,), "f": (int, float)}
_LARGEST = 2**63 - 1


def by_name(graph: Graph, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments and symbols of a call."""
    if len(positional) > len(graph.arguments):
        raise TypeError(f"{_describe(graph)} takes {len(graph.arguments)} arguments by position; got {len(positional)}")
    values = dict(zip(graph.arguments, positional, strict=False))
    for name in values.keys() & named.keys():
        raise TypeError(f"{_describe(graph)} got two values for the argument {name!r}")
    return values | dict(named)


def bind(graph: Graph, values: Mapping[str, Any]) -> Call:
    """Raises TypeError or ValueError unless the values, which must be plain, fit the graph."""
    for name in values.keys() - {*graph.arguments, *graph.symbol_names}:
        raise TypeError(f"{_describe(graph)} has no argument or symbol {name!r}")
    if missing := [name for name in graph.arguments if name not in values]:
        raise TypeError(f"{_describe(graph)} is missing the arguments {', '.join(map(repr, missing))}")
    call = measure(graph, values)
    if unknown := [name for name in graph.symbol_names if name not in call.values]:
        raise TypeError(
            f"{_describe(graph)} cannot read {', '.join(map(repr, unknown))} off its arguments' shapes; "
            f"pass {'them' if len(unknown) > 1 else 'it'} by name"
        )
    for operand in call.operands.values():
        if isinstance(operand.container.type, Array):
            _check_view(call, operand)
    for margin, message in graph.requirements:
        if not call.sizes.at_least(margin, 0):
            raise ValueError(message + _where(call, margin))
    for name in graph.results:
        if name not in graph.late_results:
            _check_result(call, graph.containers[name])
    return call


def measure(graph: Graph, values: Mapping[str, Any]) -> Call:
    """The arguments among the values, with as many symbols as the values tell."""
    given = (graph.containers[name] for name in graph.arguments if name in values)
    operands = (_operand(each, values[each.name], each.name in graph.writes) for each in given)
    call = Call(operands, {name: _symbol(name, values[name]) for name in graph.symbol_names if name in values})
    for operand in call.operands.values():
        if isinstance(operand.container.type, Pointer):
            call.define(str(name_of(operand.container.length)), product(operand.shape))
    _solve(call)
    return call


def has_own_strides(container: Container) -> bool:
    """Does it ask for particular strides? A row-major `Array` takes any."""
    return container.view != View.dense(container.view.shape)


def _describe(graph: Graph) -> str:
    return f"{graph.name}({', '.join(graph.arguments)})"


def _where(call: Call, *indices: Index) -> str:
    names = sorted(name for name in symbols_of(*indices) if "\0" not in name)
    return " where " + ", ".join(f"{name} = {call.values[name]}" for name in names) if names else ""


def _symbol(name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"the symbol {name!r} must be an integer; got {value!r}")
    if not 0 <= value <= _LARGEST:
        raise ValueError(f"the symbol {name!r} must be from 0 to 2**63 - 1; got {value}")
    return operator.index(value)


def _operand(container: Container, value: Any, written: bool) -> Operand:
    name, dtype = container.name, container.dtype
    if not isinstance(value, np.ndarray | DeviceArray):
        return Operand(container, _number(container, value, written), written, number=True)
    if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"the argument {name!r} is a masked array, whose mask would be lost; pass its .filled()")
    if value.dtype != dtype:
        raise TypeError(f"the argument {name!r} must have the dtype {dtype}; got {value.dtype}. Convert it with astype")
    if written and not value.flags.writeable:
        raise ValueError(f"the argument {name!r} is read-only, and the program writes to it")
    if isinstance(container.type, Pointer):
        if not value.flags.c_contiguous:
            raise ValueError(
                f"the argument {name!r} is a pointer, so it must be C-contiguous; got the strides {value.strides} for "
                f"the shape {value.shape}. Use np.ascontiguousarray, or declare it as an sdfg.Array"
            )
    elif value.ndim != len(container.view.shape):
        raise ValueError(f"the argument {name!r} must have the shape {list(container.view.shape)}; got {value.shape}")
    return Operand(container, value, written, number=False)


def _number(container: Container, value: Any, written: bool) -> Any:
    """A 0-d array that holds the value."""
    name, dtype = container.name, container.dtype
    if written or not (isinstance(container.type, Scalar) or container.view.shape == ()):
        why = ", since the program writes to it" if written else ""
        raise TypeError(f"the argument {name!r} must be an array of {dtype}{why}; got {type(value).__name__}")
    if not isinstance(value, _NUMBERS[kind(dtype)]) and not (isinstance(value, np.generic) and value.dtype == dtype):
        raise TypeError(f"the argument {name!r} must be one {dtype} value; got {type(value).__name__}")
    array = np.empty((), dtype)
    array[()] = value
    return array


def _solve(call: Call) -> None:
    """Define each symbol by an equation in which it is the only unknown, and linear. The rest are checked later."""
    equations: list[tuple[Index, Index, Operand]] = []
    arrays = [operand for operand in call.operands.values() if isinstance(operand.container.type, Array)]
    for operand in arrays:
        sizes = zip(operand.container.view.shape, operand.shape, strict=True)
        equations += [(declared, actual, operand) for declared, actual in sizes]
    equations.sort(key=lambda equation: name_of(equation[0]) is None)  # a bare symbol never loses anything to a zero
    short: list[tuple[Index, Index, Operand]] = []  # the strides of axes that are too short for them to matter
    for operand in arrays:
        if has_own_strides(operand.container):
            long = call.long_axes(operand) if _has_elements(call, operand) else []
            for axis, declared in enumerate(operand.container.view.strides):
                (equations if axis in long else short).append((declared, operand.strides[axis], operand))

    while any([_solve_one(call, *equation) for equation in equations]):  # noqa: C419 - try all of them each round
        pass
    for declared, _, _ in short:
        for name in sorted(symbols_of(declared) - call.values.keys()):
            call.define(name, 1)


def _solve_one(call: Call, declared: Index, actual: Index, operand: Operand) -> bool:
    unknown = [name for name in symbols_of(declared) if name not in call.values]
    if len(unknown) != 1:
        return False
    scale, rest = factor_out(declared, Atom("", unknown[0]))
    if unknown[0] in symbols_of(scale, rest) or call.equal(scale, 0):
        return False
    solution = (actual - rest) // scale
    if solution not in operand.shape and not call.sizes.at_least(solution, 0):
        raise ValueError(
            f"the argument {operand.name!r} must be {operand.container.type}, with {unknown[0]} not negative; got the "
            f"shape {operand.array.shape} and the strides {_element_strides(call, operand)}"
        )
    call.define(unknown[0], solution)
    return True


def _check_view(call: Call, operand: Operand) -> None:
    view = operand.container.view

    def agree(declared: Index, actual: Index) -> bool:
        return call.definitions.get(name_of(declared) or "") == actual or call.equal(declared, actual)

    if not all(map(agree, view.shape, operand.shape)):
        raise ValueError(
            f"the argument {operand.name!r} must have the shape {list(view.shape)}{_where(call, *view.shape)}; "
            f"got {operand.array.shape}"
        )
    if not has_own_strides(operand.container) or not _has_elements(call, operand):
        return
    if not all(agree(view.strides[axis], operand.strides[axis]) for axis in call.long_axes(operand)):
        raise ValueError(
            f"the argument {operand.name!r} must have the strides {list(view.strides)}, in elements"
            f"{_where(call, *view.strides)}; got {_element_strides(call, operand)}. An sdfg.Array without strides "
            "takes any layout"
        )


def _has_elements(call: Call, operand: Operand) -> bool:
    return not operand.array.flags.c_contiguous or all(call.sizes.at_least(size, 1) for size in operand.shape)


def _element_strides(call: Call, operand: Operand) -> tuple[int, ...]:
    return tuple(map(call.sizes.peek, operand.strides))


def _check_result(call: Call, result: Container) -> None:
    shape = result.view.shape
    if not all(name_of(size) or call.sizes.at_least(size, 0) for size in shape):
        raise ValueError(f"the result {result.name!r} has a negative size in {list(shape)}{_where(call, *shape)}")
    # No guard is needed: a target that computes these sizes natively checks for overflow.
    if call.sizes.peek(product(max(call.sizes.peek(size), 1) for size in shape)) * result.dtype.itemsize > _LARGEST:
        raise ValueError(f"the result {result.name!r} is too big: its shape is {list(shape)}{_where(call, *shape)}")
