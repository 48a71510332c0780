"""Runs a function on stand-ins for its arguments, and so records it as a graph."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sdfg.capture.builder import TracingBuilder
from sdfg.capture.calls import Calls
from sdfg.capture.changes import Changes
from sdfg.capture.control.aliases import Aliases, Binding
from sdfg.capture.control.extents import Extent
from sdfg.capture.control.flow import Flow
from sdfg.capture.control.lists import Lists
from sdfg.capture.control.mirrors import mirrored
from sdfg.capture.control.plans import Loops, Plan, TooLong
from sdfg.capture.control.stored import Layout
from sdfg.capture.history import History
from sdfg.capture.inputs import Inputs
from sdfg.capture.outside import Outside
from sdfg.capture.overflow.checks import with_overflow_checks
from sdfg.capture.paths import Feed, Guard, Path
from sdfg.capture.raising import TooDeep
from sdfg.capture.results import Recipe, Results
from sdfg.errors import UnsupportedError, refusing_deep_graphs
from sdfg.frontend.dispatch import active_builder
from sdfg.ir.graph import Graph
from sdfg.ir.index import Index
from sdfg.ir.sizes import Sizes


@dataclass(frozen=True)
class Choices:
    """What one run of the function has taught the next. Tracing has no effects, so it can simply start again."""

    equalities: dict[str, Index] = field(default_factory=dict)  # symbols that turned out to be something else
    symbolic_integers: bool | None = None  # they are if the function has a loop, whose count may be one of them
    loops: dict[object, Plan] = field(default_factory=dict)
    plain_loops: bool = False  # loops that touch no data are left to Python
    plain_tables: bool = False  # arrays that depend on no argument stay NumPy's own, so Python can look into them
    fixed_scalars: tuple[type, ...] = ()  # arguments of these types are specialised on
    fixed_sizes: bool = False
    lists: dict[object, Layout | None] = field(default_factory=dict)  # by where they are made
    moving_views: bool = False  # where paths meet, views of one array are not copied. Loops over copies are quicker
    filled_sums: bool = False  # the sum of a list of arrays raises if the list is empty, so it is always an array
    rigid: bool = False  # no list lies in arrays, and no array changes its shape where paths meet


# Tried in turn before a function is refused: most give Python more plain values to work with.
_CONCESSIONS: tuple[dict[str, Any], ...] = (
    {"plain_loops": True},
    {"plain_tables": True},
    {"fixed_sizes": True},
    {"fixed_scalars": (np.integer, np.bool_)},
    {"fixed_scalars": (np.generic, float)},
    {"filled_sums": True},
    {"fixed_scalars": (np.generic, float), "plain_tables": True, "plain_loops": True, "fixed_sizes": True},
)


@dataclass(frozen=True)
class Trace:
    graph: Graph
    guards: tuple[Guard, ...]
    feeds: tuple[Feed, ...]
    recipe: Recipe
    own_errors: Mapping[str, Exception]  # those that no graph can raise, by the messages that stand for them


@dataclass(frozen=True)
class Call:
    """A function, and the values of all its parameters."""

    function: Callable[..., Any]
    name: str
    bound: inspect.BoundArguments
    given: frozenset[str]  # the parameters that count as arguments. Others are like captured values
    standalone: bool  # captured values become constants, and no result is a view
    guards_contents: bool = False  # of the captured arrays that become constants


class Tracer:
    """The state of one run."""

    class Restart(BaseException):
        def __init__(self, choices: Choices) -> None:
            self.choices = choices

    def __init__(self, call: Call, history: History, choices: Choices) -> None:
        self.call, self.history, self.choices = call, history, choices
        self.values: dict[str, int] = {}
        self.sizes = Sizes(self.values)
        self.loops = Loops(self)
        self.builder = TracingBuilder(call.name, self.sizes, self.loops.unknown, history.is_unsettled)
        self.changes, self.lists = Changes(self), Lists(self)
        self.flow = Flow(self)
        self.tags: dict[Any, int] = {}  # for the labels that paths choose between
        self.tuples: dict[type, type[Any]] = {}  # for the user's named tuples, the classes that stand for them
        self.extents: dict[str, Extent] = {}  # by their symbols
        self.merged: dict[str, tuple[object, str]] = {}  # for each array that is a copy, its loop and its variable
        self.bindings: dict[int, Binding] = {}  # by the ids of their statements
        self.is_flexible = bool(choices.lists)  # it has done what `rigid` forbids
        self.fixed_an_integer = False
        self.outside, self.inputs, self.calls = Outside(self), Inputs(self), Calls(self)

    def is_given(self, path: Path) -> bool:
        return path.root.step == "argument" and path.root.key in self.call.given

    def restart(self, **changes: Any) -> Tracer.Restart:
        return self.Restart(replace(self.choices, **changes))

    def note_binding(self, adds: bool = False, writeable: bool = True) -> None:
        """The latest statement is one."""
        assert self.builder.latest is not None
        self.bindings[id(self.builder.latest)] = Binding(self.builder.latest, adds, writeable)

    def run(self) -> Trace:
        arguments = self.call.bound.arguments
        adopted = {name: self.outside.adopt(value, Path.argument(name)) for name, value in arguments.items()}
        bound = inspect.BoundArguments(self.call.bound.signature, adopted)
        function = self.outside.adopt(self.call.function, Path.held(self.call.function))
        returned = self.calls.callee(function)(*bound.args, **bound.kwargs)
        self.calls.functions.refuse_rebinding()
        changed = self.changes.last()
        if equalities := self.inputs.equalities():
            raise self.restart(equalities=self.choices.equalities | equalities, lists={})
        self.lists.settle()
        results = Results(self)
        recipe = results.recipe(returned, changed)
        with refusing_deep_graphs():
            graph = results.finish()
            mended = self.without_hazards(graph)
            if Aliases(graph, self.bindings, overlapping=graph.arguments).hazards:
                mended = replace(mended, disjoint=True)
            checked = with_overflow_checks(mended, self.builder)
            graph = self.builder.tidied(replace(checked, requirements=self.builder.requirements))
        used = {*graph.arguments, *graph.symbol_names}
        feeds = tuple(feed for feed in self.inputs.feeds if feed.name in used)
        return Trace(graph, tuple(self.outside.guards.values()), feeds, recipe, self.flow.raised.own)

    def without_hazards(self, graph: Graph, may_mirror: bool = True) -> Graph:
        """Where a write misses a copy, repeat it there, or else trace again with fewer copies."""
        aliases = Aliases(graph, self.bindings)
        if not aliases.hazards:
            return graph
        names = (name for stale, written, _ in aliases.hazards for name in (written, stale) if name in self.merged)
        merged = {name: self.merged[name] for name in names}
        variable = next((name for _, name in merged.values()), "an item of a list")
        message = (
            f"{next(iter(aliases.hazards)).source}: this write cannot be compiled, since which array "
            f"{variable!r} is depends on a loop or a branch, and it is also used under another "
            "name. Copy it first, or write into one array all along"
        )
        mended = mirrored(graph, aliases) if may_mirror else None
        if mended is None and not self.choices.moving_views:
            raise self.restart(moving_views=True)
        nested = frozenset[str]().union(*(statement.private for statement in graph.body))
        for name, (site, _) in merged.items():
            # Often only an opening iteration has the array under two names, and a loop without mirrors is quicker.
            plan = self.loops.plan(site)
            if site is not None and not plan.unrolled and not (mended and (plan.peeled or name in nested)):
                raise self.loops.escalate(site, message)
        if mended is None:
            raise UnsupportedError(message)
        return mended


active_tracer: ContextVar[Tracer] = ContextVar("active_tracer")  # for kernels, whose bodies it traces too


def _settled(call: Call, history: History, choices: Choices) -> Trace:
    resized = len(history.resized)
    widenings = history.widenings
    while True:
        tracer = Tracer(call, history, choices)
        token, outer = active_builder.set(tracer.builder), active_tracer.set(tracer)
        try:
            traced = tracer.run()
        except Tracer.Restart as restart:
            choices = restart.choices
            continue
        except Exception:
            # Python's own lists and unrolled loops can do more, if not for long.
            if tracer.is_flexible and not choices.rigid:
                with contextlib.suppress(UnsupportedError):
                    return _settled(call, history, replace(choices, equalities={}, loops={}, lists={}, rigid=True))
            raise
        finally:
            active_builder.reset(token)
            active_tracer.reset(outer)
            vars(tracer).clear()  # its cycles would keep the arguments alive until the next collection
        if history.widenings > widenings or len(history.resized) == resized:
            return traced
        history.widenings += 1
        if history.widenings == 1:
            return traced
        choices = replace(choices, equalities={})


def trace(call: Call, history: History) -> Trace:
    try:
        return _settled(call, history, Choices(symbolic_integers=False if call.standalone else None))
    except TooLong as refusal:
        raise UnsupportedError(*refusal.args) from None
    except UnsupportedError as refusal:
        for concession in _CONCESSIONS[-1:] if isinstance(refusal, TooDeep) else _CONCESSIONS:
            try:
                return _settled(call, history, Choices(symbolic_integers=False, **concession))
            except Exception:
                continue
        if isinstance(refusal, TooDeep):
            raise UnsupportedError(*refusal.args) from None
        raise
    except (TypeError, AttributeError, ValueError, IndexError):
        if not history.changed and not history.dynamic:
            raise
    # Python may have met a symbol where only an int will do. If not, the error comes again, with plain sizes.
    return _settled(call, history, Choices(symbolic_integers=False, fixed_sizes=True))
