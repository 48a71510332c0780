"""Branches and jumps.

Whatever is known while tracing runs as plain Python. On a condition that is not, both arms are traced. A `break`,
`continue` or `return` in such an arm is an edge to a label, at which the paths' variables are merged. The graph has no
jumps but `Break`, so the code between an edge and its label runs under a flag.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CellType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from sdfg.capture.builder import Place, loops_at
from sdfg.capture.control.conditions import Conditions
from sdfg.capture.control.merging import Merge
from sdfg.capture.control.state import Cells, State, cells_of
from sdfg.capture.raising import Raised
from sdfg.errors import Error, UnsupportedError
from sdfg.frontend.source import user_source
from sdfg.ir.expr import Expr, constant, read
from sdfg.ir.graph import Container
from sdfg.ir.nodes import Block, Break, Check, IfElse, Tasklet
from sdfg.ir.types import BOOL, Scalar

if TYPE_CHECKING:
    from sdfg.capture.tracer import Tracer


class Exit(NamedTuple):
    """How a block of statements was left, if not at its end."""

    kind: str  # break, continue, return, done (a loop's condition failed) or ended (no path goes on from here)
    value: Any = None


ENDED = Exit("ended")
Body: TypeAlias = Callable[..., Exit | None]


class Edge(NamedTuple):
    place: Place
    state: State


@dataclass(eq=False)
class Label:
    """The end of a construct."""

    kinds: tuple[str, ...]  # the exits that lead here
    dead: frozenset[int]
    place: Place
    start: int  # where the construct begins among the items of that place
    site: object
    edges: list[Edge] = field(default_factory=list)
    flag: Container | None = None  # true once a path has jumped here


@dataclass
class Frame:
    """A call of a function."""

    cells: Cells
    reusable: frozenset[str] = frozenset()  # the scalars that stand for its variables in the open loops


class Flow(Conditions):
    def __init__(self, tracer: Tracer) -> None:
        super().__init__(tracer)
        self.labels: list[Label] = []
        self.frame = Frame({})
        self.undecided = 0  # how many of the open loops and branches are the graph's
        self.raised = Raised()
        self._result, self._changes = CellType(None), CellType(tracer.changes)
        self._failure: Exception = UnsupportedError("a loop that nothing ends cannot be compiled")

    @contextmanager
    def within(self, frame: Frame, undecided: int = 0) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        self.undecided += undecided
        try:
            yield
        finally:
            self.frame = outer
            self.undecided -= undecided

    def ids(self, names: Sequence[str]) -> frozenset[int]:
        return frozenset(id(self.frame.cells[name]) for name in names if name in self.frame.cells)

    def state(self, dead: frozenset[int] = frozenset(), value: Any = None) -> State:
        self._result.cell_contents = value
        return State({**self.frame.cells, "the result": self._result, "the changes": self._changes}, dead)

    def function(self, body: Body, locals: Sequence[str]) -> Any:
        with self.within(Frame(cells_of(body))):
            left = self.block(("return",), locals, body)
        return self._value_of(left)

    def _value_of(self, left: Exit | None) -> Any:
        if left is ENDED:
            raise self._failure
        return left and left.value

    def block(self, kinds: tuple[str, ...], dead: Sequence[str], run: Body, site: object = None) -> Exit | None:
        """Run a construct at whose end some kinds of exit arrive. Gives any other exit, or a `return` that arrived."""
        label, counts = self._label(kinds, dead, site), self.edge_counts()
        self.labels.append(label)
        try:
            try:
                left = run()
            except Exception as error:
                if not label.edges:
                    raise
                left = self._fail(error)
            arrives = left is None or left.kind in label.kinds
            if not label.edges and not self._skipping(counts):  # nothing joins this path, so it goes on where it is
                return None if arrives and "return" not in kinds else left
            self._jump(label, None) if left is None else self.leave(left)
        finally:
            self.labels.pop()
        return self._join(label, counts)

    def branch(self, test: Any, body: Body | None, otherwise: Body | None, dead: Sequence[str] = ()) -> Exit | None:
        condition = self.truth(test)
        if not isinstance(condition, Expr):
            chosen = body if condition else otherwise
            return chosen() if chosen else None
        builder, label, counts = self.builder, self._label((), dead, None), self.edge_counts()
        before = self.state()
        scope = builder.enter(IfElse(condition, ()))
        goes_on = self._arm(body, label)
        builder.place = label.place
        before.restore()
        builder.enter_else(scope)
        self._arm(otherwise, label)
        if len(label.edges) != 1:
            return self._join(label, counts)
        # The only path that goes on needs no merging, and no flag if it stays in its arm.
        ((builder.place, state),) = label.edges
        state.restore()
        if not (scope.body if goes_on else scope.otherwise) and not self._skipping(counts):
            builder.place = label.place
            builder.assume(condition, goes_on)
        return None

    def choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        condition = self.truth(test)
        if not isinstance(condition, Expr):
            return then() if condition else otherwise()

        def body() -> Exit | None:
            return self.branch(condition, lambda: Exit("return", then()), lambda: Exit("return", otherwise()))

        with self.within(Frame(cells_of(then) | cells_of(otherwise))):
            return self._value_of(self.block(("return",), (), body))

    def _arm(self, body: Body | None, label: Label) -> bool:
        """Trace it, and say whether a path comes out of its end."""
        with self.within(self.frame, undecided=1):
            try:
                left = body() if body else None
            except Exception as error:
                left = self._fail(error)
        self._jump(label, None) if left is None else self.leave(left)
        return left is None

    def _fail(self, error: Exception) -> Exit:
        """An exception on a path that a call may not take is raised when one does."""
        if isinstance(error, Error):
            raise error
        self.builder.emit(self.raised.check_for(error))
        self.builder.errors.append(type(error))
        self._failure = error
        return ENDED

    def demand_bound(self, is_bound: Any, name: str) -> None:
        """Before the read of a variable that some path may have left unassigned."""
        condition = self.truth(is_bound)
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        if isinstance(condition, Expr):
            self.builder.emit(Check(condition, UnboundLocalError.__name__, message))
        elif not condition:
            raise UnboundLocalError(message)

    def _label(self, kinds: tuple[str, ...], dead: Sequence[str], site: object) -> Label:
        return Label(kinds, self.ids(dead), self.builder.place, len(self.builder.place[-1].items), site)

    def leave(self, left: Exit) -> None:
        """End the current path."""
        if left is not ENDED:
            self._jump(next(label for label in reversed(self.labels) if left.kind in label.kinds), left.value)

    def _jump(self, label: Label, value: Any) -> None:
        label.edges.append(Edge(self.builder.place, self.state(label.dead, value)))

    def edge_counts(self) -> list[int]:
        return [len(label.edges) for label in self.labels]

    def escaped(self, counts: list[int]) -> list[Label]:
        """The labels that have been jumped to since the edges were counted."""
        return [label for label, count in zip(self.labels, counts, strict=False) if len(label.edges) > count]

    def _skipping(self, counts: list[int]) -> list[Label]:
        """Of those, the ones in the current iteration. The way to any other starts with a `Break`."""
        loops = loops_at(self.builder.place)
        return [label for label in self.escaped(counts) if loops_at(label.place) == loops]

    def _jumped(self, labels: list[Label]) -> Expr:
        for label in labels:
            with self.builder.at(label.place):
                label.flag = label.flag or self.builder.temporary(Scalar(BOOL), "jumped")
        return functools.reduce(operator.or_, (read(label.flag.at()) for label in labels if label.flag))

    def pass_on_breaks(self, counts: list[int]) -> None:
        """After a loop, have the paths that are on their way out of the next one leave that too."""
        skipping = self._skipping(counts)
        if outer := [label for label in self.escaped(counts) if label not in skipping]:
            self.builder.emit(IfElse(self._jumped(outer), (Break(),)))

    def skip_if_jumped(self, counts: list[int]) -> None:
        if skipping := self._skipping(counts):
            self.builder.enter(IfElse(~self._jumped(skipping), ()))

    def _join(self, label: Label, counts: list[int]) -> Exit | None:
        builder = self.builder
        builder.place = label.place
        if not label.edges:
            return ENDED
        states = [edge.state for edge in label.edges]
        merge = Merge(self.tracer, states, self.frame.reusable, label.site).run(label.dead)
        for path, edge in enumerate(label.edges):
            with builder.at(edge.place):
                merge.assign(path)
                if label.flag:
                    builder.emit(Tasklet(label.flag.at(), constant(True, BOOL)))
                if loops_at(edge.place) != loops_at(label.place):
                    builder.emit(Break())
        if label.flag:
            clear = Tasklet(label.flag.at(), constant(False, BOOL), source=user_source())
            label.place[-1].items.insert(label.start, Block((clear,), source=clear.source))
        label.place[-1].items[label.start : label.start] = merge.roomy
        self.skip_if_jumped(counts)
        merge.extents.bind()
        return Exit("return", self._result.cell_contents) if "return" in label.kinds else None
