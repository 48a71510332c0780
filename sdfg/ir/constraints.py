"""Proves that no integers satisfy a system of constraints, by Fourier-Motzkin elimination.

Each product of symbols counts as one unknown. That only adds solutions, so "impossible" is a proof and "possible" is
not. Rounding each inequality to integers, and the divisibility of equations, tell odd indices from even ones.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable

from sdfg.ir.index import Index, Monomial, floordiv, functions_in, terms_of

MOST_INEQUALITIES = 200  # elimination may square their number, so a system that outgrows this is given up
MOST_EXTREMES = 4  # minima and maxima that are split into cases, each of which doubles the work

Row = tuple[int, ...]  # a constant, and a coefficient for each unknown


def impossible(margins: Iterable[Index], zeros: Iterable[Index] = ()) -> bool:
    """Can it be proved that the `zeros` are never all zero while none of the `margins` is negative?"""
    margins, zeros, cases = list(margins), list(zeros), []
    for atom in sorted(set(functions_in((*margins, *zeros)))):
        left, right = atom.operands
        if atom.function in ("min", "max"):
            gaps = [(side - atom.poly) * (1 if atom.function == "min" else -1) for side in (left, right)]
            margins += gaps
            cases.append(gaps)
        elif isinstance(right, int) and right > 0:
            rest = left - right * floordiv(left, right)
            margins += (rest, right - 1 - rest)
            zeros += [atom.poly - rest] if atom.function == "mod" else []
    monomials = {monomial for index in (*margins, *zeros) for monomial, _ in terms_of(index)}
    columns = {monomial: column for column, monomial in enumerate(sorted({(), *monomials}))}
    inequalities = [_row(margin, columns) for margin in margins]
    return all(
        _contradict(inequalities, [_row(zero, columns) for zero in (*zeros, *case)])
        for case in itertools.product(*cases[:MOST_EXTREMES])
    )


def _row(index: Index, columns: dict[Monomial, int]) -> Row:
    row = [0] * len(columns)
    for monomial, coefficient in terms_of(index):
        row[columns[monomial]] = coefficient
    return tuple(row)


def _without(row: Row, pivot: Row, column: int) -> Row:
    """A positive multiple of the row plus a multiple of the pivot, in which one unknown cancels."""
    own, other = abs(pivot[column]), row[column] if pivot[column] < 0 else -row[column]
    return tuple([own * a + other * b for a, b in zip(row, pivot, strict=True)]) if other else row


def _contradict(inequalities: list[Row], equations: list[Row]) -> bool:
    while equations:
        equation, *equations = equations
        divisor = math.gcd(*equation[1:])
        if equation[0] % divisor if divisor else equation[0]:
            return True
        if divisor:
            pivot = tuple(number // divisor for number in equation)
            column = min((column for column in range(1, len(pivot)) if pivot[column]), key=lambda at: abs(pivot[at]))
            equations = [_without(row, pivot, column) for row in equations]
            inequalities = [_without(row, pivot, column) for row in inequalities]
    while 0 < len(inequalities) <= MOST_INEQUALITIES:
        if any(row[0] < 0 and not any(row[1:]) for row in inequalities):
            return True
        inequalities = _eliminated(_tightest(inequalities))
    return False


def _tightest(inequalities: list[Row]) -> list[Row]:
    """Each rounded to integers, and only the tightest of those that are parallel."""
    constants: dict[Row, int] = {}
    for constant, *coefficients in inequalities:
        if divisor := math.gcd(*coefficients):
            direction = tuple([coefficient // divisor for coefficient in coefficients])
            constants[direction] = min(constant // divisor, constants.get(direction, constant // divisor))
    return [(constant, *direction) for direction, constant in constants.items()]


def _eliminated(inequalities: list[Row]) -> list[Row]:
    """What follows from them without one of the unknowns: the one that makes the fewest new rows."""
    signs = Counter((column, row[column] > 0) for row in inequalities for column in range(1, len(row)) if row[column])
    if unbounded := [column for column, sign in signs if (column, not sign) not in signs]:
        return [row for row in inequalities if not any(row[column] for column in unbounded)]
    if not signs:
        return []
    column = min((column for column, _ in signs), key=lambda column: signs[column, True] * signs[column, False])
    lower, upper = ([row for row in inequalities if sign * row[column] > 0] for sign in (1, -1))
    others = [row for row in inequalities if not row[column]]
    return others + [_without(low, high, column) for low in lower for high in upper]
