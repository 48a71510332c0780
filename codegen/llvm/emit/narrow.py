"""Indices that the lanes compare or turn into floats are computed in 32 bits where they fit: half the registers."""

from functools import reduce
from operator import add, mul

from sdfg.codegen.llvm.emit.function import Function
from sdfg.ir.expr import Apply, Expr, apply, as_index, cast, index_value
from sdfg.ir.index import Atom, Index, Poly, from_terms
from sdfg.ir.types import BOOL, INT32, kind

LARGEST = 2**31 - 1


def in_32_bits(function: Function, node: Apply) -> Expr | None:
    if node.dtype != BOOL and (node.function != "cast" or kind(node.dtype) != "f"):
        return None
    indices = [index for index in map(as_index, node.operands) if index is not None]
    if len(indices) < len(node.operands) or not any(map(function.differs, indices)):
        return None
    if not all(_fits(function, index) for index in indices):
        return None
    return node.with_children(tuple(_narrowed(function, index) for index in indices))


def _fits(function: Function, index: Index) -> bool:
    """Sums and products may wrap round on the way, but the operands of a minimum or maximum may not."""
    atoms = index.atoms if isinstance(index, Poly) else ()
    inner = (atom for atom in atoms if atom.function in ("min", "max") and function.differs(atom.poly))
    is_small = function.facts.nonnegative(LARGEST - index) and function.facts.nonnegative(LARGEST + index)
    return is_small and all(_fits(function, operand) for atom in inner for operand in atom.operands)


def _narrowed(function: Function, index: Index) -> Expr:
    if not isinstance(index, Poly) or not function.differs(index):
        return cast(index_value(index), INT32)

    def factor(atom: Atom) -> Expr:
        if atom.function in ("min", "max") and function.differs(atom.poly):
            return apply(atom.function, *(_narrowed(function, operand) for operand in atom.operands))
        return cast(index_value(atom.poly), INT32)

    moving = {monomial: scale for monomial, scale in index.terms if function.differs(from_terms({monomial: 1}))}
    terms = (reduce(mul, map(factor, monomial), _narrowed(function, scale)) for monomial, scale in moving.items())
    return reduce(add, terms, _narrowed(function, index - from_terms(moving)))
