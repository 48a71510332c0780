"""Where paths meet, a variable with different values on them becomes a container that each path writes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from types import CellType
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.capture.control.state import Contents, State, write
from sdfg.capture.paths import equal
from sdfg.capture.standins import MISSING, READ_ONLY, Subject, is_proxy, python_type
from sdfg.capture.structures import structure
from sdfg.errors import UnsupportedError
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import Symbolic, unsupported
from sdfg.frontend.integer import SymbolicBool, SymbolicInt
from sdfg.frontend.numpy import extents, primitives
from sdfg.frontend.numpy.layout import memory_order
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import symbols_of
from sdfg.ir.types import INT64, DType

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

_NUMBERS = (Symbolic, int, float, np.number, np.bool_)


def is_number(value: Any) -> bool:
    return value.scalar if isinstance(value, Tensor | Complex) else isinstance(value, _NUMBERS)


def is_same(left: Any, right: Any) -> bool:
    match left, right:
        case Tensor(), Tensor():
            return left.memlet == right.memlet and (left.weak, left.scalar) == (right.weak, right.scalar)
        case Complex(), Complex():
            return all(map(is_same, left.parts, right.parts))
        case SymbolicInt(), SymbolicInt():
            return left.index == right.index
    return left is right or (type(left) in (int, float, complex, str) and equal(left, right))


def common_type(values: Sequence[Any]) -> tuple[DType, bool]:
    """A dtype that holds all these numbers, and whether they are all Python's."""
    operands = [False if isinstance(value, SymbolicBool) else value for value in values]
    dtype = primitives.result_type(*operands)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        dtype = dtype if all(limits.min <= value <= limits.max for value in values if type(value) is int) else INT64
    return dtype, all(map(primitives.is_weak, operands))


def _describe(value: Any) -> str:
    if isinstance(value, Tensor | Complex) and not value.scalar:
        return f"{value.dtype.name}{list(value.view.shape)}"
    return (
        "a number"
        if is_number(value)
        else repr(value)
        if isinstance(value, str | None)
        else python_type(value).__name__
    )


class Merge:
    """Works out the variables after paths have met, in the builder's open scope.

    The containers named in `reusable` stand for variables already, and are written again where that is safe. A loop
    needs this for its own, and elsewhere it keeps `if c: s += x` in the form of a reduction.
    """

    def __init__(self, tracer: Tracer, states: Sequence[State], reusable: Collection[str], site: object) -> None:
        self.tracer, self.builder, self.states, self.reusable = tracer, tracer.builder, states, reusable
        self.site = site
        self.variables: list[tuple[Tensor, Sequence[Any]]] = []  # each with its value on each path
        self.made_one = self.found_unbound = False

    def run(self, dead: frozenset[int], forced: Collection[int] = ()) -> Merge:
        """Set the variables. The cells in `forced` get containers even if they are the same on all paths."""
        merged: list[tuple[Any, Contents]] = []
        for key, (holder, first) in self.states[0].holders.items():
            if all(key in state.holders for state in self.states):
                sides = [state.holders[key][1] for state in self.states]
                name = self.states[0].names.get(key, f"an item of a {python_type(holder).__name__}")
                if isinstance(holder, CellType):
                    values = [side.get(0, MISSING) for side in sides]
                    value = MISSING if key in dead else self._value(values, name, key in forced)
                    merged.append((holder, {} if value is MISSING else {0: value}))
                elif any(side.keys() != first.keys() for side in sides):
                    raise self._mismatch(f"the length of a {python_type(holder).__name__}", "it grows or shrinks")
                else:
                    merged.append((holder, {at: self._value([side[at] for side in sides], name) for at in first}))
        for holder, new in merged:
            write(holder, new)
        return self

    def _mismatch(self, name: str, how: str) -> UnsupportedError:
        return unsupported(
            f"a loop or branch that changes {name} ({how})",
            "When the path is known only at run time, a variable must keep its shape, dtype and structure. Make an "
            "array beforehand, and write into it",
        )

    def _survives(self, value: Any) -> bool:
        """Can it be used where the paths meet? A loop's locals and indices cannot."""
        if isinstance(value, Tensor):
            return self.builder.sees(value.view.symbols, value.container)
        if isinstance(value, Complex):
            return all(map(self._survives, value.parts))
        if isinstance(value, SymbolicInt | SymbolicBool):
            return self.builder.sees(symbols_of(value.index if isinstance(value, SymbolicInt) else value.gap))
        if self.tracer.outside.path_of(value) or all(id(value) in state.holders for state in self.states):
            return True
        found = structure(value)
        return found is None or all(map(self._survives, found.parts))

    def _value(self, values: Sequence[Any], name: str, forced: bool = False) -> Any:
        bound = [value for value in values if value is not MISSING]
        if not bound:
            return MISSING
        self.found_unbound |= len(bound) < len(values)
        first = bound[0]
        is_settled = len(bound) == len(values) or not isinstance(first, Tensor | Complex)
        if not forced and is_settled and all(is_same(first, value) for value in bound) and self._survives(first):
            return first
        if any(isinstance(value, Complex | complex | np.complexfloating) for value in bound):
            parts = zip(*(self._parts(value, bound, name) for value in values), strict=True)
            return Complex(*(self._value(part, name, forced=True) for part in parts))
        if any(map(is_number, bound)) and all(is_number(value) or getattr(value, "ndim", 1) == 0 for value in bound):
            return self._number(values, bound)
        if all(isinstance(value, Tensor | np.ndarray) for value in bound):
            return self._array(values, [primitives.as_tensor(self.builder, value) for value in bound], name)
        return self._structure(values, bound, name)

    def _parts(self, value: Any, others: Sequence[Any], name: str) -> tuple[Any, Any]:
        """Of a value that meets a complex one. A real number may, as in `s = 0` before a sum."""
        if isinstance(value, Complex | complex | np.complexfloating):
            return value.real, value.imag
        if value is MISSING:
            return MISSING, MISSING
        if not is_number(value):
            raise self._mismatch(name, " or ".join(dict.fromkeys(map(_describe, others))))
        return value, 0.0 if primitives.is_weak(value) else value.dtype.type(0)

    def _number(self, values: Sequence[Any], bound: Sequence[Any]) -> Tensor:
        dtype, weak = common_type(bound)
        for value in bound:
            fits = isinstance(value, Tensor) and value.scalar and (value.dtype, value.weak) == (dtype, weak)
            if fits and self._may_reuse(value, values):
                return self._variable(value, values)
        self.made_one = True
        container = primitives.empty(self.builder, (), dtype).container
        return self._variable(Tensor(self.builder, container, weak=weak, scalar=True), values)

    def _array(self, values: Sequence[Any], arrays: Sequence[Tensor], name: str) -> Tensor:
        first = arrays[0]
        shape = first.view.shape
        for other in arrays:
            is_alike = (other.dtype, other.ndim) == (first.dtype, first.ndim)
            if not is_alike or not all(map(extents.equal, shape, other.view.shape)):
                raise self._mismatch(name, f"{_describe(first)} or {_describe(other)}")
        if not self.builder.sees(symbols_of(*shape)):
            raise self._mismatch(name, f"its shape is {list(shape)}")
        if self._may_reuse(first, values):
            return self._variable(first, values)
        self.made_one = True
        variable = primitives.empty(self.builder, shape, first.dtype, memory_order([arrays[-1].view]))
        self.tracer.aliases.sites[variable.container.name] = self.site, name
        return self._variable(variable, values)

    def _may_reuse(self, candidate: Tensor, values: Sequence[Any]) -> bool:
        """Only if no other variable needs its old value."""
        name = candidate.container.name
        own = (int(isinstance(value, Tensor) and value.container.name == name) for value in values)
        is_alone = all(state.references[name] == count for state, count in zip(self.states, own, strict=True))
        return candidate.scalar and name in self.reusable and is_alone

    def _variable(self, variable: Tensor, values: Sequence[Any]) -> Tensor:
        self.builder.forget(variable.container.name)
        self.variables.append((variable, values))
        return variable

    def _structure(self, values: Sequence[Any], bound: Sequence[Any], name: str) -> Any:
        found = {id(value): structure(value) for value in bound}
        first = found[id(bound[0])]
        for value in bound:
            other = found[id(value)]
            if not first or not other or (first.labels, len(first.parts)) != (other.labels, len(other.parts)):
                raise self._mismatch(name, " or ".join(dict.fromkeys(map(_describe, bound))))
        assert first is not None
        unbound = first._replace(parts=(MISSING,) * len(first.parts))
        columns = zip(*((found.get(id(value)) or unbound).parts for value in values), strict=True)
        made = first.maker(*first.labels, *(self._value(column, f"a part of {name}") for column in columns))
        if any(map(is_proxy, bound)):
            return Subject(self.tracer, made, None).proxy
        # It stands for one of several that others still hold, and they would not see a change.
        is_shared = any(all(id(value) in state.holders for state in self.states) for value in bound)
        return READ_ONLY[type(made)](made) if is_shared and type(made) in READ_ONLY else made

    def assign(self, path: int) -> None:
        """Write the values of one path, all at once, in the builder's open scope."""
        pairs = [(variable, values[path]) for variable, values in self.variables if not is_same(variable, values[path])]
        targets = {variable.container.name for variable, _ in pairs}
        for position, (variable, value) in enumerate(pairs):
            if isinstance(value, Tensor) and value.container.name in targets:
                pairs[position] = (
                    variable,
                    self._copy(primitives.empty(self.builder, value.view.shape, value.dtype), value),
                )
        for variable, value in pairs:
            self._copy(Tensor(self.builder, variable.container), 0 if value is MISSING else value)

    def _copy(self, target: Tensor, value: Any) -> Tensor:
        target[... if target.ndim else ()] = value
        if isinstance(value, Tensor) and not value.scalar:
            self.tracer.aliases.note(self.builder.latest)
        return target


class BackEdge(Merge):
    """From the end of an iteration to the start of the next. The first state is that of the start."""

    def _may_reuse(self, candidate: Tensor, values: Sequence[Any]) -> bool:
        return candidate is values[0] and candidate.container.name in self.reusable
