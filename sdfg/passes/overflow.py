"""Checks the index arithmetic that proofs rely on, where it cannot be shown to fit 64 bits.

    let n = k[0]: if 4*n < N: y = x[n]      =>      let n = k[0]: check |4.0 * n| < 2**63; if 4*n < N: y = x[n]

Proofs take indices for unbounded integers. A sum or product that wraps around on the way to a value that fits is
harmless, so only sizes, bounds, conditions and the operands of divisions, minima and maxima matter.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import partial, reduce
from operator import add, mul

from sdfg.ir.expr import Expr, IndexValue, cast, constant, index_value
from sdfg.ir.facts import Facts
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index, Poly, terms_of
from sdfg.ir.nodes import Body, Check, For, IfElse, Let, Loop, Source, Statement
from sdfg.ir.types import FLOAT64

LIMIT = 2**62  # leaves room for the rounding of the check, and for a loop's last step


def check_overflow(graph: Graph, facts: Facts) -> Graph:
    outermost = [
        each.name for each in graph.declarations if each.role == "transient" and each.name not in graph.private
    ]
    return graph.with_body(_checked(graph, outermost, graph.body, facts))


def _checked(graph: Graph, owned: Collection[str], body: Body, facts: Facts) -> Body:
    """`owned` are the transients that this body brings into being."""
    used = frozenset[str]().union(*(statement.touches for statement in body)) if owned else frozenset()
    sizes = (size for name in owned if name in used for size in graph.containers[name].view.shape)
    result = _checks((part for size in sizes for part in _parts(size)), facts, body[0].source if body else None)
    for statement in body:
        result += _checks(_relied_on(statement), facts, statement.source)
        inside = partial(_checked, graph, statement.locals if isinstance(statement, Loop) else ())
        result.append(facts.descend(statement, inside))
        if isinstance(statement, For) and not fits(statement.stop - statement.start, facts):
            # Later passes count its iterations, and the count of an empty range must not wrap around to a positive one.
            start, stop = map(index_value, statement.indices)
            result[-1] = IfElse(start < stop if statement.step > 0 else start > stop, (result[-1],))
    return tuple(result)


def _checks(indices: Iterable[Index], facts: Facts, source: Source | None) -> list[Statement]:
    return [
        Check(magnitude(index) < LIMIT, "OverflowError", f"the index {index} is too large for 64 bits", source=source)
        for index in dict.fromkeys(indices)
        if not fits(index, facts)
    ]


def fits(index: Index, facts: Facts) -> bool:
    if facts.nonnegative(LIMIT - index) and facts.nonnegative(LIMIT + index):
        return True
    return isinstance(bound := facts.crude_bound(index), int) and bound <= LIMIT  # a product of unknown signs


def _relied_on(statement: Statement) -> Iterator[Index]:
    wholes = list(statement.indices)
    if isinstance(statement, IfElse | Let):
        wholes += (node.index for node in statement.expressions[0].nodes() if isinstance(node, IndexValue))
    if isinstance(statement, For) and abs(statement.step) > 1:
        wholes.append(statement.stop + statement.step)  # the last step goes past the end
    for index in wholes:
        yield from _parts(index)
    for memlet in statement.loads + statement.stores:
        yield from _operands(memlet.linear)


def _parts(index: Index) -> Iterator[Index]:
    """What must fit for the index to be right, innermost first. One value as it stands always does."""
    yield from _operands(index)
    is_word = index == next(iter(index.atoms)).poly if isinstance(index, Poly) else -(2**63) <= index < 2**63
    if not is_word:
        yield index


def _operands(index: Index) -> Iterator[Index]:
    for atom in sorted(index.atoms) if isinstance(index, Poly) else ():
        for operand in atom.operands:
            yield from _parts(operand)


def magnitude(index: Index) -> Expr:
    """The sum of the magnitudes of its terms."""
    terms = (
        reduce(mul, (abs(cast(index_value(atom.poly), FLOAT64)) for atom in monomial), constant(abs(scale), FLOAT64))
        for monomial, scale in terms_of(index)
    )
    total: Expr = reduce(add, terms)
    return total
