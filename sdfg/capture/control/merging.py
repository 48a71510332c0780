"""Where paths meet, a variable with different values on them becomes a container that each path writes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from types import CellType
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.capture.changes import Changes
from sdfg.capture.control.choices import OneOf, is_label, one_of
from sdfg.capture.control.extents import SPARE_ELEMENTS, Extent, limit_of
from sdfg.capture.control.ranges import Countable
from sdfg.capture.control.state import Contents, State, write
from sdfg.capture.paths import equal
from sdfg.capture.standins import MISSING, READ_ONLY, Subject, is_proxy, python_type, subject_of
from sdfg.capture.structures import structure
from sdfg.errors import UnsupportedError
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import unsupported
from sdfg.frontend.integer import SymbolicBool, SymbolicInt, integer
from sdfg.frontend.numpy import extents, primitives
from sdfg.frontend.numpy.layout import memory_order
from sdfg.frontend.tensor import Tensor
from sdfg.ir.index import Index, maximum, name_of, product, symbol, symbols_of
from sdfg.ir.threads import Discard
from sdfg.ir.types import INT64, DType, Shape, View

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

_NUMBERS = (SymbolicInt, SymbolicBool, int, float, np.number, np.bool_)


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


def _bound(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not MISSING]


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

    is_join = True  # and not the start of an iteration

    def __init__(self, tracer: Tracer, states: Sequence[State], reusable: Collection[str], site: object) -> None:
        self.tracer, self.builder, self.states, self.reusable = tracer, tracer.builder, states, reusable
        self.site = site
        self.variables: list[tuple[Tensor, Sequence[Any]]] = []  # each with its value on each path
        self.made_one = self.found_unbound = False
        self.roomy: list[Discard] = []  # for the arrays that have more room than a path fills. They go before all paths
        self._extents: dict[Shape, Extent] = {}  # by their sizes on each path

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
                elif isinstance(holder, Changes):
                    sides = list(map(holder.completed, sides))
                    merged.append((holder, {at: self._value([side[at] for side in sides], at.name) for at in sides[0]}))
                elif any(side.keys() != first.keys() for side in sides):
                    if self.tracer.loops.lets_lists_grow(self.site):
                        self.tracer.lists.resized(holder, [item for side in sides for item in side.values()])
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
        if isinstance(value, OneOf):
            return self._survives(value.tag) and self._survives(value.other)
        if isinstance(value, Countable):
            return value.is_visible()
        if isinstance(value, SymbolicInt | SymbolicBool):
            return self.builder.sees(symbols_of(value.index if isinstance(value, SymbolicInt) else value.gap))
        if self.tracer.outside.path_of(value) or all(id(value) in state.holders for state in self.states):
            return True
        found = structure(value)
        return found is None or all(map(self._survives, found.parts))

    def _value(self, values: Sequence[Any], name: str, forced: bool = False) -> Any:
        bound = _bound(values)
        if not bound:
            return MISSING
        self.found_unbound |= len(bound) < len(values)
        first = bound[0]
        is_settled = len(bound) == len(values) or not isinstance(first, Tensor | Complex)
        if not forced and is_settled and all(is_same(first, value) for value in bound) and self._survives(first):
            return first
        if any(is_label(value) or isinstance(value, OneOf) for value in bound):
            return self._one_of(values, bound, name)
        if any(isinstance(value, Complex | complex | np.complexfloating) for value in bound):
            parts = zip(*(self._parts(value, bound, name) for value in values), strict=True)
            return Complex(*(self._value(part, name, forced=True) for part in parts))
        if any(map(is_number, bound)) and all(is_number(value) or getattr(value, "ndim", 1) == 0 for value in bound):
            return self._number(values, bound)
        if all(isinstance(value, Tensor | np.ndarray) for value in bound):
            return self._array(values, [primitives.as_tensor(self.builder, value) for value in bound], name)
        return self._structure(values, bound, name)

    def _one_of(self, values: Sequence[Any], bound: Sequence[Any], name: str) -> OneOf:
        """A loop first tries to set its opening iteration apart, after which `best = None` is often over."""
        plan = self.tracer.loops.plan(self.site)
        if self.site is not None and not (plan.peeled or plan.unrolled) and not self.is_join:
            raise self._mismatch(name, " or ".join(dict.fromkeys(map(_describe, bound))))
        sides = [one_of(self.tracer, value) for value in values]
        labels = {tag: label for side in sides for tag, label in side.labels.items()}
        found_unbound, other = self.found_unbound, self._value([side.other for side in sides], name)
        self.found_unbound = found_unbound
        self.made_one |= labels != sides[0].labels or (other is MISSING) != (sides[0].other is MISSING)
        return OneOf(self.tracer, self._value([side.tag for side in sides], name, forced=True), labels, other)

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
        for other in arrays:
            if (other.dtype, other.ndim) != (first.dtype, first.ndim):
                raise self._mismatch(name, f"{_describe(first)} or {_describe(other)}")
        shapes = {id(value): array.view.shape for value, array in zip(_bound(values), arrays, strict=True)}
        axes = list(zip(*(shapes.get(id(value), first.view.shape) for value in values), strict=True))
        found = [None if self._is_fixed(sizes) else self._extent(sizes, axes, name) for sizes in axes]
        shape = tuple(symbol(each.symbol) if each else size for each, size in zip(found, first.view.shape, strict=True))
        if shape == first.view.shape and self._may_reuse(first, values):
            return self._variable(first, values)
        self.made_one = True
        room = tuple(each.limit if each else size for each, size in zip(found, shape, strict=True))
        variable = primitives.empty(self.builder, room, first.dtype, memory_order([arrays[-1].view]))
        self.tracer.aliases.sites[variable.container.name] = self.site, name
        self.roomy += [Discard(variable.container.name)] * any(found)
        return self._variable(variable.viewed(View(shape, variable.view.strides)), values)

    def _is_fixed(self, sizes: Shape) -> bool:
        return all(extents.equal(sizes[0], size) for size in sizes) and self.builder.sees(symbols_of(sizes[0]))

    def _extent(self, sizes: Shape, axes: Sequence[Shape], name: str) -> Extent:
        """For the axis that has these sizes on the paths."""
        if sizes not in self._extents:
            is_from_data = not all(map(self.builder.sizes.knows, sizes))
            if not self.tracer.loops.lets_arrays_resize(self.site, is_from_data):
                raise self._mismatch(name, f"its size is {' or '.join(map(str, dict.fromkeys(sizes)))}")
            extent = self._extents[sizes] = self._find_extent(sizes, axes, name)
            self.tracer.extents[extent.symbol], self.tracer.is_flexible = extent, True
            self._variable(extent.scalar, [integer(self.builder, size) for size in sizes])
        return self._extents[sizes]

    def _find_extent(self, sizes: Shape, axes: Sequence[Shape], name: str) -> Extent:
        self.made_one = True
        keeps_growing = (
            not self.is_join and len(sizes) > 2 and not self._fit(sizes[-1], limit_of(self.builder, sizes[:-1]))
        )
        limit = found = None if keeps_growing else limit_of(self.builder, sizes)
        if limit is None:
            others = [each[0] for each in axes if self._is_fixed(each)]
            if len(others) < len(axes) - 1 or not all(map(self.builder.sizes.knows, others)):
                raise self._mismatch(name, "several of its sizes have no limit")
            limit = SPARE_ELEMENTS // maximum(product(others), 1)
        scalar = Tensor(self.builder, primitives.empty(self.builder, (), INT64).container, weak=True)
        return Extent(self.builder.names.fresh("n"), scalar, limit, is_spare=found is None)

    def _fit(self, size: Index, limit: Index | None) -> bool:
        highest = self.builder.highest(size)
        return highest is not None and limit is not None and bool(self.builder.holds(limit - highest))

    def bind_extents(self) -> None:
        """Open the scopes of the sizes that the paths have written."""
        for extent in self._extents.values():
            extent.bind(self.builder)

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
        found = [
            None if value is MISSING else state.structure(value)
            for state, value in zip(self.states, values, strict=True)
        ]
        first = next(filter(None, found), None)
        for value, other in zip(values, found, strict=True):
            is_alike = first and other and (first.labels, len(first.parts)) == (other.labels, len(other.parts))
            if value is not MISSING and not is_alike:
                raise self._mismatch(name, " or ".join(dict.fromkeys(map(_describe, bound))))
        assert first is not None
        columns = zip(*(each.parts if each else (MISSING,) * len(first.parts) for each in found), strict=True)
        made = first.maker(*first.labels, *(self._value(column, f"a part of {name}") for column in columns))
        # It stands for one of several that others still hold, and a change to either would not reach the other.
        shared = [value for value in bound if self._is_held_elsewhere(value)]
        if any(map(is_proxy, bound)):
            return Subject(self.tracer, made, None, copy_of=shared).proxy
        for value in shared:
            self.tracer.lists.hold_still(value)
        return READ_ONLY[type(made)](made) if shared and type(made) in READ_ONLY else made

    def _is_held_elsewhere(self, value: Any) -> bool:
        if is_proxy(value) and subject_of(value).originals:
            return True
        return bool(self.tracer.outside.path_of(value)) or all(id(value) in state.holders for state in self.states)

    def assign(self, path: int) -> None:
        """Write the values of one path, all at once, in the builder's open scope."""
        for sizes, extent in self._extents.items():
            if extent.is_spare:
                message = f"an array that grows without a known limit can have a size of up to {extent.limit}"
                extents.demand(extent.limit - sizes[path], message)
        pairs = [(variable, values[path]) for variable, values in self.variables if not is_same(variable, values[path])]
        targets = {variable.container.name for variable, _ in pairs}
        for position, (variable, value) in enumerate(pairs):
            if isinstance(value, Tensor) and value.container.name in targets:
                pairs[position] = (
                    variable,
                    self._copy(primitives.empty(self.builder, value.view.shape, value.dtype), value),
                )
        for variable, value in pairs:
            target = Tensor(self.builder, variable.container)
            if variable.view != target.view and value is not MISSING:  # it has more room than this path needs
                target = target.viewed(View(primitives.array(value).view.shape, target.view.strides))
            self._copy(target, 0 if value is MISSING else value)

    def _copy(self, target: Tensor, value: Any) -> Tensor:
        target[... if target.ndim else ()] = value
        if isinstance(value, Tensor) and not value.scalar:
            self.tracer.aliases.note(self.builder.latest)
        return target


class LoopEntry(Merge):
    """The first state is that before the loop, and the others those at the ends of attempts to trace its body."""

    is_join = False


class BackEdge(LoopEntry):
    """From the end of an iteration to the start of the next. The first state is that of the start."""

    def _is_fixed(self, sizes: Shape) -> bool:
        return super()._is_fixed(sizes) and self._carried(sizes[0]) is None

    def _carried(self, size: Index) -> Extent | None:
        extent = self.tracer.extents.get(name_of(size) or "")
        return extent if extent and extent.scalar.container.name in self.reusable else None

    def _find_extent(self, sizes: Shape, axes: Sequence[Shape], name: str) -> Extent:
        own = self._carried(sizes[0])
        is_free = own is not None and all(own is not other for other in self._extents.values())
        if own and is_free and (own.is_spare or self._fit(sizes[1], own.limit)):
            return own
        self.made_one = True
        return Extent(self.builder.names.fresh("n"), primitives.empty(self.builder, (), INT64), 0, is_spare=False)

    def _may_reuse(self, candidate: Tensor, values: Sequence[Any]) -> bool:
        return candidate is values[0] and candidate.container.name in self.reusable
