"""Checks the index arithmetic that proofs rely on, where it cannot be shown to fit 64 bits.

    let n = k[0]: if 4*n < N: y = x[n]      =>      let n = k[0]: check |4.0 * n| < 2**63; if 4*n < N: y = x[n]

Proofs take indices for unbounded integers. A sum or product that wraps around on the way to a value that fits is
harmless, so only bounds, conditions and the operands of divisions, minima and maxima matter.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add, mul

from sdfg.ir.expr import Expr, IndexValue, cast, constant, index_value
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, Poly
from sdfg.ir.nodes import Body, Check, For, IfElse, Let, Statement
from sdfg.ir.types import FLOAT64

LIMIT = 2**62  # leaves room for the rounding of the check, and for a loop's last step


def check_overflow(graph: Graph, facts: Facts) -> Graph:
    return replace(graph, body=_checked(graph.body, facts))


def _checked(body: Body, facts: Facts) -> Body:
    result: list[Statement] = []
    for statement in body:
        for index in dict.fromkeys(_relied_on(statement)):
            if not fits(index, facts):
                message = f"the index {index} is too large for 64 bits"
                result.append(Check(_in_floats(index) < LIMIT, "OverflowError", message, source=statement.source))
        result.append(facts.descend(statement, _checked))
        if isinstance(statement, For) and not fits(statement.stop - statement.start, facts):
            # Later passes count its iterations, and the count of an empty range must not wrap around to a positive one.
            start, stop = map(index_value, statement.indices)
            result[-1] = IfElse(start < stop if statement.step > 0 else start > stop, (result[-1],))
    return tuple(result)


def fits(index: Index, facts: Facts) -> bool:
    return facts.nonnegative(LIMIT - index) and facts.nonnegative(LIMIT + index)


def _relied_on(statement: Statement) -> Iterator[Poly]:
    wholes = list(statement.indices)
    if isinstance(statement, IfElse | Let):
        wholes += (node.index for node in statement.expressions[0].nodes() if isinstance(node, IndexValue))
    for index in wholes:
        yield from _operands(index)
        yield from _computed(index)
    for memlet in statement.loads + statement.stores:
        yield from _operands(memlet.linear)


def _computed(index: Index) -> Iterator[Poly]:
    """The index, unless it is one value as it stands."""
    if isinstance(index, Poly) and index != next(iter(index.atoms)).poly:
        yield index


def _operands(index: Index) -> Iterator[Poly]:
    """Innermost first."""
    for atom in sorted(index.atoms) if isinstance(index, Poly) else ():
        for operand in atom.operands:
            yield from _operands(operand)
            yield from _computed(operand)


def _in_floats(index: Poly) -> Expr:
    """The sum of the magnitudes of its terms."""
    terms = (
        reduce(mul, (abs(cast(index_value(atom.poly), FLOAT64)) for atom in monomial), constant(abs(scale), FLOAT64))
        for monomial, scale in index.terms
    )
    total: Expr = reduce(add, terms)
    return total
