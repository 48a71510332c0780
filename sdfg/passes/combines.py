"""Spells the updates in a loop as combining stores, which is the form in which they are seen to be reductions.

s = s - x                       =>      s += -x
m = select(x > m, x, m)         =>      m max= x, or -inf where x is NaN
"""

from dataclasses import replace
from functools import reduce
from operator import and_

from sdfg.ir.expr import Apply, Expr, apply, identity, read, select
from sdfg.ir.functions import COMBINERS
from sdfg.ir.nodes import Body, For, Statement, Tasklet
from sdfg.ir.rewrite import splice, with_bodies
from sdfg.ir.types import kind, working_dtype

# What a comparison keeps when the new value is on its left, and when it is on its right.
_EXTREMES = {"gt": ("max", "min"), "ge": ("max", "min"), "lt": ("min", "max"), "le": ("min", "max")}


def with_combines(statement: Statement) -> Body:
    if not isinstance(statement, For):
        return (statement,)
    return (with_bodies(statement, lambda body: splice(splice(body, _as_extreme), _as_combine)),)


def _as_extreme(statement: Statement) -> Body:
    """`m = x if x > m else m`, which is Python's `max(m, x)`, is a maximum that passes over NaN.

    So it is with further conditions, which pass over more.
    """
    match statement:
        case Tasklet(output, Apply(dtype, "select", (condition, new, old))) if (
            not output.combine and not output.view.shape and old is read(output)
        ):
            tests = _conjuncts(condition)
            for test in (test for test in tests if isinstance(test, Apply) and test.function in _EXTREMES):
                orders: tuple[tuple[Expr, ...], ...] = ((new, old), (old, new))
                function = dict(zip(orders, _EXTREMES[test.function], strict=True)).get(test.operands)
                others = [other for other in tests if other is not test] + [new.eq(new)] * (kind(dtype) == "f")
                if function is not None:
                    new = select(reduce(and_, others), new, identity(function, dtype)) if others else new
                    return (replace(statement, value=apply(function, old, new)),)
    return (statement,)


def _conjuncts(condition: Expr) -> list[Expr]:
    match condition:
        case Apply(_, "and", (left, right)):
            return _conjuncts(left) + _conjuncts(right)
    return [condition]


def _as_combine(statement: Statement) -> Body:
    """`s = s + x` is `s += x`."""
    match statement:
        case Tasklet(output, Apply(_, function, (left, right))) if (
            not output.combine and output.container in statement.reads
        ):
            old = read(output)
            if function == "sub" and left is old and output.dtype == working_dtype(output.dtype):
                function, right = "add", -right
            for own, other in ((left, right), (right, left)):
                if own is old and function in COMBINERS and all(m.container != output.container for m in other.memlets):
                    return (replace(statement, output=replace(output, combine=function), value=other),)
    return (statement,)
