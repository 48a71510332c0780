"""What some of Python's and NumPy's functions do, in plain Python. This module is traced like the user's code."""

from typing import Any

import numpy as np

# What an error calls a variable of this module, which the user has never seen, and what it advises.
HIDDEN_VARIABLES = {
    "_so_far": (
        "the result so far of this sum or fold",
        "Give it a start that is like its result, as in sum(items, np.zeros(shape))",
    )
}


def total(terms: Any, _so_far: Any, combine: Any) -> Any:
    for item in terms.items:
        if terms.keeps(item):
            term = terms.term(item)
            _so_far = total(term, _so_far, combine) if terms.is_nested else combine(_so_far, term)
    return _so_far


def find(terms: Any, truth: bool) -> bool:
    """Has any term this truth?"""
    for item in terms.items:
        if terms.keeps(item):
            term = terms.term(item)
            if find(term, truth) if terms.is_nested else term if truth else not term:
                return True
    return False


def first(terms: Any, default: tuple[Any, ...]) -> Any:
    for item in terms.items:
        if terms.keeps(item):
            return terms.term(item)
    if not default:
        raise StopIteration
    return default[0]


def extreme(terms: Any, builtin: Any, key: Any, default: tuple[Any, ...]) -> Any:
    def better(best: Any, term: Any) -> Any:
        """`best` is the key and then the item, or the item alone."""
        other = (term,) if key is None else (key(term), term)
        if best is None:
            return other
        if key is None and np.isscalar(term):
            return (builtin(best[0], term),)  # in this form it is known for a reduction
        return other if (precedes(other[0], best[0]) if builtin is min else precedes(best[0], other[0])) else best

    best = total(terms, None, better)
    if best is not None:
        return best[-1]
    if not default:
        raise ValueError("min() and max() need at least one item, or a default")
    return default[0]


def precedes(left: Any, right: Any) -> Any:
    if not isinstance(left, tuple) or not isinstance(right, tuple):
        return left < right
    if not left or not right:
        return len(left) < len(right)
    return precedes(left[1:], right[1:]) if equal(left[0], right[0]) else precedes(left[0], right[0])


def equal(left: Any, right: Any) -> Any:
    if not isinstance(left, tuple) or not isinstance(right, tuple):
        return left == right
    if not left or len(left) != len(right):
        return len(left) == len(right)
    return bool(equal(left[0], right[0]) and equal(left[1:], right[1:]))


def look_up(pairs: list[tuple[Any, Any]], key: Any, error: type[Exception]) -> Any:
    for candidate, value in pairs:
        if equal(key, candidate):
            return value
    raise error("there is no item for this key")


def get(pairs: list[tuple[Any, Any]], key: Any, default: Any) -> Any:
    for candidate, value in pairs:
        if equal(key, candidate):
            return value
    return default


def extend(terms: Any, target: Any) -> None:
    for item in terms.items:
        if terms.keeps(item):
            term = terms.term(item)
            extend(term, target) if terms.is_nested else target.append(term)


def fill(terms: Any, target: Any) -> None:
    for position, item in enumerate(terms.items):
        target.put(position, terms.term(item))


def vectorized(function: Any, dtype: Any, *operands: Any) -> Any:
    arrays = np.broadcast_arrays(*map(np.asarray, operands))
    lines = [array.reshape(-1) for array in arrays]
    results = [function(*[line[at].item() for line in lines]) for at in range(arrays[0].size)]
    return np.array(results, dtype).reshape(arrays[0].shape)


def along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    moved = np.moveaxis(np.asarray(arr), axis, -1)
    results = np.array([func1d(line, *args, **kwargs) for line in moved.reshape(-1, moved.shape[-1])])
    kept, added = moved.ndim - 1, results.ndim - 1
    places = [axis % moved.ndim + each for each in range(added)]
    return np.moveaxis(results.reshape(moved.shape[:-1] + results.shape[1:]), [*range(kept, kept + added)], places)


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    conditions = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(conditions, axis=0))
    result = np.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        result[condition] = piece(x[condition], *args, **kwargs) if callable(piece) else piece
    return result


def to_list(array: Any) -> Any:
    return [to_list(row) for row in array] if array.ndim else array.item()


def index(items: Any, wanted: Any) -> int:
    for position, item in enumerate(items):
        if equal(item, wanted):
            return position
    raise ValueError("this item is not in the list")


def count(items: Any, wanted: Any) -> int:
    return sum(1 for item in items if equal(item, wanted))


def insert(items: Any, index: Any, item: Any) -> None:
    gap = max(index + len(items), 0) if index < 0 else min(index, len(items))
    items.append(item)
    for position in range(len(items) - 1, gap, -1):
        items[position] = items[position - 1]
    items[gap] = item


def pop(items: Any, index: Any) -> Any:
    item = items[index]
    for position in range(index + len(items) if index < 0 else index, len(items) - 1):
        items[position] = items[position + 1]
    items.pop()
    return item


def insort(is_right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(bisect(is_right, a, x if key is None else key(x), lo, hi, key=key), x)


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    totals = []
    if initial is not None:
        totals.append(initial)
    for item in iterable:
        initial = item if initial is None else initial + item if func is None else func(initial, item)
        totals.append(initial)
    return totals


def bisect(is_right: bool, a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    if lo < 0:
        raise ValueError("lo must be non-negative")
    hi = len(a) if hi is None else hi
    while lo < hi:
        middle = (lo + hi) // 2
        item = a[middle] if key is None else key(a[middle])
        if not precedes(x, item) if is_right else precedes(item, x):
            lo = middle + 1
        else:
            hi = middle
    return lo


def heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, len(heap) - 1, item)


def heappop(heap: Any) -> Any:
    """The gap moves down to a leaf, and the last item rises from there."""
    smallest, last, gap = heap[0], heap.pop(), 0
    while (child := 2 * gap + 1) < len(heap):
        if child + 1 < len(heap) and not precedes(heap[child], heap[child + 1]):
            child += 1
        heap[gap], gap = heap[child], child
    if heap:
        _rise(heap, gap, last)
    return smallest


def heapify(heap: Any) -> None:
    for position in range(len(heap)):
        _rise(heap, position, heap[position])


def _rise(heap: Any, gap: Any, item: Any) -> None:
    while gap > 0 and precedes(item, heap[(gap - 1) // 2]):
        heap[gap], gap = heap[(gap - 1) // 2], (gap - 1) // 2
    heap[gap] = item
