"""Python's functions that run through items: over arrays and generator expressions they are loops of `equivalents`."""

from __future__ import annotations

import bisect
import collections
import functools
import heapq
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sdfg.capture.builtins import overrides
from sdfg.capture.control import equivalents
from sdfg.capture.control.items import leaf_forms
from sdfg.capture.control.ranges import Countable, Generated, as_generated, as_iterator, counted, is_counted
from sdfg.capture.control.stored import StoredList
from sdfg.capture.structures import leaves
from sdfg.capture.values import is_number
from sdfg.errors import UnsupportedError
from sdfg.frontend.dispatch import Symbolic, unsupported
from sdfg.frontend.numpy.extents import demand, holds
from sdfg.frontend.source import user_source
from sdfg.frontend.tensor import Tensor

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer


def _terms(items: Any, key: Any = None) -> Generated | None:
    """None for plain values, which Python can deal with."""
    if isinstance(items, Generated):
        return items
    is_symbolic = isinstance(items, list | tuple) and any(isinstance(leaf, Symbolic) for leaf in leaves(items))
    is_plain = isinstance(items, range) or not (is_counted(items) or is_symbolic)
    return None if is_plain and key is None else Generated(items)


def _listed(items: Any) -> Any:
    """An iterator can be looked into only once."""
    return items if isinstance(items, Generated) or is_counted(items) else list(items)


def _total(builtin: Callable[..., Any], combine: Any, neutral: int) -> None:
    @overrides(builtin)
    def total(tracer: Tracer, items: Any, /, start: Any = neutral) -> Any:
        terms = _terms(items := _listed(items))
        if terms is None:
            return builtin(items, start=start)
        if tracer.choices.filled_sums and isinstance(items, StoredList) and is_number(start):
            sequence = items.counted()
            if None in leaf_forms(items.form):
                problem = f"{builtin.__name__}() of an empty list gives a number, where compiled code needs an array"
                demand(sequence.count - 1, f"{problem}. Give it an array as its start")
                terms, start = Generated(sequence.after(1)), combine(start, sequence.nth(0))
        return tracer.calls.run(equivalents.total, terms, start, combine)


def _search(builtin: Callable[..., Any], truth: bool) -> None:
    @overrides(builtin)
    def search(tracer: Tracer, items: Any, /) -> Any:
        terms = _terms(items)
        if terms is None:
            return builtin(items)
        found = tracer.calls.run(equivalents.find, terms, truth)
        return found if truth else tracer.flow.boolean(tracer.flow.negate(found))


def _extreme(builtin: Callable[..., Any]) -> None:
    @overrides(builtin)
    def extreme(tracer: Tracer, *args: Any, key: Any = None, **options: Any) -> Any:
        if len(args) != 1 and key is None and not any(isinstance(each, tuple) for each in args):
            return tracer.calls.compute(builtin, *args, **options)
        terms = _terms(items := _listed(args[0] if len(args) == 1 else args), key)
        if terms is None or options.keys() - {"default"}:
            return builtin(items, key=key, **options)
        rank = key and tracer.calls.callee(key)
        return tracer.calls.run(equivalents.extreme, terms, builtin, rank, tuple(options.values()))


_total(sum, lambda a, b: a + b, 0)
_total(math.prod, lambda a, b: a * b, 1)
_search(any, True)
_search(all, False)
_extreme(min)
_extreme(max)


@overrides(math.fsum)
def _exact_sum(tracer: Tracer, items: Any, /) -> Any:
    """Each addition's rounding error is kept apart, which is as good as twice the precision."""

    def add(pair: Any, term: Any) -> Any:
        before, lost = pair
        after = before + (number := tracer.calls.compute(float, term))
        taken = after - before
        return after, lost + ((before - (after - taken)) + (number - taken))

    terms = _terms(items := _listed(items))
    if terms is None:
        return math.fsum(items)
    rounded, lost = tracer.calls.run(equivalents.total, terms, (0.0, 0.0), add)
    return tracer.flow.choose(abs(rounded) < math.inf, lambda: rounded + lost, lambda: rounded)


@overrides(next)
def _next(tracer: Tracer, iterator: Any, *default: Any) -> Any:
    if isinstance(iterator, Generated) and not iterator.is_nested:
        return tracer.calls.run(equivalents.first, iterator, default)
    if tracer.flow.undecided:
        raise unsupported("next() in a loop, or in a branch on data,", "Index an array instead")
    return next(iter(iterator) if isinstance(iterator, Generated) else iterator, *default)


@overrides(sorted)
def _sorted(tracer: Tracer, items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    listed = _listed(items)
    try:
        if _terms(listed) is None or isinstance(listed, list):
            return sorted(listed, key=key and tracer.calls.callee(key), reverse=reverse)
    except UnsupportedError:
        pass  # the keys depend on data
    direction = slice(None, None, -1 if reverse else 1)  # equal items keep their order either way
    stored = tracer.lists.of(_terms(listed) or Generated(listed, position=sorted)).taken(direction)
    keys = stored if key is None else tracer.lists.of(Generated(stored, tracer.calls.callee(key), position="key"))
    order = np.lexsort(tuple(keys.window())[::-1])
    return tracer.lists.given_out("sorted", stored.taken(order[direction]))


@overrides(list)
def _list(tracer: Tracer, items: Any = (), /) -> Any:
    is_symbolic = isinstance(items, Generated) or (is_counted(items) and not isinstance(items, range))
    return tracer.lists.comprehended(as_generated(items)) if is_symbolic else list(items)


@overrides(collections.deque)
def _deque(tracer: Tracer, iterable: Any = (), maxlen: Any = None) -> Any:
    items = _list(tracer, iterable) if maxlen is None else iterable
    if not isinstance(items, StoredList) or maxlen is not None:
        return collections.deque(items, maxlen)
    items.python_type = collections.deque
    return items


@overrides(np.fromiter)
def _from_iterable(tracer: Tracer, iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = tracer.lists.comprehended(as_generated(iter))
    array = tracer.calls.compute(np.array, items, dtype)
    return array if count < 0 else array[:count].reshape(count)


@overrides(functools.reduce)
def _reduce(tracer: Tracer, function: Any, items: Any, /, *initial: Any) -> Any:
    sequence, combine = counted(items), tracer.calls.callee(function)
    if sequence is None or sequence.is_short or not (initial or holds(sequence.count - 1)):
        return functools.reduce(combine, items if sequence is None else sequence, *initial)
    terms, start = (sequence, *initial) if initial else (sequence.after(1), sequence.nth(0))
    return tracer.calls.run(equivalents.total, Generated(terms), start, combine)


@overrides(itertools.accumulate)
def _accumulate(tracer: Tracer, iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    """Of an array, all totals are worked out at once."""
    if not isinstance(iterable, Tensor | Countable):
        return itertools.accumulate(iterable, func and tracer.calls.callee(func), initial=initial)
    with tracer.loops.called_from(user_source()):
        totals = tracer.calls.callee(equivalents.accumulate)(iterable, func, initial=initial)
    return as_iterator(totals)


def _traced_as(equivalent: Callable[..., Any], tracer: Tracer, /, *args: Any, **options: Any) -> Any:
    return tracer.calls.callee(equivalent)(*args, **options)


_EQUIVALENTS: dict[Any, Callable[..., Any]] = {
    np.apply_along_axis: equivalents.along_axis,
    np.piecewise: equivalents.piecewise,
    heapq.heappush: equivalents.heappush,
    heapq.heappop: equivalents.heappop,
    heapq.heapify: equivalents.heapify,
    bisect.bisect_left: functools.partial(equivalents.bisect, False),
    bisect.bisect_right: functools.partial(equivalents.bisect, True),
    bisect.insort_left: functools.partial(equivalents.insort, False),
    bisect.insort_right: functools.partial(equivalents.insort, True),
    np.ndarray.tolist: equivalents.to_list,
}
for _function, _equivalent in _EQUIVALENTS.items():
    overrides(_function)(functools.partial(_traced_as, _equivalent))
