"""Leaves out what a mask on indices hides from all rows of a tile, as in causal attention.

    map j in N: s[j] = q . k[j] if j <= i else -inf         map j in L: s[j] = ...;  s' = -inf
    map j in N: m max= s[j]                          =>     map j in L: m max= s[j];  m max= s'
    map j in N: e[j] = exp(s[j] - m)                        map j in L: e[j] = ...;  e' = exp(s' - m)
    map d: map j in N: y[d] += e[j] * v[j, d]               map d: map j in L or N: y[d] += e[j] * v[j, d]

From L on, each of these arrays repeats one value, its tail. A product may stop at L only if its terms from there on are
zeros, so the program looks: the tails of all rows must be zero, and the other operand finite, since 0 * inf is NaN.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from sdfg.codegen.loops import Size
from sdfg.codegen.nesting import Nesting
from sdfg.codegen.restructure import arrange
from sdfg.ir.contraction import as_contraction
from sdfg.ir.expr import Apply, Expr, Memlet, Read, cast, constant, index_value, read, select
from sdfg.ir.facts import Facts, margins
from sdfg.ir.index import Index, maximum, minimum, stride_of, substitute, symbol, symbols_of
from sdfg.ir.nodes import Axis, Body, IfElse, Map, Statement, Tasklet
from sdfg.ir.rewrite import Substitute
from sdfg.ir.types import Scalar, kind
from sdfg.passes.dead_code import may_raise
from sdfg.passes.scope import Declarations

REPEATS_CHANGE_NOTHING = ("min", "max", "and", "or")


class Shortened(NamedTuple):
    rows: Map
    before: Map = Map((), ())  # runs once for the tile; its locals last until the rows are done
    depths: Mapping[str, Size] = MappingProxyType({})  # each is known once all rows have come to its first use


def shortened(block: Map, nesting: Nesting, declarations: Declarations) -> Shortened:
    """A map over the rows of a tile, with L opened in `nesting`. It stays as it is if it has no such mask."""
    if found := _find_edge(block, nesting.facts):
        with contextlib.suppress(_Unfit):
            return _Shortening(block, *found, nesting, declarations).result()
    return Shortened(block)


class _Unfit(Exception):
    """A statement needs a tail element by element."""


def _edge(condition: Expr, axis: Axis) -> tuple[Index, bool] | None:
    """The index along an axis from which on a condition has one value, and that value."""
    for holds in (True, False):
        match margins(condition, holds):
            case (margin,) if stride_of(margin, axis.name) == 1 and margins(condition, not holds) == (-margin - 1,):
                return -substitute(margin, {axis.name: 0}), holds
    return None


def _find_edge(block: Map, facts: Facts) -> tuple[Index, Index] | None:
    """The first mask in a map over rows whose edge moves with the row: that edge, and the length of the masked axis."""
    for nest in (arrange(each, facts.within(block)) for each in block.body if isinstance(each, Map)):
        values = (node for each in nest.body for value in each.expressions for node in value.nodes())
        for node in values if len(nest.axes) == 1 else ():
            if (
                isinstance(node, Apply)
                and node.function == "select"
                and (found := _edge(node.operands[0], nest.axes[0]))
            ):
                extent = nest.axes[0].extent
                if not symbols_of(found[0]).isdisjoint(block.bound) and symbols_of(extent).isdisjoint(block.bound):
                    return found[0], extent
    return None


class _Shortening:
    def __init__(self, block: Map, edge: Index, extent: Index, nesting: Nesting, declarations: Declarations) -> None:
        self.block, self.edge, self.extent, self.declarations = block, edge, extent, declarations
        furthest = nesting.facts.within(block).highest(edge, block.bound)
        if furthest is None or not nesting.facts.nonnegative(extent - 1):
            raise _Unfit
        self.seen = nesting.size("seen", maximum(minimum(furthest, extent), 1), extent)
        self.facts = nesting.facts.within(block)
        self.tails: dict[str, Memlet] = {}
        self.before = Map((), ())
        self.depths: dict[str, Size] = {}

    def result(self) -> Shortened:
        body = tuple(new for old in self.block.body for new in self.statement(old))
        locals = self.block.locals + tuple(tail.container for tail in self.tails.values())
        return Shortened(replace(self.block, body=body, locals=locals), self.before, self.depths)

    def statement(self, statement: Statement) -> Body:
        nest = arrange(statement, self.facts) if isinstance(statement, Map) else None
        if nest and (shortened := self.along(nest) or self.product(nest)):
            return shortened
        if statement.touches.isdisjoint(self.tails):
            return (statement,)
        raise _Unfit

    def tail(self, value: Expr, axis: Axis, tails: dict[str, Memlet]) -> Expr | None:
        """What a value is from L on, if that is always the same."""

        def change(node: Expr) -> Expr:
            match node:
                case Read(memlet=memlet) if memlet.container in tails:
                    if memlet.linear != axis.at or memlet.indirections:
                        raise _Unfit
                    return read(tails[memlet.container])
                case Apply(_, "select", (condition, then, otherwise)):
                    found = _edge(condition, axis)
                    if found and found[0] == self.edge:
                        return then if found[1] else otherwise
                    return then if then is otherwise else node
            return node

        value = value.transform(change)
        return None if axis.name in value.symbols else value

    def along(self, nest: Map) -> Body | None:
        """A map along the masked axis, in which all that lasts has a tail."""
        if [axis.extent for axis in nest.axes] != [self.extent] or may_raise(nest) or nest.has_effects:
            return None
        (axis,), tails, once = nest.axes, dict(self.tails), []
        for statement in nest.body:
            if statement.writes <= nest.private:
                if not statement.reads.isdisjoint(tails):
                    return None
                continue
            if not isinstance(statement, Tasklet) or (value := self.tail(statement.value, axis, tails)) is None:
                return None
            output, is_scalar = statement.output, not statement.output.symbols and not statement.output.view.shape
            if any(memlet.container in nest.writes for memlet in value.memlets) or output.container in tails:
                return None
            if output.container not in self.block.locals or output.indirections:
                return None
            if is_scalar and output.combine in REPEATS_CHANGE_NOTHING:
                once.append(Tasklet(output, value))
            elif is_scalar and output.combine == "add" and kind(output.dtype) == "f":
                once.append(Tasklet(output, value * cast(index_value(self.extent - self.seen), output.dtype)))
            elif output.linear == axis.at and not output.combine:
                tails[output.container] = self.declarations.add("tail", Scalar(output.dtype)).at()
                once.append(Tasklet(tails[output.container], value))
            else:
                return None
        self.tails = tails
        return replace(nest, axes=(Axis(axis.name, self.seen),)), self.if_any_hidden(*once)

    def product(self, nest: Map) -> Body | None:
        """A product whose depth is the masked axis. If it cannot stop at L, the tails are written out first."""
        found = as_contraction(nest, (self.block,))
        if not found or [axis.extent for axis in found.depth] != [self.extent] or kind(found.total.dtype) != "f":
            return None
        (axis,), (rows,) = found.depth, self.block.axes
        weight, other = (found.left, found.right) if rows in found.rows else (found.right, found.left)
        value, around = self.tail(weight, axis, self.tails), Map((), found.before + found.after)
        if value is None or may_raise(nest) or not around.touches.isdisjoint(self.tails):
            return None
        if not value.symbols.isdisjoint(nest.bound) or rows.name in other.symbols:
            return None
        if any(memlet.container in self.block.writes for memlet in other.memlets):
            return None

        # The probe adds up the tails' magnitudes, and the other operand times zero.
        name, probe = self.declarations.names.fresh("depth"), self.declarations.add("probe", Scalar(value.dtype))
        length = select(read(probe.at()).eq(0), index_value(self.seen), index_value(self.extent))
        self.depths[name] = Size(name, length, (), least=1, most=self.extent)
        hidden, zero = Substitute({axis.name: self.seen + axis.at}), constant(0, value.dtype)
        nothing = Tasklet(probe.at(combine="add"), hidden.expression(other) * zero)
        look = Tasklet(probe.at(), zero), Map((Axis(axis.name, self.extent - self.seen), *nest.axes), (nothing,))
        self.before = Map((), self.before.body + look, locals=(*self.before.locals, probe.name))
        arrays = [memlet for memlet in weight.memlets if memlet.container in self.tails]
        fills = tuple(Tasklet(hidden.memlet(memlet), read(self.tails[memlet.container])) for memlet in arrays)
        depth = (Axis(axis.name, symbol(name)),)
        body = tuple(replace(each, axes=depth) if isinstance(each, Map) else each for each in nest.body)
        return (
            self.if_any_hidden(Tasklet(probe.at(combine="add"), abs(value))),
            Map((Axis(axis.name, symbol(name) - self.seen),), fills),
            replace(nest, body=body),
        )

    def if_any_hidden(self, *body: Statement) -> IfElse:
        return IfElse(index_value(self.seen) < index_value(self.extent), body)
