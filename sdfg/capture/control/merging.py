"""Where paths meet, a variable with different values on them becomes a container that each path writes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from types import CellType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sdfg.capture.changes import Changes
from sdfg.capture.control.choices import OneOf, is_label, one_of
from sdfg.capture.control.equivalents import HIDDEN_VARIABLES
from sdfg.capture.control.extents import Extent, Extents
from sdfg.capture.control.plans import Promoted
from sdfg.capture.control.ranges import Countable
from sdfg.capture.control.state import Contents, State, write
from sdfg.capture.standins import MISSING, READ_ONLY, Subject, is_proxy, python_type, subject_of, with_traced_methods
from sdfg.capture.structures import structure
from sdfg.capture.values import common_type, described, is_number, is_same
from sdfg.errors import UnsupportedError
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import call, unsupported
from sdfg.frontend.integer import SymbolicBool, SymbolicInt, integer
from sdfg.frontend.numpy import primitives
from sdfg.frontend.numpy.layout import memory_order
from sdfg.frontend.tensor import Tensor
from sdfg.ir.access import span
from sdfg.ir.index import symbol, symbols_of
from sdfg.ir.threads import Discard
from sdfg.ir.types import Shape, View

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

_WRITE_INTO_ONE = "Make an array beforehand, and write into it"


def _bound(values: Sequence[Any]) -> list[Any]:
    return [value for value in values if value is not MISSING]


def _mismatch(name: str, kinds: Iterable[str], advice: str = _WRITE_INTO_ONE) -> UnsupportedError:
    name, advice = HIDDEN_VARIABLES.get(name, (name, advice))
    return unsupported(
        f"a loop or branch that changes {name} ({' or '.join(dict.fromkeys(kinds))})",
        f"When the path is known only at run time, a variable must keep its rank, dtype and structure. {advice}",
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
        self.extents = Extents(tracer, self.is_join)

    def run(self, dead: frozenset[int], forced: Collection[int] = ()) -> Self:
        """Set the variables. The cells in `forced` get containers even if they are the same on all paths."""
        common = [key for key in self.states[0].holders if all(key in state.holders for state in self.states)]
        held = {
            key: (self.states[0].holders[key][0], [state.holders[key][1] for state in self.states]) for key in common
        }
        self._demand_equal_lengths(held.values())
        merged: list[tuple[Any, Contents]] = []
        for key, (holder, sides) in held.items():
            name = self.states[0].names.get(key, f"an item of a {python_type(holder).__name__}")
            if isinstance(holder, CellType):
                values = [side.get(0, MISSING) for side in sides]
                value = MISSING if key in dead else self._value(values, name, key in forced)
                merged.append((holder, {} if value is MISSING else {0: value}))
            elif isinstance(holder, Changes):
                sides = list(map(holder.completed, sides))
                merged.append((holder, {at: self._value([side[at] for side in sides], at.name) for at in sides[0]}))
            else:
                merged.append((holder, {at: self._value([side[at] for side in sides], name) for at in sides[0]}))
        for holder, new in merged:
            write(holder, new)
        return self

    def _demand_equal_lengths(self, held: Iterable[tuple[Any, list[Contents]]]) -> None:
        """Lists that differ are put in arrays all at once, since a loop may go through them side by side."""
        containers = ((holder, sides) for holder, sides in held if not isinstance(holder, CellType | Changes))
        resized = [(holder, sides) for holder, sides in containers if any(s.keys() != sides[0].keys() for s in sides)]
        if resized and self.tracer.loops.lets_lists_grow(self.site):
            items = [(holder, [item for side in sides for item in side.values()]) for holder, sides in resized]
            self.tracer.lists.resized(items)
        for holder, sides in resized:
            raise _mismatch(f"the length of a {python_type(holder).__name__}", (str(len(side)) for side in sides))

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
            return self._one_of(values, name)
        if any(isinstance(value, Complex | complex | np.complexfloating) for value in bound):
            parts = zip(*(self._parts(value, bound, name) for value in values), strict=True)
            return Complex(*(self._value(part, name, forced=True) for part in parts))
        if any(map(is_number, bound)) and all(is_number(value) or getattr(value, "ndim", 1) == 0 for value in bound):
            return self._number(values, bound)
        if all(isinstance(value, Tensor | np.ndarray) for value in bound):
            return self._array(values, [primitives.as_tensor(self.builder, value) for value in bound], name)
        return self._structure(values, bound, name)

    def _one_of(self, values: Sequence[Any], name: str) -> OneOf:
        """A loop first tries to set its opening iteration apart, after which `best = None` is often over."""
        plan = self.tracer.loops.plan(self.site)
        if not (self.is_join or plan.peeled):
            raise _mismatch(name, ["None or a string", "another value"])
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
            raise _mismatch(name, map(described, others))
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
                convert = f"Convert it beforehand, with astype(np.{np.result_type(first.dtype, other.dtype)})"
                advice = convert if other.ndim == first.ndim else _WRITE_INTO_ONE
                refusal = _mismatch(name, map(described, arrays), advice)
                is_promoted = not self.is_join and other.ndim == first.ndim and np.can_cast(first.dtype, other.dtype)
                raise Promoted(*refusal.args) if is_promoted else refusal
        shapes = {id(value): array.view.shape for value, array in zip(_bound(values), arrays, strict=True)}
        # A path that leaves it unbound cannot know a size that only another path works out.
        unbound = tuple(size if self.builder.sees(symbols_of(size)) else 0 for size in first.view.shape)
        axes = list(zip(*(shapes.get(id(value), unbound) for value in values), strict=True))
        found = [self._extent(sizes, axes, name) for sizes in axes]
        shape = tuple(symbol(each.symbol) if each else size for each, size in zip(found, first.view.shape, strict=True))
        if self.tracer.choices.moving_views and (moving := self._moving_view(values, arrays, shape)) is not None:
            return moving
        if shape == first.view.shape and self._may_reuse(first, values):
            return self._variable(first, values)
        self.made_one = True
        room = tuple(each.limit if each else size for each, size in zip(found, shape, strict=True))
        variable = primitives.empty(self.builder, room, first.dtype, memory_order([arrays[-1].view]))
        self.tracer.merged[variable.container.name] = self.site, name
        self.roomy += [Discard(variable.container.name)] * any(found)
        return self._variable(variable.viewed(View(shape, variable.view.strides)), values)

    def _moving_view(self, values: Sequence[Any], arrays: Sequence[Tensor], shape: Shape) -> Tensor | None:
        """Views of one array that differ only in where they start need no copy: the start is their variable."""
        first = arrays[0]
        is_alike = len({(each.container, each.view.strides, each.writeable) for each in arrays}) == 1
        is_visible = self.builder.sees(symbols_of(*first.view.strides), first.container)
        if not (is_alike and is_visible and len(arrays) == len(values)) or first.container.name in self.reusable:
            return None
        starts = tuple(each.view.offset for each in arrays)
        view = View(shape, first.view.strides, starts[0])
        if not self.extents.is_fixed(starts):
            extent = self.extents.within(starts, *span(first.container.view))
            self._variable(extent.scalar, [integer(self.builder, start) for start in starts])
            view = View(shape, view.strides, symbol(extent.symbol))
        self.made_one |= view != first.view
        return first.viewed(view)

    def _extent(self, sizes: Shape, axes: Sequence[Shape], name: str) -> Extent | None:
        if self.extents.is_fixed(sizes):
            return None
        is_from_data, is_new = not all(map(self.builder.sizes.knows, sizes)), sizes not in self.extents.found
        may_resize = self.tracer.loops.lets_arrays_resize(self.site, is_from_data)
        if not may_resize or (extent := self.extents.of(sizes, axes)) is None:
            raise _mismatch(f"the size of {name}", map(str, sizes))
        if is_new:
            self.tracer.is_flexible = True
            self._variable(extent.scalar, [integer(self.builder, size) for size in sizes])
        return extent

    def _may_reuse(self, candidate: Tensor, values: Sequence[Any]) -> bool:
        """Only if no other variable needs its old value."""
        name = candidate.container.name
        own = (int(isinstance(value, Tensor) and value.container.name == name) for value in values)
        is_alone = all(state.references[name] == count for state, count in zip(self.states, own, strict=True))
        return candidate.scalar and name in self.reusable and is_alone

    def _variable(self, variable: Tensor, values: Sequence[Any]) -> Tensor:
        if not variable.scalar:
            self.builder.share(each.container for each in (variable, *values) if isinstance(each, Tensor))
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
                if all(python_type(each) is list for each in bound):
                    advice = "Keep one list, and change it with append, extend or clear"
                    raise unsupported(f"a loop or branch that gives {name} a list of another length", advice)
                raise _mismatch(name, map(described, bound))
        assert first is not None
        columns = zip(*(each.parts if each else (MISSING,) * len(first.parts) for each in found), strict=True)
        made = first.maker(*first.labels, *(self._value(column, f"a part of {name}") for column in columns))
        # It stands for one of several that others still hold, and a change to either would not reach the other.
        shared = [value for value in bound if self._is_held_elsewhere(value)]
        if any(map(is_proxy, bound)):
            return Subject(self.tracer, made, None, copy_of=shared).proxy
        for value in shared:
            self.tracer.lists.hold_still(value)
        return (
            READ_ONLY[type(made)](made)
            if shared and type(made) in READ_ONLY
            else with_traced_methods(self.tracer, made)
        )

    def _is_held_elsewhere(self, value: Any) -> bool:
        if is_proxy(value) and subject_of(value).originals:
            return True
        return bool(self.tracer.outside.path_of(value)) or all(id(value) in state.holders for state in self.states)

    def assign(self, path: int) -> None:
        """Write the values of one path, all at once, in the builder's open scope."""
        self.extents.check(path)
        pairs = [(variable, values[path]) for variable, values in self.variables if not is_same(variable, values[path])]
        targets = {variable.container.name for variable, _ in pairs}
        for position, (variable, value) in enumerate(pairs):
            if isinstance(value, Tensor) and value.container.name in targets:
                spare = primitives.empty(self.builder, value.view.shape, value.dtype, memory_order([value.view]))
                pairs[position] = variable, self._copy(spare, value)
        for variable, value in pairs:
            target = Tensor(self.builder, variable.container)
            if variable.view != target.view:  # it has more room than this path needs
                if value is MISSING:
                    continue
                target = target.viewed(View(primitives.array(value).view.shape, target.view.strides))
            if value is MISSING:
                value = call(self.builder, np.zeros_like, target) if not variable.scalar else 0
            self._copy(target, value)

    def _copy(self, target: Tensor, value: Any) -> Tensor:
        target[... if target.ndim else ()] = value
        if target.ndim or not is_number(value):
            self.tracer.note_binding(writeable=isinstance(value, Tensor) and value.writeable and value.ndim > 0)
        return target


class LoopEntry(Merge):
    """The first state is that before the loop, and the others those at the ends of attempts to trace its body."""

    is_join = False


class BackEdge(LoopEntry):
    """From the end of an iteration to the start of the next. The first state is that of the start."""

    def __init__(self, tracer: Tracer, states: Sequence[State], reusable: Collection[str], site: object) -> None:
        super().__init__(tracer, states, reusable, site)
        self.extents.carried = reusable

    def _may_reuse(self, candidate: Tensor, values: Sequence[Any]) -> bool:
        return candidate is values[0] and candidate.container.name in self.reusable
