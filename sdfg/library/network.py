"""Sorts the values of a row with a bitonic network. All rows compare the same places, so they can be lanes.

The network is the form whose every comparison puts the smaller key first, which lets it skip places past the row's end.
"""

from collections.abc import Callable

from sdfg.ir import expr
from sdfg.ir.expr import Expr
from sdfg.ir.index import Index
from sdfg.ir.types import INT64
from sdfg.library.emitter import Buffer, Emitter

LEVELS = 12
LONGEST = 2**LEVELS  # beyond this, the rows of a vector no longer fit the second-level cache


def sort_keys(emit: Emitter, keys: Buffer, length: Index) -> None:
    size = emit.value(length)
    with emit.loop(0, LEVELS) as level, emit.if_(_power(emit, level) < size), emit.loop(0, level + 1) as step:
        gap = _power(emit, level - step)
        # The first step of a level compares each block with its mirror image.
        flip = expr.select(emit.value(step).eq(0), 2 * gap - 1, gap)
        pairs = expr.apply("shift_right", size & -2 * gap, 1) + expr.apply("max", (size & 2 * gap - 1) - gap, 0)
        with emit.let(pairs) as count, emit.loop(0, count) as pair:
            high = emit.value(pair) + (emit.value(pair) & -gap) + gap
            first, second = (emit.transient(keys.dtype, name=name) for name in ("low", "high"))
            first[()], second[()] = keys[high ^ flip], keys[high]
            keys[high ^ flip] = expr.apply("min", first[()], second[()])
            keys[high] = expr.apply("max", first[()], second[()])


def restore_zeros(
    emit: Emitter, length: Index, original: Callable[[Index], Expr], store: Callable[[Expr, Expr], None]
) -> None:
    """Both zeros have one key. In a row with a negative one, put the zeros back in the order that they came in."""
    found = emit.transient(bool, name="found")
    found[()] = False
    with emit.map(length) as (at,):
        found.combine((), "or", original(at).eq(0) & expr.apply("signbit", original(at)))
    with emit.if_(found[()]):
        place = emit.transient(INT64, name="place")
        place[()] = 0
        with emit.map(length) as (at,):
            place.combine((), "add", expr.cast(original(at) < 0, INT64))
        with emit.loop(0, length) as at, emit.if_(original(at).eq(0)):
            store(place[()], original(at))
            place[()] = place[()] + 1


def _power(emit: Emitter, exponent: Index) -> Expr:
    return expr.apply("shift_left", 1, emit.value(exponent))
