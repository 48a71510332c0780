"""Splits reductions into stages, for accuracy and for threads. The stages depend on sizes alone."""

from dataclasses import replace

from sdfg.codegen.restructure import reduced_scalars, tile
from sdfg.ir.contraction import volume
from sdfg.ir.cost import likely
from sdfg.ir.expr import Expr, Memlet, constant, identity, read
from sdfg.ir.facts import Facts
from sdfg.ir.index import Index
from sdfg.ir.nodes import Axis, Body, IfElse, Map, Statement, Tasklet
from sdfg.ir.types import BOOL, Array, Scalar, kind
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import Declarations, Rename

SUM_BLOCK = 32  # no accumulator takes more than twice this many terms in a row, which is as accurate as a pairwise sum


def is_float_sum(nest: Map, declarations: Declarations) -> bool:
    return any(memlet.combine == "add" and kind(memlet.dtype) == "f" for memlet in reduced_scalars(nest, declarations))


def _from_scratch(nest: Map, declarations: Declarations) -> tuple[Body, dict[Memlet, Memlet]]:
    """The same reduction into new scalars that start at the identity, and those scalars by the old ones."""
    parts = {old: declarations.add("part", Scalar(old.dtype)).at() for old in reduced_scalars(nest, declarations)}
    starts = (Tasklet(new, identity(old.combine or "", old.dtype)) for old, new in parts.items())
    return (*starts, Rename({old.container: new.container for old, new in parts.items()}).statement(nest)), parts


def pairwise(nest: Map, declarations: Declarations, facts: Facts) -> Map:
    """A sum in as many levels as keep each chain of additions short."""
    while is_float_sum(nest, declarations) and (blocked := in_blocks(nest, SUM_BLOCK, declarations, facts)):
        nest = blocked
    return nest


def in_blocks(nest: Map, block: int, declarations: Declarations, facts: Facts) -> Map | None:
    """Reduce each block of the last axis by itself, and then the blocks. None if there would hardly be two.

    map k: s += x[k]      =>      map b: part = 0; map k in block b: part += x[k]; s += part
    """
    if likely(2 * block, volume(nest.axes), facts):
        return None
    *outer, last = nest.axes
    inner = replace(nest, axes=(last,))
    if not likely(2 * block, last.extent, facts):
        blocks, inner = tile(inner, last, block, declarations)
        outer.append(blocks)
    body, parts = _from_scratch(inner, declarations)
    body += tuple(Tasklet(old, read(new)) for old, new in parts.items())
    return Map(tuple(outer), body, locals=tuple(new.container for new in parts.values()), source=nest.source)


def in_terms(nest: Map, declarations: Declarations) -> tuple[Map, Map, tuple[str, ...]]:
    """Two maps and the arrays between them: the first notes what each iteration adds, and the second reduces that."""
    body, parts = _from_scratch(replace(nest, axes=()), declarations)
    *starts, steps = body
    return _through_arrays(replace(nest, body=(*starts, *steps.children)), parts, declarations)


def _through_arrays(
    nest: Map, parts: dict[Memlet, Memlet], declarations: Declarations
) -> tuple[Map, Map, tuple[str, ...]]:
    at = [axis.at for axis in nest.axes]
    slots = {old: declarations.add("parts", Array(old.dtype, nest.indices)).at(*at) for old in parts}
    body = nest.body + tuple(Tasklet(slots[old], read(new)) for old, new in parts.items())
    first = replace(nest, body=body, locals=nest.locals + tuple(new.container for new in parts.values()))
    second = Map(nest.axes, tuple(Tasklet(old, read(slot)) for old, slot in slots.items()), source=nest.source)
    return first, second, tuple(slot.container for slot in slots.values())


def in_chunks(nest: Map, axis: Axis, size: Index, declarations: Declarations) -> tuple[Map, Map, tuple[str, ...]]:
    """Two maps and the arrays between them: the first reduces each chunk of an axis, and the second the chunks.

    map k: s += x[k]      =>      map c: part = 0; map k in chunk c: part += x[k]; parts[c] = part
                                  map c: s += parts[c]
    """
    chunks, inner = tile(nest, axis, size, declarations)
    body, parts = _from_scratch(inner, declarations)
    return _through_arrays(Map((chunks,), body, source=nest.source), parts, declarations)


def undecided(nest: Map, declarations: Declarations) -> Expr | None:
    """If it is an `any` or an `all`: the condition under which further iterations still matter."""
    match nest.body:
        case (Tasklet(Memlet(combine="or" | "max" | "and" | "min") as output),) if output.dtype == BOOL:
            if output in reduced_scalars(nest, declarations) and not may_raise(nest):
                return ~read(output) if output.combine in ("or", "max") else read(output)
    return None


def until_decided(nest: Map, block: int, declarations: Declarations, facts: Facts) -> Map | None:
    """A long `any` or `all` that skips the blocks after the one which decides it."""
    if (is_open := undecided(nest, declarations)) is None or likely(block, volume(nest.axes), facts):
        return None
    (output,), (value,) = nest.body[0].stores, nest.body[0].expressions
    is_any = output.combine in ("or", "max")
    deciding = IfElse(value if is_any else ~value, (Tasklet(output, constant(is_any, BOOL)),))
    *outer, last = nest.axes
    blocks, inner = tile(Map((last,), (deciding,)), last, block, declarations)
    return Map((*outer, blocks), (IfElse(is_open, (inner,)),))


def accurate_sums(body: Body, declarations: Declarations, facts: Facts) -> Body:
    """For a plain expansion, whose maps are not known to be independent: only maps that are a sum and nothing else."""
    result: list[Statement] = []
    for statement in body:
        match statement:
            case Map(_, (Tasklet(output, value),)) if all(m.container != output.container for m in value.memlets):
                result.append(pairwise(statement, declarations, facts))
            case _:
                result.append(
                    facts.descend(statement, lambda inner, within: accurate_sums(inner, declarations, within))
                )
    return tuple(result)
