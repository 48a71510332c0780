"""What all schedules share: new names, and the questions that they ask about sizes. Every answer is guarded."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from sdfg.codegen.opencl.gpu import Gpu
from sdfg.codegen.opencl.loops import Bind
from sdfg.codegen.opencl.schedule import tuning
from sdfg.codegen.restructure import clamped
from sdfg.ir.cost import likely, work
from sdfg.ir.expr import Expr, Memlet, cast, index_value
from sdfg.ir.facts import Facts, Range
from sdfg.ir.graph import Container
from sdfg.ir.index import Index, Monomial, from_terms, product, terms_of
from sdfg.ir.nodes import Axis, Body
from sdfg.ir.types import INT32, INT64, Array, DType, Scalar
from sdfg.passes.scope import Declarations


def power_of_two(least: int) -> int:
    return 1 << (max(least, 1) - 1).bit_length()


def _with_guesses(facts: Facts) -> Facts:
    guessed = Facts(facts.known, facts.sizes)
    unknown, assumed = Range(None, None), Range(0, tuning.DATA_LENGTH)
    guessed.ranges = {name: assumed if known == unknown else known for name, known in facts.ranges.items()}
    return guessed


def exceeds(amount: Index, limit: Index, facts: Facts) -> bool:
    """A guess, which must not decide what is correct."""
    return likely(amount, limit + 1, _with_guesses(facts))


def operations(body: Body, facts: Facts) -> Index:
    return work(body, _with_guesses(facts))


def count_of(axes: tuple[Axis, ...], facts: Facts) -> Index:
    return product(clamped(axis.extent, facts) for axis in axes)


def trusted(context: "Context", value: Expr, extent: Index, body: Callable[[Index], Body]) -> Body:
    """Statements that use a computed index, which is known to be in range and so is not checked."""
    at = context.axis("at", extent)
    return (Bind(at.name, cast(value, INT64), body(at.at), extent=extent),)


def small(index: Index) -> Expr:
    return cast(index_value(index), INT32)


class Context:
    def __init__(self, declarations: Declarations, gpu: Gpu, starts: Mapping[str, Index]) -> None:
        self.declarations, self.gpu, self.starts = declarations, gpu, starts
        self.group = min(tuning.GROUP, gpu.threads)
        self.machine = gpu.units * tuning.THREADS_PER_UNIT
        self.detailed = False  # is the map at hand large enough to tell many sizes apart?

    def axis(self, stem: str, extent: Index) -> Axis:
        return Axis(self.declarations.names.fresh(stem), extent)

    def array(self, stem: str, dtype: DType, size: Index) -> Container:
        return self.declarations.add(stem, Array(dtype, (size,)))

    def scalar(self, stem: str, dtype: DType) -> Memlet:
        return self.declarations.add(stem, Scalar(dtype)).at()

    def capacity(self, extent: Index, facts: Facts) -> int | None:
        """A number that the extent is sure not to pass, if it is short."""
        highest = facts.highest(extent)
        if highest is None:
            return None
        highest = facts.simplify(highest) if self.detailed else highest
        if isinstance(highest, int):
            return max(highest, 1)
        lengths = tuning.LENGTHS if self.detailed else tuning.FEW_LENGTHS
        return next((length for length in lengths if facts.nonnegative(length - highest)), None)

    def divides(self, width: int, index: Index, facts: Facts) -> bool:
        """Is the index a multiple of the width, whatever the values of the loops' symbols?"""
        sizes = facts.sizes
        scales: dict[Monomial, dict[Monomial, int]] = defaultdict(dict)  # of each product of loop symbols
        for monomial, coefficient in terms_of(index):
            if coefficient % width == 0 or any(
                atom.function in ("min", "max") and all(self.divides(width, side, facts) for side in atom.operands)
                for atom in monomial
            ):
                continue
            known = tuple(atom for atom in monomial if sizes and sizes.knows(atom.poly))
            scales[tuple(atom for atom in monomial if atom not in known)][known] = coefficient
        rests = (from_terms(scale) % width for scale in scales.values())
        return all(rest == 0 or bool(self.detailed and sizes and sizes.at_least(0, rest)) for rest in rests)

    def is_aligned(self, memlet: Memlet, width: int, facts: Facts) -> bool:
        return self.divides(width, memlet.linear + self.starts.get(memlet.container, 0), facts)
