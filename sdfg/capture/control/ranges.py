"""Sequences whose items are a function of their position, so that a loop over one can stay a loop."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.capture.builtins import overrides
from sdfg.capture.origins import Origin, origin
from sdfg.frontend.complex import Complex
from sdfg.frontend.dispatch import Indirect, Symbolic, active_builder, traced, unsupported
from sdfg.frontend.integer import integer
from sdfg.frontend.numpy.extents import bound, demand, demand_equal, greatest, least, to_size
from sdfg.frontend.numpy.methods import Flat
from sdfg.frontend.numpy.primitives import any_array
from sdfg.frontend.tensor import Tensor
from sdfg.ir.expr import clamp
from sdfg.ir.index import Index, product

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer

FEW_ITEMS = 16
ENDLESS = 2**48  # iterations: more than any run lives to see, and few enough that indices made of them fit 64 bits


def _number(index: Index) -> Any:
    return integer(active_builder.get(), index)


class Countable(ABC):
    """A sequence that is neither Python's nor an array."""

    @abstractmethod
    def size(self) -> Any: ...

    @abstractmethod
    def counted(self) -> Counted: ...

    @abstractmethod
    def as_array(self) -> Any: ...

    def is_visible(self) -> bool:
        """Can the builder's open scope use it?"""
        return True


@dataclasses.dataclass(frozen=True)
class Generated:
    """`term(item) for item in items if keep(item)`. If it `is_nested`, each term is another, whose terms count."""

    items: Any
    term: Callable[[Any], Any] = lambda item: item
    keep: Callable[[Any], Any] | None = None
    is_nested: bool = False
    position: object = None  # in the source

    def keeps(self, item: Any) -> Any:
        return self.keep is None or self.keep(item)

    def over(self, items: Any) -> Generated:
        return dataclasses.replace(self, items=items)

    def __iter__(self) -> Iterator[Any]:
        terms = map(self.term, filter(self.keeps, self.items))
        return itertools.chain.from_iterable(terms) if self.is_nested else terms


def as_generated(items: Any) -> Generated:
    return items if isinstance(items, Generated) else Generated(items)


@dataclasses.dataclass
class Counted:
    """The items `at(index)` for `count` indices from `start` on. A count below zero means none."""

    count: Index
    at: Callable[[Index], Any]
    start: Index = 0

    def nth(self, position: Index) -> Any:
        return self.at(self.start + position)

    def after(self, taken: int) -> Counted:
        return Counted(self.count - taken, self.at, self.start + taken)

    @property
    def is_short(self) -> bool:
        """Is it better unrolled, if the alternative is to give lists and arrays lengths that only a run knows?"""
        return isinstance(self.count, int) and self.count <= FEW_ITEMS

    def __len__(self) -> int:
        return max(operator.index(_number(self.count)), 0)

    def __iter__(self) -> Iterator[Any]:
        return map(self.nth, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return list(self)[key]


class CountedRange(Counted):
    def as_array(self) -> Any:
        first, step = self.nth(0), self.nth(1) - self.nth(0)
        return traced(np.arange, _number(greatest(self.count, 0))) * step + first


class CountedIterator(Counted):
    """One that Python would use up."""

    is_taken = False  # by a loop, which leaves it at a place that only a run can tell

    def rest(self) -> Counted:
        if self.is_taken:
            raise unsupported("using an iterator again after a loop over it", "Make it anew")
        return self.after(0)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if not len(self.rest()):
            raise StopIteration
        self.count, self.start = self.count - 1, self.start + 1
        return self.nth(-1)


def _range(start: Index, stop: Index, step: Index) -> Counted:
    if step == 1:
        return CountedRange(stop - start, _number, start)
    return CountedRange(-((start - stop) // step), lambda position: _number(start + position * step))


def counted(items: Any) -> Counted | None:
    """The items that are left, if they need no unrolling."""
    match items:
        case range():
            return _range(items.start, items.stop, items.step)
        case Tensor() | Complex() if items.ndim:
            return Counted(items.view.shape[0], lambda position: items[_number(position)])
        case Countable():
            return items.counted()
        case Flat():
            return counted(items.base.reshape(-1))
        case CountedIterator():
            rest, items.is_taken = items.rest(), True
            return rest
        case Counted():
            return items
    return None


def as_iterator(items: Any) -> Iterator[Any]:
    sequence = counted(items)
    return iter(items) if sequence is None else CountedIterator(sequence.count, sequence.nth)


def is_counted(items: Any) -> bool:
    if isinstance(items, Tensor | Complex):
        return items.ndim > 0
    return isinstance(items, range | Counted | Countable | Flat)


def with_arrays(value: Any) -> Any:
    """A key or an argument for NumPy, with an array for each symbolic range or list."""
    if type(value) in (tuple, list):
        return type(value)(map(with_arrays, value))
    return value.as_array() if isinstance(value, CountedRange | Countable) else value


def _all_counted(sequences: Sequence[Any]) -> list[Counted]:
    iterators = [id(each) for each in sequences if isinstance(each, Iterator)]  # one that comes twice takes turns
    if not all(map(is_counted, sequences)) or len(set(iterators)) < len(iterators):
        return []
    return [each for each in map(counted, sequences) if each is not None]


def _to_index(value: Any) -> Index:
    """A bound such as `int(n ** 0.5)` is worked out by the run, where a size would be specialised on."""
    is_integer = isinstance(value, Tensor) and not value.ndim and value.dtype.kind in "iu"
    return bound(value) if is_integer else to_size(value)


@overrides(range)
def _symbolic_range(tracer: Tracer, *args: Any) -> range | Counted:
    if not any(isinstance(value, Symbolic) for value in args) or len(args) > 3:
        return range(*args)
    indices = list(map(_to_index, args))
    start, stop, step = (0, *indices, 1) if len(args) == 1 else (*indices, 1)[:3]
    if tracer.sizes.knows(step):
        step = tracer.sizes.pin(step)
    demand(greatest(step, -step) - 1, "range() arg 3 must not be zero")
    return _range(start, stop, step)


@overrides(len)
def _len(tracer: Tracer, value: Any) -> Any:
    if isinstance(value, Countable):
        return value.size()
    if isinstance(value, Indirect):
        value = value.settled()
    sequence = counted(value) if isinstance(value, Tensor | Complex | CountedRange) else None
    if sequence is None:
        return len(value)
    return _number(greatest(sequence.count, 0) if isinstance(value, CountedRange) else sequence.count)


@overrides(enumerate)
def _enumerate(tracer: Tracer, iterable: Any, start: Any = 0) -> Any:
    sequence = counted(iterable)
    if sequence is None:
        return ((start + position, item) for position, item in enumerate(iterable))
    first = _to_index(start)
    return CountedIterator(sequence.count, lambda position: (_number(first + position), sequence.nth(position)))


@overrides(zip)
def _zip(tracer: Tracer, *iterables: Any, strict: bool = False) -> Any:
    sequences = _all_counted(iterables)
    if not sequences:
        return zip(*iterables, strict=strict)
    count = functools.reduce(least, (sequence.count for sequence in sequences))
    for sequence in sequences if strict else ():
        demand_equal(greatest(sequence.count, 0), greatest(count, 0), "zip() arguments have different lengths")
    return CountedIterator(count, lambda position: tuple(sequence.nth(position) for sequence in sequences))


@overrides(map)
def _map(tracer: Tracer, function: Any, *iterables: Any) -> Any:
    """A loop would not notice what a function remembers from one item to the next, so such a one is unrolled."""
    apply = tracer.calls.callee(function)
    if isinstance(apply, FunctionType):
        may_remember = bool(apply.__closure__ or apply.__defaults__)
    else:
        may_remember = origin(function) is not Origin.PURE or not inspect.ismodule(getattr(function, "__self__", np))
    sequences = [] if may_remember else _all_counted(iterables)
    if not sequences:
        return map(apply, *iterables)
    count = functools.reduce(least, (sequence.count for sequence in sequences))
    return CountedIterator(count, lambda position: apply(*(sequence.nth(position) for sequence in sequences)))


@overrides(itertools.combinations)
def _combinations(tracer: Tracer, iterable: Any, r: Any) -> Any:
    """Pairs are looked up in a table of their positions."""
    is_array = isinstance(iterable, Tensor | Complex) and iterable.ndim == 1  # as in `_product`
    sequence = counted(iterable.copy() if is_array else iterable) if r == 2 else None
    if sequence is None or (isinstance(sequence.count, int) and math.comb(max(sequence.count, 0), 2) <= FEW_ITEMS):
        return itertools.combinations(iterable if sequence is None else sequence, r)
    count = greatest(sequence.count, 0)
    sides = traced(np.triu_indices, _number(count), 1)

    def at(position: Index) -> tuple[Any, ...]:
        places = (clamp(side[_number(position)].expression, 0, count - 1) for side in sides)
        return tuple([sequence.nth(tracer.builder.bind(place)) for place in places])

    return CountedIterator(sides[0].view.shape[0], at)


@overrides(reversed)
def _reversed(tracer: Tracer, iterable: Any) -> Any:
    sequence = counted(iterable)
    if sequence is None:
        return reversed(iterable)
    return CountedIterator(sequence.count, lambda position: sequence.nth(sequence.count - 1 - position))


@overrides(itertools.product)
def _product(tracer: Tracer, *iterables: Any, repeat: int = 1) -> Any:
    """Python takes all the numbers of an array or a list first, so later writes do not show."""
    iterables = tuple(
        each.copy() if isinstance(each, Tensor | Complex) and each.ndim == 1 else each for each in iterables
    )
    sequences = (
        [] if any(isinstance(each, Countable | Flat) for each in iterables) else _all_counted(iterables) * repeat
    )
    if not sequences:
        return itertools.product(*iterables, repeat=repeat)
    counts = [greatest(sequence.count, 0) for sequence in sequences]

    def at(position: Index) -> tuple[Any, ...]:
        digits = (position // product(counts[axis + 1 :]) % count for axis, count in enumerate(counts))
        return tuple(map(Counted.nth, sequences, digits))

    return CountedIterator(product(counts), at)


@overrides(np.ndindex)
def _ndindex(tracer: Tracer, *shape: Any) -> Any:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(tracer, *(_symbolic_range(tracer, size) for size in sizes))


@overrides(np.ndenumerate)
def _ndenumerate(tracer: Tracer, arr: Any) -> Any:
    array = any_array(arr)
    indices = _ndindex(tracer, array.shape).rest()
    return CountedIterator(indices.count, lambda position: (indices.nth(position), array[indices.nth(position)]))


@overrides(itertools.count)
def _count(tracer: Tracer, start: Any = 0, step: Any = 1) -> Any:
    return CountedIterator(ENDLESS, lambda position: start + step * _number(position))


@overrides(itertools.pairwise)
def _pairwise(tracer: Tracer, iterable: Any) -> Any:
    sequence = counted(iterable)
    if sequence is None:
        return itertools.pairwise(iterable)
    return CountedIterator(sequence.count - 1, lambda position: (sequence.nth(position), sequence.nth(position + 1)))
